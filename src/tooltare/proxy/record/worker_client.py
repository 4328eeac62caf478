"""The proxy's end of the pipe to the worker. Whatever happens to the worker, `keep` returns at once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from tooltare.errors import WorkerLostError
from tooltare.processes import workers
from tooltare.proxy.record.exchange import CapturedExchange, Origin, WorkerNote

# Several hundred long requests. A worker that far behind will not catch up.
MAX_BACKLOG_BYTES = 256 * 2**20
WORKER = workers.command("tooltare.proxy.record.worker")


class WorkerClient:
    def __init__(self, origin: Origin, tell: Callable[[WorkerNote], None]) -> None:
        self._origin, self._tell = origin, tell
        self._waiting: asyncio.Queue[bytearray | None] = asyncio.Queue()
        self._backlog = 0

    def keep(self, exchange: CapturedExchange) -> None:
        if self._backlog > MAX_BACKLOG_BYTES:
            self._tell(WorkerNote(False, "A request was not recorded: itemising has fallen too far behind."))
            return
        frame = workers.frame(exchange)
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
        worker = await workers.start(WORKER, background=True)
        assert worker.stdin
        worker.stdin.write(workers.frame(self._origin))
        return worker

    async def _hand_over(self, worker: asyncio.subprocess.Process, frame: bytearray) -> None:
        assert worker.stdin
        worker.stdin.write(frame)
        try:
            if note := await workers.receive(worker, WorkerNote | None):
                self._tell(note)
        except WorkerLostError as error:
            self._tell(WorkerNote(False, f"A request was not recorded: the itemiser exited with {error.status}."))


@asynccontextmanager
async def start_worker(origin: Origin, tell: Callable[[WorkerNote], None]) -> AsyncIterator[WorkerClient]:
    """When the block ends, all that the worker was given has been stored."""
    client = WorkerClient(origin, tell)
    working = asyncio.create_task(client.work())
    try:
        yield client
    finally:
        client.finish()
        await working
