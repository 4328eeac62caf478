"""A past session in one shape for every client and every source.

Each terminal client reads its own transcripts into these types. No conversation text is kept: only sizes, times and
the names of tools, programs, files and skills.
"""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Raw

from tooltare.clients.labels import Item
from tooltare.models.prompt import Usage
from tooltare.store.calls import Call, GatewaySession, Outcome
from tooltare.store.turns import PrefixBreak, RecordedTurn, TurnCall

type Origin = Literal["transcript", "recording", "log"]
type Kind = Literal["server", "tool", "builtin", "skill", "agent"]
type About = Literal["file", "skill", "agent", "tool", "server", "skill folder", "query"]
type Subject = tuple[About, str]
# What fills a window. The results of tools are `reads` to `agents`, or `other`.
type ContentKind = Literal[
    "base", "reads", "search", "shell", "web", "mcp", "agents", "tool_inputs", "messages", "other"
]

# A recording keeps tokens and a transcript bytes. This is the usual ratio for English, code and JSON.
BYTES_PER_TOKEN = 4
_SKILL_FOLDER = re.compile(rb'skills?[/\\]+([^/\\"]{1,100})[/\\]')


class Turn(msgspec.Struct, gc=False):
    """One request to the model, and its reply."""

    id: str  # equal for every copy of this turn, as in a forked session, and for no other turn
    time: float  # seconds since the epoch
    model: str
    usage: Usage | None  # None where the provider reported no usage
    subagent: bool = False  # it is outside the main conversation, as a subagent's turn or a request for a title is
    prefix: str = ""  # a digest of the system text and the loaded tools, where a transcript has them
    compacted: bool = False  # it is the first turn after a compaction
    prefix_break: PrefixBreak | None = None
    recorded: RecordedTurn | None = None  # the same turn in a recording
    base: tuple[Item, ...] = ()  # the items of its base prompt, if it was recorded
    thread: str = ""  # tells the conversations of a session's subagents apart
    ceiling: int | None = None  # the context window, where the transcript states it
    base_tokens: int = 0  # of its base prompt: counted if it was recorded, and otherwise estimated
    prompt_bytes: int = 0  # of the user's text that is new in this request
    reply_bytes: int = 0  # of the model's text in the reply
    calls: "list[ToolCall]" = []  # that the reply made

    @property
    def input_tokens(self) -> int:
        """The whole prompt, with what was read from and written to the cache. It is 0 where no source knows it."""
        if self.recorded and (not self.usage or self.recorded.failure == "cut"):  # a server reports only what it read
            return self.recorded.total_tokens
        return self.usage.input if self.usage else 0

    @property
    def overflowed(self) -> bool:
        """Whether the request was refused as too long, or the server dropped a part of it without saying so."""
        return self.recorded is not None and self.recorded.failure in ("overflow", "cut")

    @property
    def cache_read(self) -> int:
        return self.usage.cache_read if self.usage else 0

    @property
    def cache_write(self) -> int:
        return self.usage.cache_write if self.usage else 0


class ToolCall(msgspec.Struct, gc=False):
    """One call of a tool, by the model or by a script that it wrote."""

    id: str  # equal for every copy of this call, and for no other call
    time: float
    server: str  # empty for a built-in tool
    tool: str
    turn: int = 0  # the position of the turn that made it, among its own agent's turns
    seconds: float = 0  # until its result was written, which includes any wait for approval
    outcome: Outcome | None = None  # None where no source shows how it ended
    result_bytes: int = 0  # of text that the model was shown
    subject: Subject | None = None  # a file, a skill, an agent, a tool behind the gateway or a resource's server
    subagent: bool = False
    gateway: bool = False  # it passed through tooltare, and `server` is the one behind it
    logged: Call | None = None  # the same call in the gateway's log
    recorded: TurnCall | None = None  # the same call in a recording
    kind: ContentKind = "other"  # of its result
    detail: str = ""  # the file that it read, or the program that it ran
    argument_bytes: int = 0

    @property
    def failed(self) -> bool:
        return self.outcome not in (None, "ok", "cancelled")

    @property
    def name(self) -> str:
        return f"{self.server}.{self.tool}" if self.server else self.tool


class HookRun(msgspec.Struct, frozen=True, gc=False):
    event: str
    command: str
    seconds: float


class Unread(msgspec.Struct, gc=False):
    """A file of history that could not be read, or the rows of one that were not understood for one reason."""

    path: Path
    reason: str
    rows: int = 0  # 0 for a whole file
    line: int = 0  # of the first such row
    may_hide_calls: bool = True  # so this history is no evidence that a tool is unused


class Session(msgspec.Struct):
    """One past session of a client, with its subagents. `history` adds what recordings and the gateway's log know."""

    id: str
    client: str  # its name in the registry, or what an unknown client calls itself
    project: str = ""  # the working folder
    origin: Origin = "transcript"
    path: Path | None = None
    turns: list[Turn] = []
    calls: list[ToolCall] = []
    compactions: list[float] = []  # their times
    hooks: list[HookRun] = []
    typed: list[str] = []  # the skills and commands that the user invoked by name
    uses: set[Subject] = set()  # what it used with no call that is about it
    offered: dict[Kind, set[str]] = {}  # what the model could choose from; a kind is absent where that is unknown
    broken: set[str] = set()  # the servers that the client could not start
    threads: set[str] = set()  # the ids under which it and its subagents appear in requests; empty if they have none
    recording: str = ""  # the id of its recording
    failed_requests: list[Turn] = []  # the recorded requests that the provider did not accept
    bytes_per_token: float = BYTES_PER_TOKEN  # for its model, as the growth of reported requests shows it
    holds_request: bool = False  # its transcript has the system text and tools of its first request
    lane: str | None = None
    gateway: GatewaySession | None = None
    unread: list[Unread] = []  # a file that gave nothing else is an empty session with this alone

    @property
    def started(self) -> float:
        first_turn = min((turn.time for turn in self.turns if turn.time), default=0)
        return first_turn or min(self._times(), default=self.gateway.started if self.gateway else 0)

    @property
    def ended(self) -> float:
        return max(self._times(), default=0)

    @property
    def is_unreadable(self) -> bool:
        """Whether it only stands for a file from which nothing could be read."""
        return bool(self.unread) and not (self.turns or self.calls)

    @property
    def main_turns(self) -> list[Turn]:
        return [turn for turn in self.turns if not turn.subagent]

    @property
    def main_requests(self) -> list[Turn]:
        """The main conversation's turns, with its requests that were refused as too long, in order of time."""
        return sorted([*self.main_turns, *self.refused_requests], key=lambda turn: turn.time)

    @property
    def refused_requests(self) -> list[Turn]:
        return [turn for turn in self.failed_requests if turn.overflowed and not turn.subagent]

    @property
    def model(self) -> str:
        return next((turn.model for turn in reversed(self.turns) if turn.model and not turn.subagent), "")

    @property
    def base(self) -> tuple[Item, ...]:
        """The items of the heaviest base prompt in its main conversation, if that was recorded."""
        recorded = ((turn.recorded.base_tokens, turn.base) for turn in self.main_turns if turn.recorded)
        return max(recorded, key=lambda pair: pair[0], default=(0, ()))[1]

    @property
    def breaks(self) -> list[PrefixBreak]:
        """Where a recorded request stopped repeating the one before it, compactions aside."""
        return [turn.prefix_break for turn in self.turns if turn.recorded and turn.prefix_break and not turn.compacted]

    def tokens_in(self, size: int) -> int:
        """An estimate, from a size in bytes."""
        return math.ceil(size / self.bytes_per_token)

    def result_tokens(self, call: ToolCall) -> int:
        """Counted if the call was recorded, and otherwise estimated."""
        return (call.recorded and call.recorded.result_tokens) or self.tokens_in(call.result_bytes)

    def add_thread(self, thread: str, turns: Sequence[Turn], calls: Iterable[ToolCall]) -> None:
        """Add one conversation, and give each turn the calls that it made. `thread` is empty for the main one."""
        for turn in turns:
            turn.thread, turn.subagent = thread, bool(thread)
        self.turns += turns
        for call in calls:
            call.subagent = bool(thread)
            self.calls.append(call)
            if call.turn < len(turns):
                turns[call.turn].calls.append(call)

    def offer(self, kind: Kind, names: Iterable[str]) -> None:
        self.offered.setdefault(kind, set()).update(names)

    def note_skill_folders(self, arguments: Raw | bytes) -> None:
        """A model can follow a skill by reading its file, or running its scripts, with any tool."""
        for name in _SKILL_FOLDER.findall(memoryview(arguments)):
            self.uses.add(("skill folder", name.decode(errors="replace")))

    def _times(self) -> list[float]:
        """A row without a time must not stretch the session back to 1970."""
        times = [turn.time for turn in (*self.turns, *self.failed_requests)] + [call.time for call in self.calls]
        return [time for time in times if time]
