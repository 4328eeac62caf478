"""The stdio transport: one message on each line."""

import asyncio
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from tooltare.errors import InvalidMessageError
from tooltare.gateway.protocol import messages
from tooltare.gateway.protocol.messages import EDGE_BYTES, Message, encode
from tooltare.jsondata import JsonObject
from tooltare.processes.workers import take_pipes

READ_BYTES = 2**18
# A client that has stopped reading must not keep the process alive.
FLUSH_SECONDS = 2


class LineSplitter:
    """Turns chunks into lines in linear time. A line over the limit is dropped as it arrives, all but its edges."""

    def __init__(
        self, limit: int, on_line: Callable[[bytes], None], on_fault: Callable[[InvalidMessageError], None]
    ) -> None:
        self._limit, self._on_line, self._on_fault = limit, on_line, on_fault
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> None:
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            if self._parts or end - start > self._limit:
                self._keep(chunk[start:end])
                self.finish()
            elif end - start > 1:
                self._on_line(chunk[start:end])
            start = end + 1
        if start < len(chunk):
            self._keep(chunk[start:])

    def finish(self) -> None:
        """End the line in hand, as the end of the stream does."""
        line, size = b"".join(self._parts), self._size
        self._parts, self._size = [], 0
        if size > self._limit:
            self._on_fault(messages.too_large(self._limit, line))
        elif size > 1:
            self._on_line(line)

    def _keep(self, part: bytes) -> None:
        self._parts.append(part)
        self._size += len(part)
        if self._size > self._limit:
            head = b"".join(piece[:EDGE_BYTES] for piece in self._parts[:EDGE_BYTES])[:EDGE_BYTES]
            self._parts = [head, b"".join(piece[-EDGE_BYTES:] for piece in self._parts[-EDGE_BYTES:])[-EDGE_BYTES:]]


class Stdio(asyncio.Protocol):
    """Takes stdin and stdout for itself: anything else reads nothing, and what it prints lands on stderr."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self._lines = LineSplitter(messages.MAX_CLIENT_BYTES, self._line, self._refuse)
        incoming, self._output = take_pipes(print_to=2)
        self._input = incoming.detach()
        self._sink = _Output(self.ended.set)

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

    def send(self, message: JsonObject) -> None:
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
            message = messages.decode_from_client(line)
        except InvalidMessageError as fault:
            if not line.isspace():
                self._refuse(fault)
        else:
            self._receive(message)

    def _refuse(self, fault: InvalidMessageError) -> None:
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
