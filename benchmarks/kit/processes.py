"""Starting programs, weighing them, and ending all that they started."""

import asyncio
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import psutil

TOOLTARE = (sys.executable, "-m", "tooltare")
PROGRAMS = Path(__file__).parents[1] / "programs"
SERVER = str(PROGRAMS / "server.py")
LOOPBACK = "127.0.0.1"
LONGEST_LINE = 2**30
START_SECONDS = 120
EXIT_SECONDS = 10


class Failure(Exception):
    """A program did not do what a figure depends on."""


@dataclass
class Program:
    command: Sequence[str]
    process: asyncio.subprocess.Process
    started: float
    _stderr: IO[bytes]
    left_behind: list[psutil.Process] = field(default_factory=list)  # known once it has ended

    @property
    def stderr(self) -> str:
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace")

    def failure(self, what: str) -> Failure:
        return Failure(f"`{shlex.join(self.command)}` {what}\n{self.stderr[-2000:]}".strip())

    def descendants(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def servers(self) -> list[psutil.Process]:
        return [process for process in self.descendants() if SERVER in command_of(process)[:3]]

    def megabytes(self) -> float:
        return _megabytes(psutil.Process(self.process.pid))

    def helper_megabytes(self) -> list[float]:
        """Of each process that it has started for itself, and so not of the servers."""
        servers = self.servers()
        return [_megabytes(process) for process in self.descendants() if process not in servers]

    def descriptors(self) -> int:
        process = psutil.Process(self.process.pid)
        if sys.platform == "win32":
            return process.num_handles()
        return process.num_fds()

    async def listening(self, port: int) -> None:
        while self.process.returncode is None and time.perf_counter() < self.started + START_SECONDS:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, port)) == 0:
                    return
            await asyncio.sleep(0.01)
        raise self.failure(f"did not start listening on port {port}.")

    async def end(self) -> None:
        descendants = self.descendants()
        with suppress(ProcessLookupError):
            self.process.terminate()
        try:
            await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
        except TimeoutError:
            self.process.kill()
            await self.process.wait()
        deadline = time.monotonic() + 1
        while (left := list(filter(command_of, descendants))) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self.left_behind = left
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _megabytes(process: psutil.Process) -> float:
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss / 1e6
    return 0


def command_of(process: psutil.Process) -> list[str]:
    """Empty once it has ended."""
    with suppress(psutil.NoSuchProcess):
        return process.cmdline() if process.is_running() else []
    return []


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@asynccontextmanager
async def running(
    command: Sequence[str], variables: Mapping[str, str] = {}, *, talks: bool = True
) -> AsyncIterator[Program]:
    """One that `talks` has pipes for stdin and stdout."""
    pipe = subprocess.PIPE if talks else subprocess.DEVNULL
    with tempfile.TemporaryFile("a+b") as stderr:
        started = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=pipe,
            stdout=pipe,
            stderr=stderr,
            env={**os.environ, **variables},
            limit=LONGEST_LINE,
        )
        program = Program(command, process, started, stderr)
        try:
            yield program
        finally:
            await program.end()


def completed(
    command: Sequence[str], variables: Mapping[str, str] = {}, folder: Path | None = None, *, checks: bool = False
) -> str:
    """The output of a command that must succeed. One that `checks` may also exit with 1, if it says what it found."""
    environment = {**os.environ, **variables}
    done = subprocess.run(
        command, env=environment, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    if done.returncode and not (checks and done.returncode == 1 and done.stdout):
        raise Failure(f"`{shlex.join(command)}` exited with {done.returncode}.\n{(done.stderr or done.stdout)[-2000:]}")
    return done.stdout
