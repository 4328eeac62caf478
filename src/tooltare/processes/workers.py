"""Starting our own worker processes, and the frames that they exchange with their parent.

A frame is a length and then one MessagePack value. A worker reads frames on stdin and writes them on stdout. It ends
when its input does, and so never outlives its parent.
"""

import asyncio
import os
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from io import BufferedReader, BufferedWriter
from typing import IO, Any

import msgspec

from tooltare.errors import WorkerLostError

# A background worker yields to the client, the gateway or proxy, and a model that may share the machine.
BACKGROUND_NICENESS = 10
_LENGTH = struct.Struct("!Q")


def command(module: str, *arguments: str) -> list[str]:
    """-P keeps the working folder, which may be anyone's repository, off the import path."""
    return [sys.executable, "-P", "-m", module, *arguments]


async def start(
    words: Sequence[str], env: Mapping[str, str] | None = None, *, background: bool = False, keep_stderr: bool = False
) -> asyncio.subprocess.Process:
    stderr = subprocess.PIPE if keep_stderr else subprocess.DEVNULL
    worker = await asyncio.create_subprocess_exec(*words, env=env, stderr=stderr, **_options(background))
    _set_priority(worker.pid, background)
    return worker


def start_blocking(words: Sequence[str], env: Mapping[str, str], *, background: bool) -> subprocess.Popen[bytes]:
    """`start`, for a parent with no event loop."""
    worker = subprocess.Popen(words, env=env, stderr=subprocess.DEVNULL, **_options(background))
    _set_priority(worker.pid, background)
    return worker


def _options(background: bool) -> dict[str, Any]:
    """A worker has a process group of its own, so that Ctrl-C in the user's terminal does not reach it."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        flags |= subprocess.BELOW_NORMAL_PRIORITY_CLASS if background else 0
    return {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True, "creationflags": flags}


def _set_priority(pid: int, background: bool) -> None:
    if sys.platform != "win32" and background:
        with suppress(OSError):  # it may be lower already
            os.setpriority(os.PRIO_PROCESS, pid, BACKGROUND_NICENESS)


def take_pipes(print_to: int | None = None) -> tuple[BufferedReader, BufferedWriter]:
    """In a child: move the parent's pipes off stdin and stdout, and return them.

    Whatever a library or a script prints then goes to the descriptor `print_to`, or nowhere, and can't be taken for
    a message. Also, on Windows a native library hangs as it loads while a thread is reading stdin.
    """
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere if print_to is None else print_to, 1)
    return pipes


def frame(value: object) -> bytearray:
    data = bytearray()
    msgspec.msgpack.Encoder().encode_into(value, data, _LENGTH.size)
    _LENGTH.pack_into(data, 0, len(data) - _LENGTH.size)
    return data


def send(pipe: IO[bytes], value: object) -> None:
    pipe.write(frame(value))
    pipe.flush()


def read_frames(pipe: IO[bytes], kind: Any) -> Iterator[Any]:
    """Each value that arrives, as the type `kind`, until the pipe closes."""
    decode = msgspec.msgpack.Decoder(kind).decode
    while header := pipe.read(_LENGTH.size):
        yield decode(pipe.read(*_LENGTH.unpack(header)))


async def receive(worker: asyncio.subprocess.Process, kind: Any) -> Any:
    """The worker's next value, as the type `kind`. Raises WorkerLostError."""
    assert worker.stdout
    try:
        header = await worker.stdout.readexactly(_LENGTH.size)
        return msgspec.msgpack.decode(await worker.stdout.readexactly(*_LENGTH.unpack(header)), type=kind)
    except asyncio.IncompleteReadError as error:
        stderr = await worker.stderr.read() if worker.stderr else b""
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkerLostError(last_line, await worker.wait()) from error
