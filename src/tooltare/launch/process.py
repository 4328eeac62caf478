"""Running a launch: on the user's terminal, or headless for a dry run."""

import asyncio
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from tooltare.clients.launch.builder import Launch
from tooltare.errors import TooltareError, UpstreamError
from tooltare.gateway.upstream.process import batch_line
from tooltare.paths import find_program
from tooltare.processes.tree import ProcessTree

# After its answer a client runs its stop hooks and closes its servers. One that lingers has nothing more to show.
FINISH_SECONDS = 10
TAIL_BYTES = 4096
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ENDING = ("SIGTERM", "SIGHUP")
_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")


@dataclass(frozen=True)
class ExitInfo:
    code: int | None  # None when it had to be stopped
    output: str  # the last of what it printed

    @property
    def last_words(self) -> str:
        """The end of the output on one line, for a message."""
        return " ".join(_COLOUR.sub("", self.output).split())[-400:]


async def attached(launch: Launch) -> int:
    """Run the client on this terminal, pass signals on to it, and return its exit code as a shell would give it."""
    early: list[int] = []
    with _handling(_ENDING + _KEYBOARD, early.append):
        process = await _start(launch)
        with _handling(_ENDING + _KEYBOARD, lambda number: _pass_on(number, process)):
            for number in early:
                _pass_on(number, process)
            code = await process.wait()
    return code if code >= 0 else 128 - code


async def run_headless(
    launch: Launch, answered: asyncio.Event, timeout: float, linger: float = FINISH_SECONDS
) -> ExitInfo:
    """Run the client with no terminal until it ends, lingers after its answer, or runs out of time.

    What it started is ended with it. Its streams are files, since a pipe stays open while any grandchild lives.
    """
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output, stopping_on_signals():
        given.write(launch.stdin.encode())
        given.seek(0)
        tree, asked = ProcessTree(), asyncio.create_task(answered.wait())
        try:
            launch = replace(launch, variables=launch.variables | tree.environment)
            process = await _start(launch, stdin=given, stdout=output, stderr=output, **tree.options)
            tree.adopt(process.pid)
            ended = asyncio.create_task(process.wait())
            await asyncio.wait([ended, asked], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if answered.is_set():
                await asyncio.wait([ended], timeout=linger)
            code = process.returncode
        finally:
            asked.cancel()
            await asyncio.to_thread(tree.end)
        await ended
        output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
        return ExitInfo(code, output.read().decode(errors="replace"))


def program_path(name: str) -> str:
    if found := find_program(name):
        return found
    raise TooltareError(f"Can't find the program {name!r}. Install it, put it on PATH, or give its full path.")


async def _start(launch: Launch, **streams: Any) -> asyncio.subprocess.Process:
    name = launch.command[0]
    words = (program_path(name), *launch.command[1:])
    options = {"env": os.environ | launch.variables, "cwd": launch.folder, **streams}
    try:
        if words[0].lower().endswith((".cmd", ".bat")):  # as npm installs a client on Windows
            return await asyncio.create_subprocess_shell(batch_line(words), **options)
        return await asyncio.create_subprocess_exec(*words, **options)
    except UpstreamError as error:
        raise TooltareError(f"{name} is a batch file, so no word after it can hold a line break.") from error
    except OSError as error:
        raise TooltareError(f"Can't start {name}: {error.strerror}.") from error


def _pass_on(number: int, process: asyncio.subprocess.Process) -> None:
    """The terminal sends Ctrl-C to the client too, and clients quit at a second one."""
    if not (signal.Signals(number).name in _KEYBOARD and _in_foreground()):
        with suppress(ProcessLookupError):
            process.send_signal(number)


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def stopping_on_signals() -> AbstractContextManager[None]:
    """In this block, a request to end the process acts like Ctrl-C, so that what it started is cleaned up."""
    return _handling(_ENDING, _interrupt)


def _interrupt(_: int) -> None:
    raise KeyboardInterrupt


@contextmanager
def _handling(names: tuple[str, ...], handler: Callable[[int], None]) -> Iterator[None]:
    """A signal that is ignored, as under `nohup`, stays ignored, so that the client inherits that."""
    on_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if on_main and hasattr(signal, name)]
    before = {number: old for number in numbers if (old := signal.getsignal(number)) != signal.SIG_IGN}
    for number in before:
        signal.signal(number, lambda received, _: handler(received))
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
