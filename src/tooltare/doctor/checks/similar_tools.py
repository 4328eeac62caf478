"""Tools that are hard to tell apart, so that the model pays for both and may pick the wrong one."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from tooltare.doctor.checks.similar_text import alike, overlap, words_of
from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding
from tooltare.jsondata import object_at
from tooltare.text import first_few, plural
from tooltare.tools.tool import Tool

SAME_PARAMETERS = 0.6


def find(context: ServerCheckContext) -> Iterator[Finding]:
    servers = {server.name: server for server in context.servers}
    tools = [tool for server in context.servers for tool in server.tools]
    pairs: dict[tuple[str, str], dict[Tool, Tool]] = defaultdict(dict)
    # The same server under two names is the finding of another check.
    are_twins = cache(lambda one, other: one != other and servers[one].duplicates(servers[other]))
    for first, second in alike([tool.description[:600] for tool in tools]):
        one, other = tools[first], tools[second]
        if not are_twins(one.server, other.server) and _interchangeable(one, other):
            pairs[one.server, other.server].setdefault(other, one)
    for (first_server, second_server), found in pairs.items():
        yield Finding(
            " and ".join(dict.fromkeys((first_server, second_server))),
            context.prices.tools(servers[second_server], found),
            f"{plural(len(found), 'pair')} with nearly the same description and parameters: "
            f"{first_few([f'{one.id} ~ {other.id}' for other, one in found.items()], 3)}.",
            "Deny the one of each pair that you don't need, or say what sets them apart under [descriptions].",
        )


def _interchangeable(one: Tool, other: Tool) -> bool:
    """One server's tools often share a template and differ in the very word that matters."""
    parameters = overlap(*(set(object_at(tool.input_schema, "properties")) for tool in (one, other)))
    if one.server == other.server:
        return parameters == 1 and words_of(one.description) == words_of(other.description)
    return parameters >= SAME_PARAMETERS and bool(set(words_of(one.name)) & set(words_of(other.name)))
