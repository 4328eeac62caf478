"""Servers that are configured twice."""

from collections.abc import Iterator
from itertools import combinations

from tooltare.clients.setup.model import ServerEntry
from tooltare.clients.setup.protection import denied, protecting
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown
from tooltare.doctor.servers import Served, identity


def find(exam: CheckContext) -> Iterator[Finding]:
    reported: set[str] = set()
    ranked = sorted(exam.servers, key=lambda s: (-exam.server_calls(s.name), s.entry.scope != "project"))
    for kept, spare in combinations(ranked, 2):
        if _same(kept.entry, spare.entry) and spare.name not in reported:
            reported.add(spare.name)
            yield _twins(exam, kept, spare)
    for winner in exam.setup.active:
        for other in exam.setup.entries:
            shadowed = other.name == winner.name and other.scope != winner.scope and not exam.setup.dialect.merges
            if shadowed and _same(winner, other):
                places = f"{shown(winner.file)} ({winner.scope}) and {shown(other.file)} ({other.scope})"
                yield Finding(winner.name, 0, f"The same entry is in {places}. One is loaded.", "Keep one of the two.")


def _same(one: ServerEntry, other: ServerEntry) -> bool:
    if not (one.server and other.server) or (one.server.cwd or "") != (other.server.cwd or ""):
        return False
    return identity(one.server) == identity(other.server)


def _twins(exam: CheckContext, kept: Served, spare: Served) -> Finding:
    # With its twin left on, turning off an entry that a rule guards would leave the tools unguarded.
    guarded = protecting(exam.setup, spare.name) or any(denied(exam.setup, spare.entry))
    covered = {tool.name for tool in kept.tools} >= {tool.name for tool in spare.tools}
    # A switch for the user's own entry holds in every project, and a project's twin is in only one.
    reaches = kept.entry.scope == "user" or spare.entry.scope in ("project", "local")
    calls = exam.server_calls(spare.name)
    return exam.switching(
        spare.name,
        exam.prices.server(spare),
        f"It is the same server as {kept.name} ({shown(kept.entry.file)}), so its tools are listed twice.",
        None if guarded or not covered else exam.context.server_off(spare.entry),
        f"Keep one of {kept.name} and {spare.name}, with the rules of both.",
        sure=reaches and not calls,
    )
