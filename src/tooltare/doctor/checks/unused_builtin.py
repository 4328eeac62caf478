"""The client's own optional tools, skills and agents that are never used."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from tooltare.clients.context import Builtin, SkillOrAgent
from tooltare.clients.labels import LISTING
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, some

LEAST_TOKENS = 100


def find(exam: CheckContext) -> Iterator[Finding]:
    if exam.use.evidence.enough:
        yield from _tools(exam)
        yield from _bundled(exam, "skill")
        yield from _bundled(exam, "agent")


def _tools(exam: CheckContext) -> Iterator[Finding]:
    for builtin in exam.context.builtins:
        if any(exam.use.builtins[tool] for tool in builtin.tools) or not exam.context.has(builtin):
            continue
        evidence = max(exam.evidence("builtin", name, None) for name in {builtin.name, *builtin.tools[:1]})
        if evidence.enough and not _needed(exam, builtin) and (tokens := exam.prices.builtin(builtin)) >= LEAST_TOKENS:
            switch = exam.context.builtin_off(builtin)
            finding = exam.switching(builtin.name, tokens, f"No call in {evidence}.", switch)
            yield replace(finding, estimated=not exam.prices.request)


def _needed(exam: CheckContext, builtin: Builtin) -> bool:
    """The tool that starts agents stays while there is one that is in use, or too new to judge."""
    agents = [item for item in exam.listed if item.kind == "agent"]
    return ("agents", "*") in builtin.also and not all(map(exam.is_unused, agents))


def _bundled(exam: CheckContext, kind: Literal["skill", "agent"]) -> Iterator[Finding]:
    """One that the request lists and that has no file came with the client."""
    own = {item.name for item in exam.known} | {LISTING, *exam.context.essential()}
    names = [item.name for item in exam.prices.items if item.category == f"{kind}s" and ":" not in item.name]
    bundled = [SkillOrAgent(kind, name) for name in names if name not in own]
    unused = [item for item in bundled if not exam.context.hides(item) and exam.is_unused(item)]
    tokens = exam.prices.together(unused, sum(map(exam.price, unused)))
    if tokens >= LEAST_TOKENS and (switch := exam.context.listed_off(unused)):
        evidence = min(exam.evidence(kind, item.name, None) for item in unused)
        said = f"No use in {evidence}: {some([item.name for item in unused])}."
        yield exam.switching(f"bundled {kind}s", tokens, said, switch)
