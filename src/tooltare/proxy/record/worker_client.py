"""The proxy's end of the pipe to the worker. Whatever happens to the worker, `keep` returns at once."""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec

from tooltare.processes import workers
from tooltare.proxy.record.exchange import FRAME, CapturedExchange, Origin, WorkerNote

# Several hundred long requests. A worker that far behind will not catch up.
MAX_BACKLOG_BYTES = 256 * 2**20
WORKER = workers.command("tooltare.proxy.record.worker")


class WorkerClient:
    def __init__(self, origin: Origin, tell: Callable[[WorkerNote], None]) -> None:
        self._origin, self._tell = origin, tell
        self._waiting: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._backlog = 0

    def keep(self, exchange: CapturedExchange) -> None:
        if self._backlog > MAX_BACKLOG_BYTES:
            self._tell(WorkerNote(False, "A request was not recorded: itemising has fallen too far behind."))
            return
        frame = _frame(exchange)
        self._backlog += len(frame)
        self._waiting.put_nowait(frame)

    def finish(self) -> None:
        self._waiting.put_nowait(None)

    async def work(self) -> None:
        """Hand over each exchange in turn, until `finish`. A worker that dies costs one turn, and is replaced."""
        worker = await self._start()
        try:
            while frame := await self._waiting.get():
                self._backlog -= len(frame)
                if worker.returncode is not None:
                    worker = await self._start()
                await self._hand_over(worker, frame)
        finally:
            with suppress(ProcessLookupError):
                worker.kill()  # it has answered all that it was given, and may still be loading if that was nothing
            await worker.wait()

    async def _start(self) -> asyncio.subprocess.Process:
        # In a group of its own, so that Ctrl-C in the client's terminal does not reach it.
        flags = 0
        if sys.platform == "win32":
            flags = workers.NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.BELOW_NORMAL_PRIORITY_CLASS
        pipe = subprocess.PIPE
        worker = await asyncio.create_subprocess_exec(
            *WORKER, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True, creationflags=flags
        )
        assert worker.stdin
        worker.stdin.write(_frame(self._origin))
        return worker

    async def _hand_over(self, worker: asyncio.subprocess.Process, frame: bytes) -> None:
        assert worker.stdin and worker.stdout
        worker.stdin.write(frame)
        if not (answer := await worker.stdout.readline()):
            self._tell(
                WorkerNote(False, f"A request was not recorded: the itemiser exited with {await worker.wait()}.")
            )
        elif note := msgspec.json.decode(answer, type=WorkerNote | None):
            self._tell(note)


def _frame(value: CapturedExchange | Origin) -> bytes:
    data = msgspec.msgpack.encode(value)
    return FRAME.pack(len(data)) + data


@asynccontextmanager
async def start_worker(origin: Origin, tell: Callable[[WorkerNote], None]) -> AsyncIterator[WorkerClient]:
    """When the block ends, all that the clerk was given has been stored."""
    clerk = WorkerClient(origin, tell)
    working = asyncio.create_task(clerk.work())
    try:
        yield clerk
    finally:
        clerk.finish()
        await working
