"""A local server: a child process that speaks on its stdin and stdout."""

import asyncio
import sys
from contextlib import suppress
from typing import cast
from weakref import WeakValueDictionary

from tooltare import redact
from tooltare.errors import InvalidMessageError, NotSentError, UpstreamError
from tooltare.gateway.protocol.connection import Receiver
from tooltare.gateway.protocol.messages import MAX_SERVER_BYTES, decode_from_server, encode
from tooltare.gateway.protocol.stdio import LineSplitter
from tooltare.gateway.upstream.command import ServerCommand, batch_line
from tooltare.jsondata import JsonObject
from tooltare.processes.tree import ProcessTree

QUOTED_CHARS = 1500
QUOTED_LINES = 12
# More than is quoted, so that a credential is whole when it is looked for.
KEPT_BYTES = 8192
# Output can trail the exit, and the exit can trail the end of output.
EXIT_LAG_SECONDS = 0.2
# Servers exit when their stdin closes. One that needs longer gets SIGTERM, and a grace period after that.
EXIT_SECONDS = 0.5
# Starting a process blocks the loop for milliseconds. Taking turns lets calls through between any two starts.
_START_LOCKS: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()


class _Stderr:
    """The end of a server's stderr. It is quoted to the model and in logs, so secrets are taken out."""

    def __init__(self, command: ServerCommand) -> None:
        self._command = command
        self._end = b""

    def feed(self, data: bytes) -> None:
        self._end = (self._end + data[-KEPT_BYTES:])[-KEPT_BYTES:]

    @property
    def stderr_tail(self) -> str:
        """A sentence to follow a fault, or nothing."""
        secrets = redact.secrets_of_command(self._command.words[1:], self._command.environment)
        text = redact.scrub(self._end.decode(errors="replace"), secrets)
        lines = text[-QUOTED_CHARS:].strip().splitlines()[-QUOTED_LINES:]
        return ". Its stderr ends:\n" + "\n".join(f"  {line}" for line in lines) if lines else ""


class ServerProcess(asyncio.SubprocessProtocol):
    """The `Channel` to a local server."""

    def __init__(self, command: ServerCommand, receiver: Receiver) -> None:
        self._command, self._receiver = command, receiver
        self._lines = LineSplitter(MAX_SERVER_BYTES, self._line, self._unreadable)
        self.stderr = _Stderr(command)
        self._answered = False  # until it has, a failure waits for the exit code and the last of stderr
        self._exited = asyncio.Event()
        self._tree: ProcessTree | None = None
        self._transport: asyncio.SubprocessTransport | None = None

    async def start(self) -> None:
        loop, command = asyncio.get_running_loop(), self._command
        program = command.words[0]
        try:
            async with _START_LOCKS.setdefault(loop, asyncio.Lock()):
                tree = self._tree = ProcessTree()
                options = {"env": command.environment | tree.environment, "cwd": command.folder, **tree.options}
                if sys.platform == "win32" and program.lower().endswith((".cmd", ".bat")):
                    self._transport, _ = await loop.subprocess_shell(lambda: self, batch_line(command.words), **options)
                else:
                    self._transport, _ = await loop.subprocess_exec(lambda: self, *command.words, **options)
                tree.adopt(self._transport.get_pid())
        except (OSError, ValueError) as error:
            raise UpstreamError(f"can't start {program}: {getattr(error, 'strerror', None) or error}") from error
        self._stdin = cast("asyncio.WriteTransport", self._transport.get_pipe_transport(0))

    def send(self, message: JsonObject) -> None:
        if not (self._exited.is_set() or self._stdin.is_closing()):
            self._stdin.writelines((encode(message), b"\n"))
        elif self._answered and "method" in message and "id" in message:
            self._receiver.failed(message["id"], NotSentError("has exited"))
            self._report()

    async def close(self) -> None:
        tree, self._tree = self._tree, None
        if self._transport:
            self._stdin.close()
            await self._wait_for_exit()
        if tree:
            await asyncio.to_thread(tree.end)
        if self._transport:
            await self._wait_for_exit()
            self._transport.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self._lines.feed(data)
        else:
            self.stderr.feed(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._lines.finish()
        if fd != 2:
            asyncio.get_running_loop().call_later(EXIT_LAG_SECONDS, self._report)

    def process_exited(self) -> None:
        self._exited.set()
        asyncio.get_running_loop().call_later(EXIT_LAG_SECONDS, self._report)

    def connection_lost(self, exc: Exception | None) -> None:
        self._report()

    async def _wait_for_exit(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), EXIT_SECONDS)

    def _report(self) -> None:
        code = self._transport.get_returncode() if self._transport else None
        if code is None:
            cause = "closed its connection"
        else:
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        self._receiver.closed(UpstreamError(cause + self.stderr.stderr_tail))

    def _line(self, line: bytes) -> None:
        # Anything else on stdout is noise, and a banner without a line end may precede a message.
        if (start := line.find(b"{")) < 0:
            return
        try:
            message = decode_from_server(line[start:])
        except InvalidMessageError as fault:
            if b'"jsonrpc"' in line and b'"method"' not in line[:200]:
                self._unreadable(fault)
        else:
            if message.method is None or b'"jsonrpc"' in line:
                self._answered = True
                self._receiver.received(message)

    def _unreadable(self, fault: InvalidMessageError) -> None:
        if fault.request_id is not None:
            self._receiver.failed(fault.request_id, UpstreamError(f"sent a reply that can't be read. {fault.message}"))
