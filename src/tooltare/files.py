"""Reading users' files and writing our own."""

import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from tooltare import paths
from tooltare.errors import TooltareError

# Years of use grow `~/.claude.json`, the largest config there is, to tens of megabytes.
MAX_FILE_BYTES = 128 * 2**20


_snapshot: ContextVar[dict[Path, bytes] | None] = ContextVar("snapshot", default=None)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    snapshot = _snapshot.get()
    if snapshot is not None and path.absolute() in snapshot:
        return snapshot[path.absolute()]
    try:
        with path.open("rb") as file:
            content = read_stream(file, path, limit, os.fstat(file.fileno()).st_size)
    except OSError as error:
        raise TooltareError(f"Can't read {path}: {error.strerror}.") from error
    return content if snapshot is None else snapshot.setdefault(path.absolute(), content)


@contextmanager
def reading_once(snapshot: dict[Path, bytes]) -> Iterator[None]:
    """In this block each file is read from disk once, into `snapshot`, and later reads get the same bytes.

    What is shown to the user, trusted or edited is then one version of the file, even if it is saved meanwhile.
    """
    token = _snapshot.set(snapshot)
    try:
        yield
    finally:
        _snapshot.reset(token)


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


def owner_only(name: str, flags: int) -> int:
    """An `opener` for `open`. A file that it creates can be read by its owner alone."""
    return os.open(name, flags, 0o600)


def private_dir(path: Path) -> Path:
    """Create a folder, and any missing parents, for the owner alone."""
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        copy_owner(path.parent, path)
        if path in (paths.state_dir(), paths.cache_dir()):
            keep_out_of_git(path)
    return path


def keep_out_of_git(folder: Path) -> None:
    """Our folders hold logins, tools' results and copies of configs, and may lie inside a dotfiles repository."""
    write_atomic(folder / ".gitignore", b"*\n", durable=False)


def copy_owner(source: Path, path: Path) -> None:
    """Give `path` the owner and group of `source`, as far as this user may.

    Under `sudo`, what is created in a user's folder would otherwise belong to root, and be closed to that user.
    """
    if sys.platform != "win32":
        with suppress(OSError):
            status = source.stat()
            os.chown(path, status.st_uid if os.geteuid() == 0 else -1, status.st_gid, follow_symlinks=False)


def write_atomic(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Leave the old content or the new, whenever the process dies.

    A symlink is written through and an existing file keeps its mode and owner; a new file is owner-only.
    `durable=False` skips the wait for the disk, for files that can be lost in a power cut.
    """
    target = path.resolve()
    with replacement_for(target, data, durable=durable) as replacement:
        replacement.replace(target)


@contextmanager
def replacement_for(target: Path, data: bytes, *, durable: bool = True) -> Iterator[Path]:
    """A finished file beside `target`, ready to be renamed over it. It is deleted if the block doesn't do so."""
    replacement = private_dir(target.parent) / f".{target.name}.{os.urandom(6).hex()}.tmp"
    try:
        with open(replacement, "xb", opener=owner_only) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        copy_owner(target if (exists := target.exists()) else target.parent, replacement)
        if exists:
            replacement.chmod(stat.S_IMODE(target.stat().st_mode))
        yield replacement
    finally:
        replacement.unlink(missing_ok=True)
