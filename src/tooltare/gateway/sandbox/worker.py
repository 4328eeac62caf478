"""The worker process: it runs one script after another, each in a fresh interpreter.

It ends as soon as its input does, whatever the script is doing. It also ends when a script passes the limit on time
or output, since a running interpreter can't be interrupted.
"""

import binascii
import contextlib
import gc
import marshal
import os
import queue
import sys
import threading
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any, BinaryIO, Literal, NoReturn

import msgspec

from tooltare.errors import EngineError
from tooltare.gateway.protocol.result import NEGATIVE_ZERO, ToolResult
from tooltare.gateway.results.parts import Parts
from tooltare.gateway.sandbox.engine import Engine
from tooltare.gateway.sandbox.messages import RunScript, ScriptEnd, Verdict, WorkerInput, WorkerOutput
from tooltare.processes import workers
from tooltare.settings import ScriptSettings

MARSHAL_VERSION = 4  # one that the interpreter inside reads, whichever Python runs out here
PIECE_BYTES = 3 * 2**20  # the engine makes several copies of whatever crosses at once
CLOCK_TICK_SECONDS = 0.05
SHUTDOWN_SECONDS = 1  # an interpreter takes a few milliseconds to shut down

type Piece = tuple[str, bool]  # base64, and whether it ends a value


class Interpreter:
    """Runs one script in a thread of its own. The interpreter is started before the script arrives."""

    def __init__(
        self, engine: Engine, settings: ScriptSettings, outgoing: BinaryIO, replaces: threading.Thread | None = None
    ) -> None:
        """`replaces` is the thread of a finished interpreter, whose memory this one waits for and reuses.

        The engine never gives memory back: it keeps enough for the most interpreters that it has had at one time.
        """
        self._settings = settings
        self._outgoing = outgoing
        self._lock = threading.Condition()
        self._pieces: queue.SimpleQueue[Piece] = queue.SimpleQueue()
        self._begun = threading.Event()
        self._ended = threading.Event()
        self._waiting_for_tools = False
        self._printed: tuple[list[str], list[str]] = ([], [])
        self._printed_chars = 0
        self.thread = threading.Thread(target=self._run, args=[engine, replaces], daemon=True)
        self.thread.start()

    def begin(self, job: RunScript) -> None:
        self.give(job)
        self._begun.set()
        threading.Thread(target=self._keep_time, daemon=True).start()

    def give(self, message: WorkerInput) -> None:
        data = memoryview(_marshalled(message))
        for start in range(0, len(data), PIECE_BYTES):
            piece = binascii.b2a_base64(data[start : start + PIECE_BYTES], newline=False).decode()
            self._pieces.put((piece, start + PIECE_BYTES >= len(data)))

    def _run(self, engine: Engine, replaces: threading.Thread | None) -> None:
        if replaces:
            replaces.join(SHUTDOWN_SECONDS)
        try:
            engine.run(self._exchange, self._finish, partial(self._print, 0), partial(self._print, 1))
        except EngineError as error:
            self._begun.wait()
            self._stop(ScriptEnd("engine", str(error)))

    def _finish(self, events: str, printed_chars: int) -> None:
        """Report the end without waiting for the interpreter to shut down."""
        with self._lock:
            self._await_printed(printed_chars)
            self._report(events, ScriptEnd("done"))
            self._ended.set()

    def _await_printed(self, chars: int) -> None:
        """The engine hands over printed text from another thread, so the script's next event may overtake it."""
        with self._lock:
            self._lock.wait_for(lambda: self._printed_chars >= chars)

    def _keep_time(self) -> None:
        """Stop the script at its time limit. Counting ticks leaves out any time for which the machine was asleep."""
        seconds = -CLOCK_TICK_SECONDS
        while not self._ended.wait(CLOCK_TICK_SECONDS):
            seconds += 0 if self._waiting_for_tools else CLOCK_TICK_SECONDS
            if seconds > self._settings.timeout:
                self._stop(ScriptEnd("time"))

    def _exchange(self, events: str, printed_chars: int, timeout: float | None, for_tools: bool) -> list[Piece]:
        if events != "[]":
            self._await_printed(printed_chars)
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
            self._lock.notify()
            if self._printed_chars > self._settings.max_output_chars:
                self._stop(ScriptEnd("output"))

    def _report(self, events: str = "[]", ending: ScriptEnd | None = None) -> None:
        with self._lock:
            (stdout, stderr), self._printed = self._printed, ([], [])
            if not self._ended.is_set():
                workers.send(self._outgoing, WorkerOutput(events, "".join(stdout), "".join(stderr), ending))

    def _stop(self, ending: ScriptEnd) -> None:
        with self._lock:
            if not self._ended.is_set():
                try:
                    self._report(ending=ending)
                finally:
                    os._exit(0)


def _serve(engine: Engine, settings: ScriptSettings, incoming: BinaryIO, outgoing: BinaryIO) -> None:
    current = spare = Interpreter(engine, settings, outgoing)
    for message in workers.read_frames(incoming, WorkerInput):
        if isinstance(message, RunScript):
            finished = None if current is spare else current.thread
            current = spare
            current.begin(message)
            spare = Interpreter(engine, settings, outgoing, replaces=finished)
        else:
            current.give(message)


def _marshalled(message: WorkerInput) -> bytes:
    if isinstance(message, Verdict):
        return marshal.dumps(message.may_run, MARSHAL_VERSION)
    if isinstance(message, RunScript):
        zones = _zones() if "zoneinfo" in message.code else {}
        return marshal.dumps(msgspec.structs.asdict(message) | {"zones": zones}, MARSHAL_VERSION)
    result = ToolResult({key: msgspec.Raw(value) for key, value in message.fields.items()})
    gc.disable()
    try:
        value, form = _for_script(result, as_text=message.as_text)
        return marshal.dumps((message.number, "error" if result.is_error else form, value), MARSHAL_VERSION)
    except (ValueError, RecursionError):
        return marshal.dumps((message.number, "error", "The tool ran, but its result is nested too deeply to be read."))
    finally:
        gc.enable()


def _for_script(result: ToolResult, *, as_text: bool) -> tuple[Any, Literal["text", "value", "json"]]:
    """The data as a value, or as JSON for the guest to parse if a value would lose the digits of some number."""
    parts = Parts(result)
    if as_text or result.is_error:
        return parts.exact_text, "value"
    with contextlib.suppress(ValueError, RecursionError):
        if unchecked := parts.unchecked_json:
            return _plain_value(unchecked), "value"
    reading = parts.reading()
    if reading.is_json and not parts.unchecked_json:
        with contextlib.suppress(ValueError):
            return _plain_value(reading.text.encode()), "value"
    return reading.text, "json" if reading.is_json else "text"


def _plain_value(data: bytes) -> Any:
    """Raises ValueError for what only the guest's slower parser reads exactly, such as `3.10`, NaN or a cut emoji."""
    if NEGATIVE_ZERO.search(data):
        raise ValueError("-0")
    return _decode_plain(data)


def _plain_float(text: str) -> float:
    """msgspec writes a float several times faster than `repr`, and writes the same wherever `repr` has no exponent."""
    number = float(text)
    if (_encode(number).decode() if 1e-4 <= abs(number) < 1e15 else repr(number)) != text:
        raise ValueError(text)
    return number


_encode = msgspec.json.Encoder().encode
_decode_plain = msgspec.json.Decoder(float_hook=_plain_float).decode


@cache
def _zones() -> dict[str, bytes]:
    package = resources.files("tzdata")
    names = (package / "zones").read_text("utf-8").split()
    return {name: package.joinpath("zoneinfo", *name.split("/")).read_bytes() for name in names}


def main() -> NoReturn:
    settings = msgspec.json.decode(sys.argv[1], type=ScriptSettings)
    incoming, outgoing = workers.take_pipes()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a script can crash the engine, with its data in memory
    engine = Engine(settings.memory_mb, Path(sys.argv[2]))
    os.dup2(os.open(os.devnull, os.O_RDWR), 2)  # until here, the gateway reads it to learn why a start failed
    try:
        _serve(engine, settings, incoming, outgoing)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
