"""The worker process: it runs one script after another, each in a fresh interpreter.

The next interpreter is started before its script is known. The process ends as soon as its input does, whatever the
script is doing, and also when a script passes the limit on time or output, since a running one can't be interrupted.
"""

import binascii
import contextlib
import gc
import marshal
import os
import queue
import sys
import threading
import time
from functools import cache
from importlib import resources
from typing import BinaryIO, NoReturn

import msgspec

from tooltare.config.settings import ScriptSettings
from tooltare.protocol.result import ToolResult
from tooltare.sandbox.data import data_of
from tooltare.sandbox.engine import Engine, EngineError
from tooltare.sandbox.messages import LENGTH, Answer, Ending, Job, Report, framed

MARSHAL_VERSION = 4  # one that the interpreter inside reads, whichever Python runs out here
PIECE_BYTES = 3 * 2**20  # the engine makes several copies of whatever crosses at once
CLOCK_TICK_SECONDS = 0.05

type Piece = tuple[str, bool]  # base64, and whether it ends a value


class Worker:
    def __init__(self, settings: ScriptSettings, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._settings = settings
        self._incoming = incoming
        self._outgoing = outgoing
        self._lock = threading.RLock()
        self._pieces: queue.SimpleQueue[Piece] = queue.SimpleQueue()
        self._running = threading.Event()
        self._waiting_for_tools = False
        self._seconds = 0.0
        self._printed: tuple[list[str], list[str]] = ([], [])
        self._printed_chars = 0

    def serve(self, engine: Engine) -> NoReturn:
        while True:
            try:
                engine.run(self._exchange, lambda data: self._print(0, data), lambda data: self._print(1, data))
            except EngineError as error:
                self._running.wait()
                self._stop(Ending("engine", str(error)))
            with self._lock:
                self._running.clear()
                self._pieces = queue.SimpleQueue()
                self._report(ending=Ending("done"))

    def listen(self) -> NoReturn:
        decode = msgspec.msgpack.Decoder(Job | Answer).decode
        try:
            while header := self._incoming.read(LENGTH.size):
                self._receive(decode(self._incoming.read(*LENGTH.unpack(header))))
        finally:
            os._exit(0)

    def keep_time(self) -> NoReturn:
        """Counting ticks, and not reading a clock, leaves out the time for which the machine slept."""
        while True:
            self._running.wait()
            time.sleep(CLOCK_TICK_SECONDS)
            with self._lock:
                if self._running.is_set() and not self._waiting_for_tools:
                    self._seconds += CLOCK_TICK_SECONDS
                    if self._seconds > self._settings.timeout + CLOCK_TICK_SECONDS:
                        self._stop(Ending("time"))

    def _receive(self, message: Job | Answer) -> None:
        with self._lock:
            if isinstance(message, Job):
                self._seconds, self._printed_chars = 0, 0
                self._running.set()
            elif not self._running.is_set():
                return
            # An answer that comes as its script ends must go to that script's queue, never to the next one's.
            pieces = self._pieces
        data = memoryview(_marshalled(message))
        for start in range(0, len(data), PIECE_BYTES):
            piece = binascii.b2a_base64(data[start : start + PIECE_BYTES], newline=False).decode()
            pieces.put((piece, start + PIECE_BYTES >= len(data)))

    def _exchange(self, events: str, timeout: float | None, for_tools: bool) -> list[Piece]:
        if events != "[]":
            self._report(events)
        pieces: list[Piece] = []
        self._waiting_for_tools = for_tools
        with contextlib.suppress(queue.Empty):
            pieces.append(self._pieces.get(timeout=timeout))
            room = PIECE_BYTES
            while (room := room - len(pieces[-1][0])) > 0:
                pieces.append(self._pieces.get_nowait())
        self._waiting_for_tools = False
        return pieces

    def _print(self, stream: int, data: bytes) -> None:
        text = data.decode(errors="replace")
        with self._lock:
            self._printed[stream].append(text)
            self._printed_chars += len(text)
            if self._printed_chars > self._settings.max_output_chars:
                self._stop(Ending("output"))

    def _report(self, events: str = "[]", ending: Ending | None = None) -> None:
        with self._lock:
            (stdout, stderr), self._printed = self._printed, ([], [])
            self._outgoing.write(framed(Report(events, "".join(stdout), "".join(stderr), ending)))
            self._outgoing.flush()

    def _stop(self, ending: Ending) -> NoReturn:
        with self._lock:
            try:
                self._report(ending=ending)
            finally:
                os._exit(0)


def _marshalled(message: Job | Answer) -> bytes:
    if isinstance(message, Job):
        zones = _zones() if "zoneinfo" in message.code else {}
        return marshal.dumps(msgspec.structs.asdict(message) | {"zones": zones}, MARSHAL_VERSION)
    result = ToolResult({key: msgspec.Raw(value) for key, value in message.fields.items()})
    gc.disable()
    try:
        value = result.text if result.is_error and result.text else data_of(result)
        return marshal.dumps((message.number, result.is_error, value), MARSHAL_VERSION)
    except (ValueError, RecursionError):
        return marshal.dumps((message.number, True, "The tool ran, but its result is nested too deeply to be read."))
    finally:
        gc.enable()


@cache
def _zones() -> dict[str, bytes]:
    package = resources.files("tzdata")
    names = (package / "zones").read_text("utf-8").split()
    return {name: package.joinpath("zoneinfo", *name.split("/")).read_bytes() for name in names}


def main() -> NoReturn:
    settings = msgspec.json.decode(sys.argv[1], type=ScriptSettings)
    # A script's raw writes reach this process's own descriptors, so the channel moves off them.
    nowhere = os.open(os.devnull, os.O_RDWR)
    worker = Worker(settings, os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    engine = Engine(settings.memory_mb)
    os.dup2(nowhere, 2)  # until here, the gateway reads it to learn why a start failed
    for duty in (worker.listen, worker.keep_time):
        threading.Thread(target=duty, daemon=True).start()
    worker.serve(engine)


if __name__ == "__main__":
    main()
