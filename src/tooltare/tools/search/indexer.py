"""Runs the worker that fetches the model and embeds tools, so that neither weighs on the gateway's own process."""

import os
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from tooltare.errors import TooltareError
from tooltare.processes import workers
from tooltare.tools.search.dense import VectorCache
from tooltare.tools.search.model import find_model
from tooltare.tools.search.pace import Pace
from tooltare.tools.tool import Tool

RETRY_SECONDS = 600  # after a failure, such as being offline
MAX_WAITING = 8  # catalogues; each change of tools makes a new one, and the old ones no longer matter
# Xet would keep its own logs and cache outside our folders, and gains nothing on so small a file.
_WORKER_ENV = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "OPENBLAS_NUM_THREADS": "1"}


class IndexerNote(msgspec.Struct, frozen=True):
    text: str
    failed: bool = False


class Indexer:
    def __init__(self, folder: str | None, pace: Pace) -> None:
        self.failure = ""  # of the last run
        self.runs = 0
        self._folder = folder
        self._pace = pace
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
            lacking = VectorCache(model).missing(self._pace.over(tools, 32)) if model else tools
            if lacking or not model:
                self._run_worker(lacking, progress)
            self.failure = ""
        except (TooltareError, OSError) as error:
            self.failure = str(error)
            self._retry_at = time.monotonic() + RETRY_SECONDS
        self.runs += 1

    def stop(self) -> None:
        with self._lock:
            self._pace.stopped = True
            for worker in self._workers:
                worker.kill()
                worker.wait()

    def _work_off(self) -> None:
        while True:
            with self._lock:
                if not self._waiting or self._pace.stopped or time.monotonic() < self._retry_at:
                    self._waiting.clear()
                    self._busy = False
                    return
                tools = self._waiting.pop()
            self.run(tools, None)

    def _run_worker(self, tools: Sequence[Tool], progress: Callable[[str], None] | None) -> None:
        with self._lock:
            if self._pace.stopped:
                return
            words = workers.command("tooltare.tools.search.worker", *([] if self._folder is None else [self._folder]))
            worker = workers.start_blocking(words, os.environ | _WORKER_ENV, background=progress is None)
            self._workers.add(worker)
        assert worker.stdin and worker.stdout
        try:
            with suppress(OSError):  # a worker that has died is reported below
                worker.stdin.writelines(_frame(tool) for tool in self._pace.over(tools, 32))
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
