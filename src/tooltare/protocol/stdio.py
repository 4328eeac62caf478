"""Serving one session on this process's stdin and stdout."""

import asyncio
import os
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from tooltare.protocol.lines import LineSplitter
from tooltare.protocol.messages import MAX_CLIENT_BYTES, Json, Message, Unreadable, decode_from_client, encode

READ_BYTES = 2**18
# A client that has stopped reading must not keep the process alive.
FLUSH_SECONDS = 2


class Stdio(asyncio.Protocol):
    """Takes stdout for itself: whatever else writes to it lands on stderr."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self._lines = LineSplitter(MAX_CLIENT_BYTES, self._line, self._refuse)
        self._output = os.fdopen(os.dup(1), "wb")
        self._transport: asyncio.WriteTransport | None = None
        self._flushed = _Closing(self.ended.set)
        os.dup2(2, 1)

    async def open(self, receive: Callable[[Message], None]) -> None:
        self._receive = receive
        loop = asyncio.get_running_loop()
        if _pollable(self._output.fileno()):
            self._transport, _ = await loop.connect_write_pipe(lambda: self._flushed, self._output)
        if _pollable(0):
            await loop.connect_read_pipe(lambda: self, os.fdopen(os.dup(0), "rb"))
        else:
            threading.Thread(target=self._pump, args=(loop,), daemon=True).start()

    def send(self, message: Json) -> None:
        if self._transport is None:
            with suppress(OSError):
                self._output.writelines((encode(message), b"\n"))
                self._output.flush()
        elif not self._transport.is_closing():
            self._transport.writelines((encode(message), b"\n"))

    def stop_reading(self) -> None:
        self._receive = lambda _: None

    async def close(self) -> None:
        if self._transport:
            self._transport.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flushed.closed.wait(), FLUSH_SECONDS)

    def data_received(self, data: bytes) -> None:
        self._lines.feed(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lines.finish()
        self.ended.set()

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has ended
            with suppress(OSError):
                while chunk := os.read(0, READ_BYTES):
                    loop.call_soon_threadsafe(self.data_received, chunk)
            loop.call_soon_threadsafe(self.connection_lost, None)

    def _line(self, line: bytes) -> None:
        try:
            message = decode_from_client(line)
        except Unreadable as fault:
            if not line.isspace():
                self._refuse(fault)
        else:
            self._receive(message)

    def _refuse(self, fault: Unreadable) -> None:
        self.send(fault.reply(fault.request_id))


class _Closing(asyncio.Protocol):
    def __init__(self, on_close: Callable[[], None]) -> None:
        self.closed = asyncio.Event()
        self._on_close = on_close

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
        self._on_close()


def _pollable(descriptor: int) -> bool:
    """Whether an event loop can wait on it: not a file, a terminal or a Windows pipe."""
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
