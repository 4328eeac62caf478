"""Telling clients that a list has changed: when a server says so, or when ours differs from what they were given."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.subscriptions import Listener
from tooltare.gateway.upstream.manifest import LISTS
from tooltare.jsondata import JsonObject


class Changes:
    def __init__(self, current: Callable[[str], list[JsonObject]]) -> None:
        self._current = current
        self.listeners: set[Listener] = set()
        self._given: dict[str, list[JsonObject]] = {}
        self._stale: set[str] = set()  # lists whose change was announced, and that nobody has asked for since
        self._due: set[str] = set()
        self._listing = 0
        self._check: asyncio.Handle | None = None

    @contextmanager
    def listing(self) -> Iterator[None]:
        """While a client lists, differences wait. Else a list that never comes out the same would loop for ever."""
        self._listing += 1
        try:
            yield
        finally:
            self._listing -= 1
            self.compare()

    def give(self, kind: str) -> list[JsonObject]:
        self._given[kind] = self._current(kind)
        self._stale.discard(kind)
        return self._given[kind]

    def given(self, kind: str) -> list[JsonObject]:
        """The list that was last given out."""
        return self._given.get(kind, [])

    def announce(self, method: str) -> None:
        self._due.add(method)
        self.compare()

    def compare(self) -> None:
        if self._check is None:
            self._check = asyncio.get_running_loop().call_soon(self._flush)

    def publish(self, method: str, params: JsonObject) -> None:
        for listener in list(self.listeners):
            listener(method, params)

    def _flush(self) -> None:
        self._check = None
        for kind in () if self._listing else self._given.keys() - self._stale:
            try:
                same = self._current(kind) == self._given[kind]
            except TooltareError:  # the client learns the cause when it lists
                same = False
            if not same:
                self._stale.add(kind)
                self._due.add(f"notifications/{LISTS[kind][1]}/list_changed")
        due, self._due = self._due, set()
        for method in sorted(due):
            self.publish(method, {})
