"""Remembering each tool's risk class, so that a server's update can't lower it without the user's consent.

A *record* holds the highest class that each tool of one server has claimed since the user last accepted it, and a hash
of its definition. A tool that the server drops stays in the record, since it may come back.

Records are kept on this machine and, where replicas share state, there too. Merging two copies gives the same result
in any order, so the loss of either copy lowers nothing.
"""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from tooltare.errors import StateUnavailableError
from tooltare.jsondata import JsonObject
from tooltare.settings import Server
from tooltare.store.state import Key, LocalState, State
from tooltare.tools.tool import Risk, ToolChange, definition_hash

BUCKET = "tool-classes"


class _Entry(msgspec.Struct, frozen=True, array_like=True):
    acceptances: int  # how often the user has accepted a change; the copy that knows of more is the newer one
    risk: Risk
    definition: str  # its hash


type _Record = dict[str, _Entry]


class ToolClasses:
    """The record of one server. Its methods block. Without a `state`, the record is only read."""

    def __init__(self, name: str, server: Server, state: State | None) -> None:
        # An upgrade may change the entry's arguments, so an entry that is new inherits the record of its name.
        self._name_key: Key = (name,)
        self._own_key: Key = (name, server.command or "", *server.args, server.url or "", server.cwd or "")
        self._records = state is not None
        self._buckets = [LocalState().bucket(BUCKET), *([state.bucket(BUCKET)] if state and state.is_shared else [])]
        self._known: _Record = {}
        self._lock = threading.Lock()

    def review(
        self, tools: Sequence[JsonObject], earlier: Sequence[JsonObject], changes: Sequence[ToolChange]
    ) -> list[ToolChange]:
        """Record a server's live list, and return how it differs from what is accepted.

        `earlier` and `changes` are the cached list and how that differed. They count where there is no record yet.
        """
        listed = _record_of(tools)
        with self._lock:
            known = _merged(self._known, *self._read(self._own_key, listed))
            if not known:
                cached = {change.tool: _Entry(0, change.was, "") for change in changes}
                known = _merged(*self._read(self._name_key, listed), cached, _record_of(earlier))
            self._known = known = _raised(known, listed)
            with suppress(StateUnavailableError):  # the next review writes it again
                self._write()
        differing = (name for name, now in listed.items() if replace(known[name], acceptances=0) != now)
        return [ToolChange(name, known[name].risk, listed[name].risk) for name in differing]

    def accept(self, tools: Sequence[JsonObject], names: Collection[str]) -> None:
        """Take these tools of the list that was last reviewed as they now are. Raises StateUnavailableError."""
        with self._lock:
            for name, entry in _record_of(tools).items():
                if name in names:
                    self._known[name] = replace(entry, acceptances=self._known[name].acceptances + 1)
            self._write()

    def _read(self, key: Key, listed: _Record) -> Iterator[_Record]:
        for bucket in self._buckets:
            with suppress(StateUnavailableError):
                yield _decoded(bucket.get(key), listed)

    def _write(self) -> None:
        for bucket in self._buckets if self._records else ():
            bucket.update(self._own_key, partial(self._updated, by_name=False))
            bucket.update(self._name_key, partial(self._updated, by_name=True))

    def _updated(self, stored: bytes | None, *, by_name: bool) -> bytes:
        """Unrelated servers may share a name, and what was accepted for one must not lower the other."""
        old = _decoded(stored, self._known)
        return msgspec.json.encode(_raised(old, self._known) if by_name else _merged(old, self._known))


def _record_of(tools: Sequence[JsonObject]) -> _Record:
    named = (tool for tool in tools if isinstance(tool.get("name"), str))
    return _merged(*({tool["name"]: _Entry(0, Risk.claimed(tool), definition_hash(tool))} for tool in named))


def _merged(*records: _Record) -> _Record:
    """For each tool, the most recently accepted entry, and of those the riskiest."""
    merged: _Record = {}
    for record in records:
        for name, entry in record.items():
            if not (old := merged.get(name)) or (entry.acceptances, entry.risk) > (old.acceptances, old.risk):
                merged[name] = entry
    return merged


def _raised(known: _Record, seen: _Record) -> _Record:
    """`known`, with the tools that are new in `seen`, and those that are riskier there than was accepted."""
    floor = {name: entry.acceptances for name, entry in known.items()}
    return _merged(known, {n: replace(e, acceptances=max(e.acceptances, floor.get(n, 0))) for n, e in seen.items()})


def _decoded(stored: bytes | None, tools: _Record) -> _Record:
    try:
        return {} if stored is None else msgspec.json.decode(stored, type=dict[str, _Entry])
    except msgspec.DecodeError:  # a damaged record may have held any class
        return dict.fromkeys(tools, _Entry(0, Risk.DESTRUCTIVE, ""))
