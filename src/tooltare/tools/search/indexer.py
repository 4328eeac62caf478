"""The worker process that downloads the model and embeds tools, and the class that runs it."""

import os
import random
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import batched, takewhile
from typing import BinaryIO

import msgspec

from tooltare.errors import TooltareError
from tooltare.processes import workers
from tooltare.tasks import yield_gil
from tooltare.tools.search.model import REPOSITORY, VectorCache, fetch_model, find_model
from tooltare.tools.tool import Tool

RETRY_SECONDS = 600  # after a failure, such as being offline
TOOLS_PER_WRITE = 128  # no more than a second's work is lost when the gateway stops
MAX_WAITING = 8  # catalogues; each change of tools makes a new one, and the old ones no longer matter
# Xet would keep its own logs and cache outside our folders, and gains nothing on so small a file.
_WORKER_ENV = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "OPENBLAS_NUM_THREADS": "1"}


class IndexerNote(msgspec.Struct, frozen=True):
    text: str
    failed: bool = False


class Indexer:
    """Runs one worker process per catalog to index, so that embedding never slows the gateway's own process."""

    def __init__(self, folder: str | None, stop: threading.Event) -> None:
        self.failure = ""  # of the last run
        self.runs = 0
        self._folder = folder
        self._stop = stop
        self._lock = threading.Lock()
        self._waiting: deque[Sequence[Tool]] = deque(maxlen=MAX_WAITING)
        self._workers: set[subprocess.Popen[bytes]] = set()
        self._busy = False
        self._retry_at = 0.0

    def start(self, tools: Sequence[Tool]) -> None:
        """Index in the background."""
        with self._lock:
            if time.monotonic() < self._retry_at or any(tools is waiting for waiting in self._waiting):
                return
            self._waiting.append(tools)
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work_off, name="search indexer", daemon=True).start()

    def run(self, tools: Sequence[Tool], progress: Callable[[str], None] | None) -> None:
        """Index now: at low priority if nobody is watching. What goes wrong is left in `failure`."""
        try:
            model = find_model(self._folder)
            lacking = VectorCache(model).missing(yield_gil(tools, self._stop, 32)) if model else tools
            if lacking or not model:
                self._run_worker(lacking, progress)
            self.failure = ""
        except (TooltareError, OSError) as error:
            self.failure = str(error)
            self._retry_at = time.monotonic() + RETRY_SECONDS
        self.runs += 1

    def stop(self) -> None:
        with self._lock:
            self._stop.set()
            for worker in self._workers:
                worker.kill()
                worker.wait()

    def _work_off(self) -> None:
        while True:
            with self._lock:
                if not self._waiting or self._stop.is_set() or time.monotonic() < self._retry_at:
                    self._waiting.clear()
                    self._busy = False
                    return
                tools = self._waiting.pop()
            self.run(tools, None)

    def _run_worker(self, tools: Sequence[Tool], progress: Callable[[str], None] | None) -> None:
        with self._lock:
            if self._stop.is_set():
                return
            words = workers.command("tooltare.tools.search.indexer", *([] if self._folder is None else [self._folder]))
            worker = workers.start_blocking(words, os.environ | _WORKER_ENV, background=progress is None)
            self._workers.add(worker)
        assert worker.stdin and worker.stdout
        try:
            with suppress(OSError):  # a worker that has died is reported below
                worker.stdin.writelines(_frame(tool) for tool in yield_gil(tools, self._stop, 32))
                workers.send(worker.stdin, b"")
            for note in workers.read_frames(worker.stdout, IndexerNote):
                if note.failed:
                    raise TooltareError(note.text)
                if progress:
                    progress(note.text)
            if code := worker.wait():
                raise TooltareError(f"the indexing process ended with code {code}")
        finally:
            with self._lock:
                self._workers.discard(worker)
            with suppress(OSError), worker:
                worker.kill()


def _frame(tool: Tool) -> bytearray:
    """The tool as JSON inside its frame, since a schema may hold a number that is too large for MessagePack."""
    return workers.frame(msgspec.json.encode([tool.server, tool.name, tool.id, tool.risk, tool.definition]))


def main(folder: str | None = None) -> None:
    """The worker process. It reads one frame per tool and then an empty one, and writes `IndexerNote` frames."""
    incoming, outgoing = workers.take_pipes()
    tools = [Tool(*msgspec.json.decode(data)) for data in takewhile(bool, workers.read_frames(incoming, bytes))]
    threading.Thread(target=_exit_when_closed, args=[incoming.fileno()], daemon=True).start()
    try:
        _index(tools, folder, outgoing)
    except (TooltareError, OSError) as error:
        workers.send(outgoing, IndexerNote(str(error), failed=True))


def _index(tools: list[Tool], folder: str | None, outgoing: BinaryIO) -> None:
    from tooltare.tools.search.dense import embedded
    from tooltare.tools.search.encoder import Encoder

    model = find_model(folder)
    if model is None:
        workers.send(outgoing, IndexerNote(f"Fetching {REPOSITORY} (23 MB)"))
        model = fetch_model()
    cache, encoder = VectorCache(model), Encoder(model)
    random.shuffle(tools)  # so gateways that start together share the work, with no lock
    done = 0
    for some in batched(tools, TOOLS_PER_WRITE):
        cache.write({cache.key(tool): embedded(tool, encoder.embed) for tool in cache.missing(some)})
        done += len(some)
        workers.send(outgoing, IndexerNote(f"Indexed {done:,} of {len(tools):,} tools"))


def _exit_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
