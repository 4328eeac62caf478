"""The gateway's handle on one worker: starting it, exchanging messages with it, and stopping it."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path
from typing import Self

import msgspec

from tooltare.gateway.sandbox import messages
from tooltare.processes import workers
from tooltare.settings import ScriptSettings

# All that a worker gets of our environment: what Python itself may need in order to start.
INHERITED = ("SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")
EXIT_SECONDS = 0.5  # a worker that is slower than this to exit is still starting, or stuck, and is killed


class WorkerProcess:
    """One worker process and its pipes."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._input, self._output = process.stdin, process.stdout
        self._reading = asyncio.Lock()

    @classmethod
    async def start(cls, settings: ScriptSettings, folder: Path) -> Self:
        """`folder` must be private: the engine unpacks native code there, and trusts it later."""
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        words = workers.command("tooltare.gateway.sandbox.worker", msgspec.json.encode(settings).decode(), str(folder))
        return cls(await workers.start(words, environment, keep_stderr=True))

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None and not self._output.at_eof()

    def send(self, message: messages.WorkerInput) -> None:
        """A worker that has died is found out by `receive`."""
        if not self._input.is_closing():
            self._input.write(workers.frame(message))

    async def receive(self) -> messages.WorkerOutput:
        async with self._reading:
            report: messages.WorkerOutput = await workers.receive(self._process, messages.WorkerOutput)
            return report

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
