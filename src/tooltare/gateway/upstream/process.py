"""A local server: the command that starts it, and the child process that speaks on its stdin and stdout."""

import asyncio
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast
from weakref import WeakValueDictionary

from tooltare.command_line import with_command_split
from tooltare.errors import InvalidMessageError, NotSentError, UpstreamError
from tooltare.gateway.protocol.connection import Receiver
from tooltare.gateway.protocol.messages import MAX_SERVER_BYTES, decode_from_server, encode
from tooltare.gateway.protocol.stdio import LineSplitter
from tooltare.jsondata import JsonObject
from tooltare.paths import find_program
from tooltare.processes.tree import ProcessTree
from tooltare.redact import ServerSecrets
from tooltare.settings import Server

# A client passes its own model credentials to the gateway. A server gets one only by naming it in its `env`.
_PROVIDER_KEY = re.compile(
    r"(ANTHROPIC(_\w+)?|(AZURE_)?OPENAI(_\w+)?|CLAUDE(_CODE)?|CODEX|OPENCODE|GEMINI|GOOGLE(_GENERATIVE_AI|_GENAI)?"
    r"|OPENROUTER|MISTRAL|GROQ|XAI|DEEPSEEK|TOGETHER(_AI)?|FIREWORKS(_AI)?|CEREBRAS|COHERE|MOONSHOT|DASHSCOPE|LITELLM)"
    r"_(API_KEY|ADMIN_KEY|(AUTH|OAUTH|ACCESS)_TOKEN)|AWS_BEARER_TOKEN_BEDROCK|ANTHROPIC_CUSTOM_HEADERS"
)
# A desktop app starts the gateway with a bare PATH, without the places where `npx`, `uvx` and `docker` live.
_USUAL_FOLDERS = ("~/.local/bin", "~/.cargo/bin", "~/.volta/bin", "~/.bun/bin", "/opt/homebrew/bin", "/usr/local/bin")
# Counts the gateways above a server. Real chains are two deep, and a config that names its own gateway has no end.
_DEPTH = "TOOLTARE_DEPTH"
MAX_DEPTH = 4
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


@dataclass(frozen=True, repr=False)
class ServerCommand:
    words: tuple[str, ...]
    environment: dict[str, str]
    folder: str | None


def command_of(server: Server, inherited: Mapping[str, str]) -> ServerCommand:
    """`server` has its variables expanded."""
    server, environment = with_command_split(server), _environment(server, inherited)
    if server.cwd and not Path(server.cwd).is_dir():
        raise UpstreamError(f"can't start: its folder {server.cwd} does not exist")
    name = os.path.expanduser((server.command or "").strip())  # noqa: PTH111
    path = environment.get("PATH", os.defpath)
    if not (program := find_program(name, path.split(os.pathsep), server.cwd or "")):
        usual = [*map(os.path.expanduser, _USUAL_FOLDERS), str(Path(sys.executable).parent)]
        if program := find_program(name, usual, server.cwd or ""):
            environment["PATH"] = f"{path}{os.pathsep}{Path(program).parent}"  # `npx` looks there for `node`
    if program:
        return ServerCommand((program, *server.args), environment, server.cwd)
    first, *others = name.split() or [""]
    if others:  # what follows may be a secret, and so may the value in `NAME=value`
        start = first.partition("=")[0]
        raise UpstreamError(
            f"can't start: its `command`, which begins with {start!r}, is no program and is not run by a shell."
            " Give the program alone, with its arguments in `args` and its variables in `env`"
        )
    raise UpstreamError(f"can't start: there is no program {name!r}. Install it, or give its full path")


def batch_line(words: Sequence[str]) -> str:
    """A command line for a Windows batch file such as `npx.cmd`, on which cmd.exe takes no `&` or `%` for its own."""
    if any("\n" in word or "\r" in word for word in words):
        raise UpstreamError(f"can't start: {words[0]} is a batch file, which takes no line break in `args`")
    quoted = (re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""').replace("%", "%%cd:~,%") for word in words)
    return " ".join(f'"{word}"' for word in quoted)


def _environment(server: Server, inherited: Mapping[str, str]) -> dict[str, str]:
    depth = int(above) + 1 if (above := inherited.get(_DEPTH, "")).isdecimal() else 1
    if depth > MAX_DEPTH:
        raise UpstreamError(
            f"can't start: gateways are nested {MAX_DEPTH} deep. Take the gateway out of its own config"
        )
    spelled = str.upper if sys.platform == "win32" else str
    unset = set(map(spelled, server.unset_env))
    kept = {name: value for name, value in inherited.items() if name not in unset and not _PROVIDER_KEY.fullmatch(name)}
    return kept | {spelled(name): value for name, value in server.env.items()} | {_DEPTH: str(depth)}


class _Stderr:
    """The end of a server's stderr. It is quoted to the model and in logs, so secrets are taken out."""

    def __init__(self, secrets: ServerSecrets) -> None:
        self._secrets = secrets
        self._end = b""

    def feed(self, data: bytes) -> None:
        self._end = (self._end + data[-KEPT_BYTES:])[-KEPT_BYTES:]

    @property
    def stderr_tail(self) -> str:
        """A sentence to follow a fault, or nothing."""
        text = self._secrets.hide_in_stderr(self._end.decode(errors="replace"))
        lines = text[-QUOTED_CHARS:].strip().splitlines()[-QUOTED_LINES:]
        return ". Its stderr ends:\n" + "\n".join(f"  {line}" for line in lines) if lines else ""


class ServerProcess(asyncio.SubprocessProtocol):
    """The `Channel` to a local server."""

    def __init__(self, command: ServerCommand, secrets: ServerSecrets, receiver: Receiver) -> None:
        self._command, self._receiver = command, receiver
        self._lines = LineSplitter(MAX_SERVER_BYTES, self._line, self._unreadable)
        self.stderr = _Stderr(secrets)
        self._answered = False  # until it has, a failure waits for the exit code and the last of stderr
        self._exited = asyncio.Event()
        self._tree: ProcessTree | None = None
        self._transport: asyncio.SubprocessTransport | None = None

    async def start(self) -> None:
        # filelock adds hooks around a fork, which print a traceback if a thread imports it in the middle of one.
        import filelock  # noqa: F401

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
