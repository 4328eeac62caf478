"""Servers that are configured twice."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from tooltare.config.identity import are_duplicates
from tooltare.doctor.context import CheckContext, ServerCheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.doctor.servers import ListedServer


def find(context: ServerCheckContext) -> Iterator[Finding]:
    reported: set[str] = set()
    twins = [
        one for one in context.servers if any(other is not one and one.duplicates(other) for other in context.servers)
    ]
    ranked = sorted(
        twins, key=lambda s: (-context.server_calls(s.name), not _is_named(context, s), s.entry.scope != "project")
    )
    for kept, spare in combinations(ranked, 2):
        if kept.duplicates(spare) and spare.name not in reported:
            reported.add(spare.name)
            yield _twins(context, kept, spare)
    if isinstance(context, CheckContext):
        yield from _shadowed(context)


def _is_named(context: ServerCheckContext, server: ListedServer) -> bool:
    return bool(context.mentions().files("server", server.name))


def _shadowed(context: CheckContext) -> Iterator[Finding]:
    for winner in context.config.active:
        for other in context.config.entries:
            shadowed = other.name == winner.name and other.scope != winner.scope and not context.config.format.merges
            if shadowed and winner.server and other.server and are_duplicates(winner.server, other.server):
                places = f"{display_path(winner.file)} ({winner.scope}) and {display_path(other.file)} ({other.scope})"
                yield Finding(winner.name, 0, f"The same entry is in {places}. One is loaded.", "Keep one of the two.")


def _twins(context: ServerCheckContext, kept: ListedServer, spare: ListedServer) -> Finding:
    # With its twin left on, turning off an entry that a rule guards would leave the tools unguarded.
    guarded = context.is_guarded(spare.entry)
    covered = {tool.name for tool in kept.tools} >= {tool.name for tool in spare.tools}
    # A setting for the user's own entry holds in every project, and a project's twin is in only one.
    reaches = kept.entry.scope == "user" or spare.entry.scope in ("project", "local")
    calls = context.server_calls(spare.name)
    finding = context.setting_finding(
        spare.name,
        context.prices.server(spare),
        f"It is the same server as {kept.name} ({display_path(kept.entry.file)}), so its tools are listed twice.",
        None if guarded or not covered else context.server_off(spare.entry),
        f"Keep one of {kept.name} and {spare.name}, with the rules of both.",
        mechanical=reaches and not calls and not context.use.unread and not _is_named(context, spare),
    )
    return replace(finding, parts=context.prices.tool_parts(spare, spare.tools))
