"""Serving one session on this process's stdin and stdout."""

import asyncio
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from tooltare.protocol.lines import LineSplitter
from tooltare.protocol.messages import MAX_CLIENT_BYTES, Json, Message, Unreadable, decode_from_client, encode
from tooltare.workers import take_input

READ_BYTES = 2**18
# A client that has stopped reading must not keep the process alive.
FLUSH_SECONDS = 2


class Stdio(asyncio.Protocol):
    """Takes stdin and stdout for itself: anything else reads nothing, and what it prints lands on stderr."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self._lines = LineSplitter(MAX_CLIENT_BYTES, self._line, self._refuse)
        self._input, self._output = os.fdopen(take_input(), "rb", buffering=0), os.fdopen(os.dup(1), "wb")
        self._sink = _Output(self.ended.set)
        os.dup2(2, 1)

    async def open(self, receive: Callable[[Message], None]) -> None:
        self._receive = receive
        loop = asyncio.get_running_loop()
        source, sink = os.fstat(self._input.fileno()), os.fstat(self._output.fileno())
        if _pollable(sink) and stat.S_ISSOCK(sink.st_mode):
            # As a pipe, it would count as gone as soon as the client shut the direction that it doesn't use.
            self._sink.reader = self if sink.st_ino and os.path.samestat(source, sink) else None
            own = socket.socket(fileno=os.dup(self._output.fileno()))
            self._output.close()
            await loop.connect_accepted_socket(lambda: self._sink, own)
        elif _pollable(sink):
            await loop.connect_write_pipe(lambda: self._sink, self._output)
        if self._sink.reader:
            self._input.close()
        elif _pollable(source):
            await loop.connect_read_pipe(lambda: self, self._input)
        else:
            threading.Thread(target=self._pump, args=(loop,), daemon=True).start()

    def send(self, message: Json) -> None:
        if self._sink.transport is None:
            with suppress(OSError):
                self._output.writelines((encode(message), b"\n"))
                self._output.flush()
        elif not self._sink.transport.is_closing():
            self._sink.transport.writelines((encode(message), b"\n"))

    def stop_reading(self) -> None:
        self._receive = lambda _: None

    async def close(self) -> None:
        if self._sink.transport:
            self._sink.transport.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sink.closed.wait(), FLUSH_SECONDS)

    def data_received(self, data: bytes) -> None:
        self._lines.feed(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lines.finish()
        self.ended.set()

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has ended
            with suppress(OSError):
                while chunk := self._input.read(READ_BYTES):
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


class _Output(asyncio.Protocol):
    transport: asyncio.WriteTransport | None = None
    reader: Stdio | None = None  # where one socket is both stdin and stdout

    def __init__(self, on_close: Callable[[], None]) -> None:
        self.closed = asyncio.Event()
        self._on_close = on_close

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.WriteTransport", transport)

    def data_received(self, data: bytes) -> None:
        if self.reader:
            self.reader.data_received(data)

    def eof_received(self) -> bool:
        if self.reader:
            self.reader.connection_lost(None)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
        self._on_close()


def _pollable(file: os.stat_result) -> bool:
    """Whether an event loop can wait on it: not a file, a terminal or a Windows pipe."""
    return sys.platform != "win32" and (stat.S_ISFIFO(file.st_mode) or stat.S_ISSOCK(file.st_mode))
