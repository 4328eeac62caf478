"""The proxy's end of the pipe to the worker. Whatever happens to the worker, `keep` returns at once."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from tooltare.errors import WorkerLostError
from tooltare.processes import workers
from tooltare.proxy.record.exchange import CapturedExchange, Origin, WorkerNote
from tooltare.proxy.record.tracing import export_turn
from tooltare.store.turns import RecordedTurn
from tooltare.telemetry import Telemetry, start_telemetry

# Several hundred long requests. A worker that far behind will not catch up.
MAX_BACKLOG_BYTES = 256 * 2**20
WORKER = workers.command("tooltare.proxy.record.worker")

type _Export = Callable[[RecordedTurn], None]


class WorkerClient:
    def __init__(self, origin: Origin, tell: Callable[[WorkerNote], None], telemetry: Telemetry | None) -> None:
        self._origin, self._tell, self._telemetry = origin, tell, telemetry
        self._waiting: asyncio.Queue[tuple[bytearray, _Export | None] | None] = asyncio.Queue()
        self._backlog = 0

    def keep(self, exchange: CapturedExchange) -> None:
        if self._backlog > MAX_BACKLOG_BYTES:
            self._tell(WorkerNote(False, "A request was not recorded: itemising has fallen too far behind."))
            return
        frame = workers.frame(exchange)
        self._backlog += len(frame)
        facts = (self._origin.upstream, exchange.path, exchange.traceparent, time.time())
        self._waiting.put_nowait((frame, partial(export_turn, self._telemetry, *facts) if self._telemetry else None))

    def finish(self) -> None:
        self._waiting.put_nowait(None)

    async def work(self) -> None:
        """Hand over each exchange in turn, until `finish`. A worker that dies costs one turn, and is replaced."""
        worker = await self._start()
        try:
            while waiting := await self._waiting.get():
                frame, export = waiting
                self._backlog -= len(frame)
                if worker.returncode is not None:
                    worker = await self._start()
                await self._hand_over(worker, frame, export)
        finally:
            with suppress(ProcessLookupError):
                worker.kill()  # it has answered all that it was given, and may still be loading if that was nothing
            await worker.wait()

    async def _start(self) -> asyncio.subprocess.Process:
        worker = await workers.start(WORKER, background=True)
        assert worker.stdin
        worker.stdin.write(workers.frame(self._origin))
        return worker

    async def _hand_over(self, worker: asyncio.subprocess.Process, frame: bytearray, export: _Export | None) -> None:
        assert worker.stdin
        worker.stdin.write(frame)
        try:
            if note := await workers.receive(worker, WorkerNote | None):
                self._tell(note)
                if export and note.turn:
                    export(note.turn)
        except WorkerLostError as error:
            self._tell(WorkerNote(False, f"A request was not recorded: the itemiser exited with {error.status}."))


@asynccontextmanager
async def start_worker(origin: Origin, tell: Callable[[WorkerNote], None]) -> AsyncIterator[WorkerClient]:
    """When the block ends, all that the worker was given has been stored."""
    telemetry = start_telemetry()
    client = WorkerClient(origin, tell, telemetry)
    working = asyncio.create_task(client.work())
    try:
        yield client
    finally:
        client.finish()
        await working
        if telemetry:
            await asyncio.to_thread(telemetry.close)
