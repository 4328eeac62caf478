"""Writing the log off the call's path: rows gather in memory, and a thread stores them twice a second."""

import asyncio
import hashlib
import logging
import os
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Self

import msgspec

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.store import calls
from tooltare.store.calls import Call, GatewaySession
from tooltare.store.database import open_store
from tooltare.text import printable

if TYPE_CHECKING:
    from tooltare.gateway.tracing import GatewayTracer

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.5
# While the store is locked or slow, memory must not grow without end.
MAX_WAITING = 200_000
# A stuck store must not hold up the exit. Clients send SIGKILL a few seconds after SIGTERM.
CLOSE_SECONDS = 3
EXPIRE_SECONDS = 86400


class ToolList(msgspec.Struct, frozen=True):
    digest: str
    data: bytes

    @classmethod
    def of(cls, tools: list[JsonObject]) -> Self:
        data = msgspec.json.encode(tools)
        return cls(hashlib.sha256(data).hexdigest()[:32], data)


type _LogRow = Call | GatewaySession | ToolList


class CallLog:
    """A process's queue of rows for the store, with the thread that writes them."""

    def __init__(self, keep_days: int, *, enabled: bool = True, tracer: "GatewayTracer | None" = None) -> None:
        self.tracer = tracer
        self._keep_seconds, self._enabled = keep_days * 86400, enabled
        self.project = printable(str(Path.cwd()))  # read once, since the folder may be deleted
        self._waiting: SimpleQueue[tuple[_LogRow, ...]] = SimpleQueue()
        self._closing, self._hurry = threading.Event(), threading.Event()
        self._writer: threading.Thread | None = None
        self._expired_at = 0.0

    def add(self, *rows: _LogRow) -> None:
        """These rows are stored together or not at all."""
        if self._enabled and self._waiting.qsize() < MAX_WAITING:
            self._waiting.put(rows)
            if isinstance(last := rows[-1], Call) and last.outcome == "unfinished" and last.kind == "call":
                self._hurry.set()  # a write is about to be sent, and its row must outlast a SIGKILL
            if self._writer is None:
                self._writer = threading.Thread(target=self._write, name="log", daemon=True)
                self._writer.start()

    async def close(self) -> None:
        self._closing.set()
        self._hurry.set()
        if self._writer:
            self._waiting.put(())
            await asyncio.to_thread(self._writer.join, CLOSE_SECONDS)

    def _write(self) -> None:
        warned = False
        while not (self._closing.is_set() and self._waiting.empty()):
            rows = list(self._waiting.get())
            if self._hurry.wait(FLUSH_SECONDS) and not self._closing.is_set():
                self._hurry.clear()
            for _ in range(self._waiting.qsize()):
                rows += self._waiting.get()
            try:
                if rows:
                    self._store(rows)
            except TooltareError as error:
                if not warned:
                    logger.warning("%s Calls go on, unlogged.", error)
                warned = True

    def _store(self, rows: list[_LogRow]) -> None:
        with open_store() as store:
            if (now := time.time()) - self._expired_at > EXPIRE_SECONDS:
                self._expired_at = now
                calls.forget_calls(store, before=now - self._keep_seconds)
            for listed in {row for row in rows if isinstance(row, ToolList)}:
                calls.put_tool_list(store, listed.digest, listed.data)
            for session in {row.id: row for row in rows if isinstance(row, GatewaySession)}.values():
                calls.put_session(store, session)
            calls.add_calls(store, (row for row in rows if isinstance(row, Call)))


class SessionLog:
    """The log of one client's session with one gateway. Nothing is written until something is listed or called."""

    def __init__(self, log: CallLog, client: str, lane: str | None, mode: str) -> None:
        self._log = log
        self._row = GatewaySession(os.urandom(8).hex(), time.time(), client, lane, mode, log.project)
        self.id = self._row.id
        self._written = False

    def add(self, call: Call) -> None:
        if self._log.tracer and call.outcome != "unfinished":
            self._log.tracer.logged(call)
        if self._written:
            self._log.add(call)
        else:
            self._written = True
            self._log.add(self._row, call)

    def listed(self, listed: ToolList, served: ToolList) -> None:
        self._row = msgspec.structs.replace(self._row, listed_digest=listed.digest, served_digest=served.digest)
        self._written = True
        self._log.add(listed, served, self._row)
