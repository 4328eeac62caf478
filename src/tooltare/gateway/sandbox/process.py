"""A worker process, as the gateway sees it."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path
from typing import Self

import msgspec

from tooltare.gateway.sandbox.messages import LENGTH, Order, Report, framed
from tooltare.processes import workers
from tooltare.settings import ScriptSettings

# All that a worker gets of our environment: what Python itself may need in order to start.
INHERITED = ("SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")
EXIT_SECONDS = 0.5  # a worker that is slower than this to exit is still starting, or stuck, and is killed


class WorkerLostError(Exception):
    """The worker ended without a report. `said` is its last line on stderr, which only a failed start has."""

    def __init__(self, said: str, status: int) -> None:
        super().__init__(said or f"exit status {status}")
        self.said = said


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._input, self._output, self._errors = process.stdin, process.stdout, process.stderr
        self._reading = asyncio.Lock()

    @classmethod
    async def start(cls, settings: ScriptSettings, folder: Path) -> Self:
        """`folder` must be private: the engine unpacks native code there, and trusts it later."""
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        process = await asyncio.create_subprocess_exec(
            *workers.command("tooltare.gateway.sandbox.worker", msgspec.json.encode(settings).decode(), str(folder)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=environment,
            start_new_session=True,
            creationflags=workers.NO_WINDOW,
        )
        return cls(process)

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None and not self._output.at_eof()

    def send(self, message: Order) -> None:
        """A worker that has died is found out by `receive`."""
        if not self._input.is_closing():
            self._input.write(framed(message))

    async def receive(self) -> Report:
        async with self._reading:
            try:
                header = await self._output.readexactly(LENGTH.size)
                return msgspec.msgpack.decode(await self._output.readexactly(*LENGTH.unpack(header)), type=Report)
            except asyncio.IncompleteReadError as error:
                said = (await self._errors.read()).decode(errors="replace").strip().rpartition("\n")[2]
                raise WorkerLostError(said, await self._process.wait()) from error

    def dismiss(self) -> None:
        """End the worker's input, which makes it exit at once."""
        if not self._input.is_closing():
            self._input.transport.abort()

    async def stop(self) -> None:
        self.dismiss()
        if not await self._has_exited():
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._has_exited()

    async def _has_exited(self) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(EXIT_SECONDS), self._reading:
                await self._output.read()
                await self._process.wait()
                return True
        return False
