"""The client's own optional tools, skills and agents that are never used."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from tooltare.clients.context import Builtin, SkillOrAgent
from tooltare.clients.labels import LISTING
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.doctor.removal import Removal, judge
from tooltare.edits.steps import RemovedName
from tooltare.text import first_few

LEAST_TOKENS = 100


def find(context: CheckContext) -> Iterator[Finding]:
    yield from _tools(context)
    yield from _bundled(context, "skill")
    yield from _bundled(context, "agent")


def _tools(context: CheckContext) -> Iterator[Finding]:
    for builtin in context.sources.builtins:
        if any(context.use.builtins[tool] for tool in builtin.tools) or not context.sources.has(builtin):
            continue
        # The tool that starts agents is judged with them: it stays while one is in use, or is too new to judge.
        agents = [item for item in context.listed if item.kind == "agent"] if _starts_agents(builtin) else []
        if (tokens := context.prices.builtin(builtin)) < LEAST_TOKENS or any(map(context.is_used, agents)):
            continue
        evidence = [max(context.evidence("builtin", name, None) for name in {builtin.name, *builtin.tools[:1]})]
        evidence += (context.evidence("agent", agent.name, agent.path) for agent in agents)
        removal = Removal(
            builtin.name,
            tokens,
            "No call",
            next((one for one in evidence if not one.enough), evidence[0]),
            tuple(RemovedName("builtin", name) for name in dict.fromkeys((builtin.name, *builtin.tools))),
            context.sources.builtin_off(builtin),
            about=builtin.about,
            named_in=partial(_named_in, context, builtin, agents),
            parts=context.prices.seen_parts(builtin.parts),
        )
        yield from (replace(finding, estimated=not context.prices.request) for finding in judge(context, removal))


def _starts_agents(builtin: Builtin) -> bool:
    return ("agents", "*") in builtin.also


def _named_in(context: CheckContext, builtin: Builtin, agents: list[SkillOrAgent]) -> list[Path]:
    """The files that name the tool. For the tool that starts agents, also those that ask for any agent."""
    files = [file for name in builtin.tools for file in context.mentions().files("builtin", name, bundled=True)]
    if _starts_agents(builtin):
        every = [*agents, *_listed_without_file(context, "agent")]
        files += [
            *(file for agent in every for file in context.files_naming(agent)),
            *context.mentions().asking_for_subagents(),
        ]
    return files


def _listed_without_file(context: CheckContext, kind: Literal["skill", "agent"]) -> list[SkillOrAgent]:
    """One that the request lists and that has no file came with the client."""
    own = {item.name for item in context.known} | {LISTING}
    names = [item.name for item in context.prices.items if item.category == f"{kind}s" and ":" not in item.name]
    return [SkillOrAgent(kind, name) for name in names if name not in own]


def _bundled(context: CheckContext, kind: Literal["skill", "agent"]) -> Iterator[Finding]:
    essential = context.sources.essential()
    idle = {
        item: context.evidence(kind, item.name, None)
        for item in _listed_without_file(context, kind)
        if not (item.name in essential or context.sources.hides(item) or context.is_used(item))
        and not context.files_naming(item)
    }
    items = [item for item, evidence in idle.items() if evidence.enough] or list(idle)
    tokens = context.prices.together(items, sum(map(context.price, items)))
    if items and tokens >= LEAST_TOKENS and (setting := context.sources.listed_off(items)):
        removed = tuple(RemovedName(kind, item.name) for item in items)
        names = first_few([item.name for item in items])
        evidence = min(idle[item] for item in items)
        parts = context.listed_parts(items)
        yield from judge(
            context, Removal(f"bundled {kind}s", tokens, "No use", evidence, removed, setting, names=names, parts=parts)
        )
