"""What a set of sessions used, and whether they are enough to show that something is not used."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from tooltare.clients.transcripts import Kind, Session, ToolCall, Unread
from tooltare.text import plural
from tooltare.tools.names import RESERVED_SERVER

DAY = 24 * 3600
# Fewer sessions, or fewer days, can be one task.
ENOUGH_SESSIONS = 10
ENOUGH_DAYS = 7
# Many sessions are many tasks, even in a few days.
MANY_SESSIONS = 30
FEW_DAYS = 2


@dataclass(frozen=True, order=True)
class Evidence:
    """How many sessions, over how many days, stand behind a claim that something is unused."""

    sessions: int
    days: int

    @classmethod
    def of(cls, sessions: Iterable[Session]) -> "Evidence":
        return cls.spanning([session.started for session in sessions])

    @classmethod
    def spanning(cls, starts: Sequence[float]) -> "Evidence":
        return cls(len(starts), int((max(starts) - min(starts)) / DAY) + 1 if starts else 0)

    @property
    def enough(self) -> bool:
        return self.sessions >= ENOUGH_SESSIONS and self.days >= (
            FEW_DAYS if self.sessions >= MANY_SESSIONS else ENOUGH_DAYS
        )

    def __str__(self) -> str:
        return f"{plural(self.sessions, 'session')} over {plural(self.days, 'day')}"


@lru_cache(maxsize=2**14)
def plain_name(*parts: str) -> str:
    """A name in the form that every client's spelling of it shares."""
    return re.sub(r"[^a-z0-9]", "_", "_".join(parts).lower())


class Tally:
    """Counts of what a set of sessions used, and of what they were offered."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self.sessions = sessions

    def within(self, project: Path) -> "Tally":
        return Tally([s for s in self.sessions if s.project and _resolved(s.project).is_relative_to(project)])

    @cached_property
    def witnesses(self) -> list[Session]:
        """The sessions that show all that a client did. The gateway's log shows only what passed through it."""
        return [session for session in self.sessions if session.origin != "log" and (session.turns or session.calls)]

    @cached_property
    def unread(self) -> list[Unread]:
        """The files and rows that were not understood, and that may hold calls."""
        return [unread for session in self.sessions for unread in session.unread if unread.may_hide_calls]

    @property
    def evidence(self) -> Evidence:
        return Evidence.of(self.witnesses)

    @property
    def latest(self) -> Session | None:
        return max(self.witnesses, key=lambda session: session.started, default=None)

    @cached_property
    def calls(self) -> list[ToolCall]:
        return [call for session in self.sessions for call in session.calls]

    @cached_property
    def builtins(self) -> Counter[str]:
        return Counter(call.tool for call in self.calls if not call.server)

    @cached_property
    def subjects(self) -> Counter[tuple[str, str]]:
        uncalled = Counter(use for session in self.sessions for use in session.uses)
        return uncalled + Counter(call.subject for call in self.calls if call.subject)

    @cached_property
    def typed(self) -> Counter[str]:
        return Counter(name for session in self.sessions for name in session.typed)

    @cached_property
    def blind(self) -> bool:
        """Whether a script ran whose calls are in no log, so that it could have used any tool of the gateway."""
        return any(c.server == RESERVED_SERVER and c.tool.startswith("call_tool_") and not c.logged for c in self.calls)

    def tool_calls(self, server: str, tool: str) -> int:
        return self._mcp[plain_name(server, tool)]

    def server_calls(self, server: str) -> int:
        """With its resources and prompts. A name that could belong to either of two servers counts for both."""
        prefix = plain_name(server, "")
        prompts = sum(n for name, n in self.typed.items() if plain_name(name).removeprefix("mcp__").startswith(prefix))
        tools = sum(count for name, count in self._mcp.items() if name.startswith(prefix))
        return tools + prompts + self.subjects["server", server]

    def starts(self, kind: str, name: str, path: Path | None) -> int:
        """How often the model started a skill or an agent. A plugin's can be called without the plugin's name."""
        folder = path.parent.name if path and path.name == "SKILL.md" else ""
        spellings = {name, f"/{name}", name.rpartition(":")[2], folder}
        return sum(self.subjects[kind, spelling] for spelling in spellings) + self.subjects["skill folder", folder]

    def typings(self, name: str) -> int:
        return sum(self.typed[spelling] for spelling in {name, name.rpartition(":")[2]})

    def offering(self, kind: Kind, name: str, installed: float) -> Evidence:
        """The sessions that had something: by their own record, or else because they began after `installed`."""
        wanted = plain_name(name)
        return Evidence.spanning(
            [start for start, had in self._offers if (wanted in had[kind] if kind in had else start > installed)]
        )

    def begun_after(self, installed: float) -> Evidence:
        """The sessions that began after `installed`, including those that only the gateway's log shows."""
        return Evidence.spanning([start for start in self._start_times if start > installed])

    @cached_property
    def _start_times(self) -> list[float]:
        """Cached, because finding a start takes a pass over the session's turns."""
        return [session.started for session in self.sessions if session.turns or session.calls]

    @cached_property
    def _offers(self) -> list[tuple[float, dict[Kind, set[str]]]]:
        def had(session: Session) -> dict[Kind, set[str]]:
            offered = {kind: set(map(plain_name, names)) for kind, names in session.offered.items()}
            # A recording does not show a skill that the user typed, or that the model read as a file.
            return offered | {"skill": set()} if session.origin == "recording" else offered

        return [(session.started, had(session)) for session in self.witnesses]

    @cached_property
    def _mcp(self) -> Counter[str]:
        return Counter(plain_name(call.server, call.tool) for call in self.calls if call.server)


@lru_cache(maxsize=1024)
def _resolved(project: str) -> Path:
    try:
        return Path(project).resolve()
    except (OSError, ValueError, RuntimeError):
        return Path(project)
