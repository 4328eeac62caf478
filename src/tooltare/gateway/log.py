"""Writing the log off the call's path: rows gather in memory, and a thread stores them twice a second."""

import asyncio
import hashlib
import logging
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tooltare.catalog.tool import Json
from tooltare.errors import TooltareError
from tooltare.store import calls
from tooltare.store.calls import Call, GatewaySession

if TYPE_CHECKING:
    import sqlite3

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.5
# While the store is locked or slow, memory must not grow without end.
MAX_WAITING = 200_000
# A stuck store must not hold up the exit.
CLOSE_SECONDS = 3


class CallLog:
    def __init__(self, keep_days: int, *, enabled: bool = True) -> None:
        self._keep_seconds, self._enabled = keep_days * 86400, enabled
        self._calls: list[Call] = []
        self._sessions: dict[str, GatewaySession] = {}
        self._lists: dict[str, bytes] = {}
        self._writer: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._expired_at = 0.0
        self._warned = False

    def add(self, call: Call) -> None:
        if self._enabled and len(self._calls) < MAX_WAITING:
            self._calls.append(call)
            self._wake()

    def put(self, session: GatewaySession) -> None:
        if self._enabled:
            self._sessions[session.id] = session
            self._wake()

    def put_list(self, tools: list[Json]) -> str:
        data = msgspec.json.encode(tools)
        digest = hashlib.sha256(data).hexdigest()[:32]
        if self._enabled:
            self._lists[digest] = data
        return digest

    async def close(self) -> None:
        self._closing.set()
        if self._writer:
            await asyncio.wait([self._writer], timeout=CLOSE_SECONDS)

    def _wake(self) -> None:
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._calls or self._sessions:
            closing = asyncio.create_task(self._closing.wait())
            await asyncio.wait([closing], timeout=FLUSH_SECONDS)
            closing.cancel()
            batch = (self._calls, list(self._sessions.values()), self._lists)
            self._calls, self._sessions, self._lists = [], {}, {}
            try:
                await asyncio.to_thread(self._store, *batch)
            except TooltareError as error:
                if not self._warned:
                    logger.warning("%s Calls go on, unlogged.", error)
                self._warned = True
        self._writer = None

    def _store(self, rows: list[Call], sessions: list[GatewaySession], lists: dict[str, bytes]) -> None:
        from tooltare.store.database import open_store

        with open_store() as store:
            self._expire(store)
            for digest, data in lists.items():
                calls.put_tool_list(store, digest, data)
            for session in sessions:
                calls.put_session(store, session)
            calls.add_calls(store, rows)

    def _expire(self, store: "sqlite3.Connection") -> None:
        if (now := time.time()) - self._expired_at > 86400:
            self._expired_at = now
            calls.forget_calls(store, before=now - self._keep_seconds)


class Visit:
    """One client's use of one gateway, as the log knows it. It is written once something is listed or called."""

    def __init__(self, log: CallLog, client: str, lane: str | None, mode: str) -> None:
        self._log = log
        self._row = GatewaySession(os.urandom(8).hex(), time.time(), client, lane, mode, str(Path.cwd()))
        self.id = self._row.id
        self._written = False

    def add(self, call: Call) -> None:
        if not self._written:
            self._put()
        self._log.add(call)

    def listed(self, listed: list[Json], served: list[Json]) -> None:
        digests = {"listed_digest": self._log.put_list(listed), "served_digest": self._log.put_list(served)}
        self._row = msgspec.structs.replace(self._row, **digests)
        self._put()

    def _put(self) -> None:
        self._written = True
        self._log.put(self._row)
