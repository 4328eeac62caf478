"""What a gateway learns from use: the shape of each tool's results, and the sessions that called it.

No value of any result or argument is kept. Learning happens in a thread, a moment after the call has been answered.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from tooltare.errors import StateUnavailableError
from tooltare.gateway.log import SessionLog
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.results.parts import Parts
from tooltare.gateway.runtime import Runtime
from tooltare.jsondata import JsonObject
from tooltare.store.state import SHAPES
from tooltare.tools import returns
from tooltare.tools.catalog import Catalog
from tooltare.tools.outline import THOROUGH_SEARCH
from tooltare.tools.shape import Shape
from tooltare.tools.tool import Tool

DELAY_SECONDS = 1
# A tool that is called in a tight loop is sampled: this many of its results are read in each round.
SAMPLE_RESULTS = 32
SAMPLE_BYTES = 2**20
LARGE_EVERY_SECONDS = 60  # for a result that is over that by itself, since reading one slows the calls beside it
MAX_TOOLS = 2000
FAMILIAR_SESSIONS = 3
KEPT_SESSIONS = 10
RECENT_SECONDS = 30 * 86400


class _Learned(msgspec.Struct):
    """What is stored of one tool."""

    digest: str = ""  # of the definition that the shape belongs to
    shape: Any = None
    sessions: dict[str, int] = {}  # when each of the last sessions first called it


class _Stored(msgspec.Struct):
    tools: dict[str, _Learned] = {}  # by id, the least recently used first


@dataclass
class _Sample:
    """A tool's calls since the last round."""

    sessions: set[str] = field(default_factory=set)
    calls: list[tuple[JsonObject, ToolResult]] = field(default_factory=list)
    size: int = 0


@dataclass
class Shown:
    """What the model of one session has been shown already."""

    shapes: dict[str, Shape] = field(default_factory=dict)  # by tool id
    results: dict[str, ToolResult | None] = field(default_factory=dict)  # of plain calls; None for a shortened one
    tools: set[str] = field(default_factory=set)  # the ids of those whose signatures were given
    called: set[str] = field(default_factory=set)  # the ids of those that it has called
    has_searched: bool = False
    has_later_tools: bool = False  # it has been given the tools for later tasks


class Knowledge:
    """One owner's learned shapes and recent use, as they were at one moment."""

    def __init__(self, stored: bytes | None) -> None:
        self._tools = _decoded(stored).tools

    def returns(self, tool: Tool) -> Shape | None:
        """From the output schema, or else from what was learned while the tool's definition was as it is now."""
        entry = self._tools.get(tool.id)
        is_current = entry and entry.shape is not None and entry.digest == tool.digest
        return returns.return_shape(tool, returns.from_json(entry.shape) if entry and is_current else None)

    def used(self, catalog: Catalog, sessions: int) -> list[Tool]:
        """The tools that at least so many recent sessions called, the most used first."""
        since = time.time() - RECENT_SECONDS
        counts = {name: sum(at > since for at in entry.sessions.values()) for name, entry in self._tools.items()}
        names = sorted(counts, key=counts.__getitem__)[::-1]  # among equals, the most recent first
        return [catalog.by_id[name] for name in names if counts[name] >= sessions and name in catalog.by_id]


class Learning:
    """Learns from one owner's calls, and remembers what each of that owner's sessions has been shown."""

    def __init__(self, runtime: Runtime, owner: str) -> None:
        self._runtime, self._key = runtime, (owner,)
        self._bucket = runtime.state.bucket(SHAPES, keep_seconds=runtime.settings.history.keep_days * 86400)
        self._samples: dict[Tool, _Sample] = {}
        self._next_large: WeakKeyDictionary[Tool, float] = WeakKeyDictionary()
        self._saving = asyncio.Lock()
        self._shown: WeakKeyDictionary[SessionLog, Shown] = WeakKeyDictionary()
        self._last_read: tuple[bytes | None, Knowledge] = (None, Knowledge(None))
        runtime.before_closing.append(self.save)

    def shown(self, session: SessionLog) -> Shown:
        return self._shown.get(session) or self._shown.setdefault(session, Shown())

    def observe(self, tool: Tool, arguments: JsonObject, result: ToolResult, session: SessionLog) -> None:
        """Note a successful call. This is on every call's path, so it reads nothing of the result."""
        if not self._runtime.logged:
            return
        if (sample := self._samples.get(tool)) is None:
            if not self._samples:
                self._runtime.background.spawn(self._save_soon())
            sample = self._samples[tool] = _Sample()
        if session.id not in sample.sessions:
            sample.sessions.add(session.id)
            self.shown(session).called.add(tool.id)
        if result.size > SAMPLE_BYTES:
            if time.monotonic() < self._next_large.get(tool, 0):
                return
            self._next_large[tool] = time.monotonic() + LARGE_EVERY_SECONDS
        if len(sample.calls) < SAMPLE_RESULTS and sample.size < SAMPLE_BYTES:
            sample.calls.append((arguments, result))
            sample.size += result.size

    async def save(self) -> None:
        """Learn from the calls so far. What can't be stored is dropped, and learned again from later calls."""
        async with self._saving:
            samples, self._samples = self._samples, {}
            if samples:
                await asyncio.to_thread(self._learn, samples)

    def read(self) -> Knowledge:
        """What is stored now, which other sessions may have added to. Blocks."""
        with suppress(StateUnavailableError):
            if (stored := self._bucket.get(self._key)) != self._last_read[0]:
                self._last_read = (stored, Knowledge(stored))
        return self._last_read[1]

    async def _save_soon(self) -> None:
        await asyncio.sleep(DELAY_SECONDS)
        await asyncio.shield(self.save())

    def _learn(self, samples: dict[Tool, _Sample]) -> None:
        shapes = {tool: shape_of_calls(sample.calls) for tool, sample in samples.items()}
        now = int(time.time())

        def with_samples(old: bytes | None) -> bytes:
            tools = _decoded(old).tools
            for tool, sample in samples.items():
                entry = tools.get(tool.id) or _Learned()
                known = [returns.from_json(entry.shape)] if entry.digest == tool.digest else []
                entry.digest, entry.shape = tool.digest, returns.to_json(returns.merge([*known, shapes[tool]]))
                if new := sample.sessions - entry.sessions.keys():
                    entry.sessions = dict([*entry.sessions.items(), *((name, now) for name in new)][-KEPT_SESSIONS:])
                    tools.pop(tool.id, None)
                tools[tool.id] = entry
            return msgspec.json.encode(_Stored(dict(list(tools.items())[-MAX_TOOLS:])))

        with suppress(StateUnavailableError):
            self._bucket.update(self._key, with_samples)


def shape_of_calls(calls: Iterable[tuple[JsonObject, ToolResult]], search: int = THOROUGH_SEARCH) -> Shape:
    """One shape, free of data, for the results of these calls. Blocks."""
    shapes = []
    for arguments, result in calls:
        values = [item for value in arguments.values() for item in (value if isinstance(value, list) else [value])]
        with suppress(ValueError, RecursionError):  # JSON that is nested too deeply to be read
            shapes.append(returns.without_data(Parts(result).shape(search), {v for v in values if isinstance(v, str)}))
    return returns.merge(shapes)


def _decoded(stored: bytes | None) -> _Stored:
    with suppress(msgspec.DecodeError):  # a damaged file is learned anew
        return msgspec.json.decode(stored or b"", type=_Stored)
    return _Stored()
