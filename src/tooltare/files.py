"""Reading users' files and writing our own."""

import json
import os
import stat
from pathlib import Path
from typing import BinaryIO

from tooltare.errors import TooltareError

# Years of use grow `~/.claude.json`, the largest config there is, to tens of megabytes.
MAX_FILE_BYTES = 128 * 2**20


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            return read_stream(file, path, limit, os.fstat(file.fileno()).st_size)
    except OSError as error:
        raise TooltareError(f"Can't read {path}: {error.strerror}.") from error


def read_stream(stream: BinaryIO, origin: object, limit: int, size: int = 0) -> bytes:
    """`size` is what it is known to hold. A read reserves all the memory it asks for, so none asks for the limit."""
    chunks: list[bytes] = []
    length = 0
    while max(size, length) <= limit:
        if not (chunk := stream.read(max(size - length, 2**20))):
            return b"".join(chunks)
        chunks.append(chunk)
        length += len(chunk)
    raise TooltareError(f"{origin} is over the limit of {limit // 2**20} MB. Check that it is the right file.")


def decode(data: bytes, origin: object) -> str:
    """The text of a file saved in any Unicode encoding, without its byte-order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TooltareError(f"{origin}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def private_dir(path: Path) -> Path:
    """Create a folder, and any missing parents, for the owner alone."""
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_atomic(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Leave the old content or the new, whenever the process dies.

    A symlink is written through and an existing file keeps its mode; a new file is owner-only.
    `durable=False` skips the wait for the disk, for files that can be lost in a power cut.
    """
    target = path.resolve()
    scratch = private_dir(target.parent) / f".{target.name}.{os.urandom(6).hex()}.tmp"
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(stat.S_IMODE(target.stat().st_mode))
        scratch.replace(target)
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise
