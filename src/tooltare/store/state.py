"""The state that the replicas of a gateway share, and its local form: one file for each value.

A *bucket* holds one kind of value, such as stored results. A *key* is a tuple of strings. A key for an owner's data
starts with the owner, so that no other owner can name it.

Every method may block, so call it from a thread. Every method raises StateUnavailableError when the files or Redis
can't be used; the caller decides whether to go on without.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from tooltare import paths
from tooltare.errors import StateUnavailableError
from tooltare.files import private_dir, write_atomic

type Key = tuple[str, ...]

# The buckets that hold what tools returned, and whose values expire.
RESULTS, SHAPES, PLACEHOLDERS = "results", "shapes", "placeholders"

SWEEP_EVERY_SECONDS = 600
# A file that another process is still writing bears the present time, not yet its expiry.
SWEEP_GRACE_SECONDS = 60
STAMP_SECONDS = 0.1  # a file whose time is this far past its last change has been given its expiry
# A bucket's files are not counted at every write, only after this share of its cap has been written.
UNCOUNTED_SHARE = 1 / 16
LOCK_SECONDS = 10


class Bucket(Protocol):
    """Values of one kind, by key."""

    def get(self, key: Key) -> bytes | None:
        """None if there is no such value, or it has expired."""
        return self.get_all([key])[0]

    def put(self, key: Key, value: bytes) -> None:
        self.put_all({key: value})

    def get_all(self, keys: Sequence[Key]) -> list[bytes | None]: ...

    def put_all(self, values: Mapping[Key, bytes]) -> None: ...

    def has(self, key: Key) -> bool: ...

    def update(self, key: Key, change: Callable[[bytes | None], bytes]) -> bytes:
        """Replace a value by `change(value)`, with no other update in between. `change` may run more than once."""

    def sweep(self) -> None:
        """Delete what has expired. Writing does this too, now and then."""

    def clear(self) -> int:
        """Delete the values of every owner, and return how many there were."""


class State(Protocol):
    """Where buckets are kept."""

    is_shared: bool  # whether other machines see it too

    def bucket(self, name: str, *, keep_seconds: float | None = None, max_bytes: int | None = None) -> Bucket:
        """Values expire `keep_seconds` after they were written. Past `max_bytes`, those that expire soonest go."""

    def check(self) -> None:
        """Raises StateUnavailableError if a value could not be written now."""


def open_state(url: str | None) -> State:
    """The state that `[store] url` names, with its variables expanded. Nothing is opened until it is used."""
    if not url:
        return LocalState()
    from tooltare.store.redis_state import RedisState

    return RedisState(url)


def delete_expired() -> None:
    """Delete the local results and shapes that have expired. A running gateway does this for itself.

    Each file bears its own expiry, so no config is read.
    """
    for name in (RESULTS, SHAPES):
        LocalState().bucket(name, keep_seconds=0).sweep()


def delete_stored(state: State) -> int:
    """Delete every owner's results, placeholders and learned shapes. Counts the results."""
    for name in (SHAPES, PLACEHOLDERS):
        state.bucket(name).clear()
    return state.bucket(RESULTS).clear()


def name_of(key: Key) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:32]


def check_size(values: Mapping[Key, bytes], max_bytes: int | None) -> int:
    size = sum(map(len, values.values()))
    if max_bytes is not None and size > max_bytes:
        raise StateUnavailableError(f"{size:,} bytes can't be stored: the limit is {max_bytes:,}.")
    return size


class LocalState(State):
    """A folder for each bucket, in the state folder."""

    is_shared = False

    def bucket(self, name: str, *, keep_seconds: float | None = None, max_bytes: int | None = None) -> Bucket:
        return _Folder(paths.state_dir() / name, keep_seconds, max_bytes)

    def check(self) -> None:
        with _using(paths.state_dir()):
            write_atomic(paths.state_dir() / "writable", b"", durable=False)


class _Folder(Bucket):
    """Where values expire, a file's modification time is the moment that it does."""

    def __init__(self, folder: Path, keep_seconds: float | None, max_bytes: int | None) -> None:
        self._folder, self._keep_seconds, self._max_bytes = folder, keep_seconds, max_bytes
        self._next_sweep = 0.0
        self._uncounted_bytes = 0

    def get_all(self, keys: Sequence[Key]) -> list[bytes | None]:
        return list(map(self._read, keys))

    def put_all(self, values: Mapping[Key, bytes]) -> None:
        size = check_size(values, self._max_bytes)
        self._uncounted_bytes += size
        may_overflow = self._max_bytes and self._uncounted_bytes > self._max_bytes * UNCOUNTED_SHARE
        if may_overflow or time.monotonic() > self._next_sweep:
            self._sweep(room_for=size)
        with _using(self._folder):
            for key, value in values.items():
                path = self._folder / name_of(key)
                write_atomic(path, value, durable=self._keep_seconds is None)
                if self._keep_seconds is not None:
                    os.utime(path, (now := time.time(), now + self._keep_seconds))

    def has(self, key: Key) -> bool:
        with _using(self._folder), suppress(FileNotFoundError):
            return (self._folder / name_of(key)).stat().st_mtime > time.time() or self._keep_seconds is None
        return False

    def update(self, key: Key, change: Callable[[bytes | None], bytes]) -> bytes:
        if (old := self._read(key)) is not None and change(old) == old:
            return old
        from filelock import FileLock

        with _using(self._folder):
            lock = private_dir(self._folder.parent) / f"{self._folder.name}.lock"
            with FileLock(lock, timeout=LOCK_SECONDS, mode=0o600):
                self.put(key, new := change(self._read(key)))
        return new

    def sweep(self) -> None:
        self._sweep(room_for=0)

    def clear(self) -> int:
        with _using(self._folder):
            files = list(self._folder.glob("*"))
            for path in files:
                path.unlink(missing_ok=True)
        return len(files)

    def _read(self, key: Key) -> bytes | None:
        with _using(self._folder), suppress(FileNotFoundError):
            return (self._folder / name_of(key)).read_bytes() if self.has(key) else None
        return None

    def _sweep(self, *, room_for: int) -> None:
        self._next_sweep, self._uncounted_bytes = time.monotonic() + SWEEP_EVERY_SECONDS, 0
        files = []
        for path in self._folder.glob("*"):
            with suppress(OSError):  # another process may be sweeping too
                facts = path.stat()
                is_stamped = facts.st_mtime > facts.st_ctime + STAMP_SECONDS and not path.name.startswith(".")
                files.append((facts.st_mtime, facts.st_size, 0 if is_stamped else SWEEP_GRACE_SECONDS, path))
        room = self._max_bytes * (1 - UNCOUNTED_SHARE) - room_for if self._max_bytes else float("inf")
        for expires, size, grace, path in sorted(files, reverse=True):
            room -= size
            is_expired = self._keep_seconds is not None and expires < time.time() - grace
            is_being_written = abs(expires - time.time()) < grace
            if is_expired or (room < 0 and not is_being_written):
                with suppress(OSError):
                    path.unlink()


@contextmanager
def _using(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StateUnavailableError(f"Can't use {folder}: {error.strerror or error}.") from error
