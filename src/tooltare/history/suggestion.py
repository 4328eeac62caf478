"""The lane that past sessions would have needed, and how well such a lane holds up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tooltare.clients.registry import all_clients, terminal_clients
from tooltare.clients.transcripts import Session, ToolCall
from tooltare.history.tally import Evidence, Tally, plain_name
from tooltare.settings import Lane
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.tool import Tool

# A lane always keeps these groups: an agent that has not needed them yet soon will.
ALWAYS = ("files", "shell")
HELD_OUT = 0.25


@dataclass(frozen=True)
class Coverage:
    served: int
    calls: int

    @property
    def share(self) -> float | None:
        return self.served / self.calls if self.calls else None


@dataclass(frozen=True)
class Suggestion:
    """A lane derived from past use, and the share of past calls that it would have served."""

    lane: Lane
    evidence: Evidence
    deferring: tuple[str, ...]  # the clients among them that keep schemas out of the prompt by themselves
    past: Coverage  # of all MCP calls
    later: Coverage  # of the newest sessions' calls, by a lane made without them


def suggest(sessions: Iterable[Session], catalog: Catalog, unlisted: Iterable[str] = ()) -> Suggestion:
    """Build a lane of every tool that was called. As a check, build one from the oldest 75% and test it on the rest.

    An `unlisted` server, whose tools are not known, is kept whole if it was called.
    """
    ordered = sorted(sessions, key=lambda session: session.started)
    use, cut = Tally(ordered), len(ordered) - int(len(ordered) * HELD_OUT)
    names = list(unlisted)

    def called(tally: Tally) -> list[Tool]:
        return [tool for tool in catalog.tools if tally.tool_calls(tool.server, tool.name)]

    def coverage(known: Tally, judged: Tally) -> Coverage:
        served = sum(judged.tool_calls(tool.server, tool.name) for tool in called(known))
        served += sum(judged.server_calls(name) for name in names if known.server_calls(name))
        calls = sum(call.server not in ("", RESERVED_SERVER) for call in judged.calls)
        return Coverage(min(served, calls), calls)

    tools = called(use)
    patterns = [*_patterns(tools, catalog), *(f"{name}.*" for name in names if use.server_calls(name))]
    # The gateway's log alone says nothing of a client's own tools.
    seen = any(session.turns for session in ordered)
    skills = {name.lstrip("/") for kind, name in use.subjects if kind == "skill"} | _uncalled_skills(use)
    lane = Lane(
        tools=tuple(patterns),
        builtins=_builtins(ordered) if seen else None,
        skills=tuple(sorted(skills)) if seen else None,
    )
    later = coverage(Tally(ordered[:cut]), Tally(ordered[cut:]))
    used = (client for client in all_clients() if any(session.client == client.name for session in ordered))
    deferring = tuple(client.title for client in used if client.format.defers)
    return Suggestion(lane, Evidence.of(ordered), deferring, coverage(use, use), later)


def _patterns(tools: list[Tool], catalog: Catalog) -> Iterable[str]:
    for module, listed in catalog.servers.items():
        used = [tool.id for tool in listed if tool in tools]
        yield from [f"{module}.*"] if len(used) == len(listed) > 1 else used


def _uncalled_skills(use: Tally) -> set[str]:
    """The skills that were typed, or read as a file. Only offered names count, since `/clear` is typed too."""
    offered = {plain_name(name) for session in use.sessions for name in session.offered.get("skill", ())}
    read = (name for kind, name in use.subjects if kind == "skill folder")
    return {name for name in (*use.typed, *read) if plain_name(name) in offered}


def _builtins(sessions: Sequence[Session]) -> tuple[str, ...]:
    """Groups where a client's tool is in one, and otherwise its own names."""
    words = set()
    for client in {session.client for session in sessions}:
        groups = _groups(client)
        calls = (call for session in sessions if session.client == client for call in session.calls)
        for tool in {call.tool for call in calls if groups and not (call.server or call.failed or _for_skills(call))}:
            words.add(next((group for group, names in groups.items() if tool in names), tool))
    return (*ALWAYS, *sorted(words - set(ALWAYS)))


def _for_skills(call: ToolCall) -> bool:
    """A lane that keeps a skill keeps the tool that loads it."""
    return bool(call.subject and call.subject[0] == "skill")


def _groups(name: str) -> Mapping[str, Sequence[str]]:
    client = next((client for client in terminal_clients() if client.name == name), None)
    return client.builtin_groups if client else {}
