"""The client's own optional tools, skills and agents that are never used."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from tooltare.clients.context import Builtin, SkillOrAgent
from tooltare.clients.labels import LISTING
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, first_few

LEAST_TOKENS = 100


def find(context: CheckContext) -> Iterator[Finding]:
    if context.use.evidence.enough:
        yield from _tools(context)
        yield from _bundled(context, "skill")
        yield from _bundled(context, "agent")


def _tools(context: CheckContext) -> Iterator[Finding]:
    for builtin in context.sources.builtins:
        if any(context.use.builtins[tool] for tool in builtin.tools) or not context.sources.has(builtin):
            continue
        evidence = max(context.evidence("builtin", name, None) for name in {builtin.name, *builtin.tools[:1]})
        tokens = context.prices.builtin(builtin)
        if evidence.enough and not _needed(context, builtin) and tokens >= LEAST_TOKENS:
            setting = context.sources.builtin_off(builtin)
            finding = context.setting_finding(builtin.name, tokens, f"No call in {evidence}.", setting)
            yield replace(finding, estimated=not context.prices.request)


def _needed(context: CheckContext, builtin: Builtin) -> bool:
    """The tool that starts agents stays while there is one that is in use, or too new to judge."""
    agents = [item for item in context.listed if item.kind == "agent"]
    return ("agents", "*") in builtin.also and not all(map(context.is_unused, agents))


def _bundled(context: CheckContext, kind: Literal["skill", "agent"]) -> Iterator[Finding]:
    """One that the request lists and that has no file came with the client."""
    own = {item.name for item in context.known} | {LISTING, *context.sources.essential()}
    names = [item.name for item in context.prices.items if item.category == f"{kind}s" and ":" not in item.name]
    bundled = [SkillOrAgent(kind, name) for name in names if name not in own]
    unused = [item for item in bundled if not context.sources.hides(item) and context.is_unused(item)]
    tokens = context.prices.together(unused, sum(map(context.price, unused)))
    if tokens >= LEAST_TOKENS and (setting := context.sources.listed_off(unused)):
        evidence = min(context.evidence(kind, item.name, None) for item in unused)
        reason = f"No use in {evidence}: {first_few([item.name for item in unused])}."
        yield context.setting_finding(f"bundled {kind}s", tokens, reason, setting)
