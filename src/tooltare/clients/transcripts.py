"""What a client's transcripts say of past sessions, in one shape for every client.

A client's `transcripts` module provides `sessions(since) -> Iterator[Session]`: each session that was written to
after that time, with its subagents folded in. No conversation text is kept.
"""

import codecs
import logging
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Raw

from tooltare.clients.labels import Item
from tooltare.models.prompt import Usage
from tooltare.store.calls import Call, GatewaySession
from tooltare.store.turns import PrefixBreak, RecordedTurn, TurnCall

logger = logging.getLogger(__name__)

type Origin = Literal["transcript", "recording", "log"]
type Kind = Literal["server", "tool", "builtin", "skill", "agent"]
type About = Literal["file", "skill", "agent", "tool", "server", "skill folder"]
type Subject = tuple[About, str]

# A row that holds a few pasted images is some tens of megabytes.
MAX_ROW_BYTES = 64 * 2**20
# JavaScript cuts text between the halves of a character, and writes the half that is left as an escape.
_SURROGATE = re.compile(rb"\\ud[89a-f][0-9a-f]{2}", re.I)
_SKILL_FOLDER = re.compile(rb'skills?[/\\]+([^/\\"]{1,100})[/\\]')


class Turn(msgspec.Struct, gc=False):
    """One request that the provider accepted, and the model's reply to it."""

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

    @property
    def input_tokens(self) -> int:
        """The whole prompt, with what was read from and written to the cache. It is 0 where no source knows it."""
        return self.usage.input if self.usage else self.recorded.total_tokens if self.recorded else 0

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
    failed: bool = False
    result_bytes: int = 0  # of text that the model was shown
    subject: Subject | None = None  # a file, a skill, an agent, a tool behind the gateway or a resource's server
    subagent: bool = False
    gateway: bool = False  # it passed through tooltare, and `server` is the one behind it
    logged: Call | None = None  # the same call in the gateway's log
    recorded: TurnCall | None = None  # the same call in a recording

    @property
    def name(self) -> str:
        return f"{self.server}.{self.tool}" if self.server else self.tool


class HookRun(msgspec.Struct, frozen=True, gc=False):
    event: str
    command: str
    seconds: float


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
    failed_requests: list[float] = []  # the times of recorded requests that the provider did not accept
    lane: str | None = None
    gateway: GatewaySession | None = None

    @property
    def started(self) -> float:
        first_turn = min((turn.time for turn in self.turns if turn.time), default=0)
        return first_turn or min(self._times(), default=self.gateway.started if self.gateway else 0)

    @property
    def ended(self) -> float:
        return max(self._times(), default=0)

    @property
    def main_turns(self) -> list[Turn]:
        return [turn for turn in self.turns if not turn.subagent]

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

    def offer(self, kind: Kind, names: Iterable[str]) -> None:
        self.offered.setdefault(kind, set()).update(names)

    def note_skill_folders(self, arguments: Raw) -> None:
        """A model can follow a skill by reading its file, or running its scripts, with any tool."""
        for name in _SKILL_FOLDER.findall(memoryview(arguments)):
            self.uses.add(("skill folder", name.decode(errors="replace")))

    def _times(self) -> list[float]:
        """A row without a time must not stretch the session back to 1970."""
        times = [turn.time for turn in self.turns] + [call.time for call in self.calls] + self.failed_requests
        return [time for time in times if time]


def written_since(folder: Path, pattern: str, since: float) -> list[Path]:
    """Least recently written first, so that an original is read before its copies."""
    times = {}
    for path in folder.glob(pattern) if os.path.isdir(folder) else ():  # noqa: PTH112 - it never raises
        try:
            if path.is_file():
                times[path] = path.stat().st_mtime
        except OSError as error:
            logger.warning("Can't read %s: %s.", path, error.strerror)
    return sorted((path for path in times if times[path] >= since), key=lambda path: (times[path], path.name))


def rows[T](path: Path, decoder: msgspec.json.Decoder[T]) -> Iterator[T]:
    """The rows of a JSON Lines file, one in memory at a time. However damaged, a file costs one warning."""
    damaged = 0
    try:
        with path.open("rb", buffering=2**16) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), b""), 1):
                if (row := part(line.removeprefix(codecs.BOM_UTF8), decoder)) is not None:
                    yield row
                    continue
                # A running client may be in the middle of its last row.
                unfinished = number > 1 and line.startswith(b"{") and not line.endswith(b"\n")
                if line.strip() and not unfinished:
                    damaged = damaged or number
    except OSError as error:
        logger.warning("Can't read %s: %s.", path, error.strerror)
    if damaged:
        logger.warning("%s:%d: this is not a transcript row. Such rows were skipped.", path, damaged)


def part[T](raw: Raw | bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
    """A row or a field, or None when it is damaged or has another shape than this one."""
    try:
        return decoder.decode(raw)
    except (msgspec.ValidationError, RecursionError):
        return None
    except ValueError:
        mended, count = _SURROGATE.subn(rb"\\ufffd", bytes(raw))
        return part(mended, decoder) if count else None


def epoch(time: datetime | None) -> float:
    return time.timestamp() if time else 0


class _Block(msgspec.Struct, gc=False):
    text: Raw = Raw()


_BLOCKS = msgspec.json.Decoder(list[_Block])


def text_bytes(content: Raw) -> int:
    """The size of a string or of a list of content blocks. An image costs by its pixels, so it is left out."""
    if memoryview(content)[:1].tobytes() == b"[":
        return sum(max(len(block.text) - 2, 0) for block in part(content, _BLOCKS) or ())
    return max(len(content) - 2, 0)


class _Arguments(msgspec.Struct, gc=False):
    file_path: object = None
    filePath: object = None
    absolute_path: object = None
    skill: object = None
    name: object = None
    subagent_type: object = None
    agent_name: object = None
    server: object = None


_ARGUMENTS = msgspec.json.Decoder(_Arguments)


def subject_of(tool: str, arguments: Raw, subjects: dict[str, str]) -> Subject | None:
    """What a call is about. `subjects` says which of a client's tools take a "file", a "skill" or an "agent"."""
    kind = "tool" if "call_tool_" in tool else subjects.get(tool)
    if not kind or not (given := part(arguments, _ARGUMENTS)):
        return None
    choices: list[tuple[About, object]] = [
        ("file", given.file_path or given.filePath or given.absolute_path),
        ("skill", given.skill or given.name),
        ("agent", given.subagent_type or given.agent_name),
        ("tool", given.name),
        ("server", given.server),
    ]
    return next(((label, value) for label, value in choices if label == kind and isinstance(value, str)), None)
