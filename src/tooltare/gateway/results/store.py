"""Shortened results on disk, one file each. A file's modification time is the moment that it expires."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

import msgspec

from tooltare import files, paths
from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import Fields
from tooltare.gateway.results.vault import Hidden

HANDLE_BYTES = 10
SWEEP_EVERY_SECONDS = 600
# A file that another gateway is still writing bears the present time, not yet its expiry.
SWEEP_GRACE_SECONDS = 60


class StoredResult(msgspec.Struct, frozen=True):
    fields: Fields  # the result with its real values
    hidden: dict[str, Hidden]  # what masking hid in it, which a restarted gateway may not recognise by itself


def forget_results() -> int:
    """Delete the stored results of every owner, and return how many there were."""
    stored = list(_folder().glob("*"))
    for path in stored:
        path.unlink(missing_ok=True)
    return len(stored)


def _folder() -> Path:
    return paths.state_dir() / "results"


class ResultStore:
    """One owner's stored results. Another owner's handles don't resolve."""

    def __init__(self, owner: str, keep_hours: float) -> None:
        self._folder = _folder()
        self._owner = owner
        self._keep_hours = keep_hours
        self._sweep()

    def put(self, stored: StoredResult) -> str:
        """The new handle. Raises OSError when the result could not be kept."""
        if time.monotonic() > self._next_sweep:
            self._sweep()
        handle = f"res_{os.urandom(HANDLE_BYTES).hex()}"
        path = self._path(handle)
        files.write_atomic(path, msgspec.json.encode(stored), durable=False)
        now = time.time()
        os.utime(path, (now, now + self._keep_hours * 3600))
        return handle

    def get(self, handle: str) -> StoredResult:
        path = self._path(handle.strip())
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if path.stat().st_mtime > time.time():
                return msgspec.json.decode(path.read_bytes(), type=StoredResult)
        raise self._gone(handle)

    def require(self, handle: str) -> None:
        """Raise as `get` does if the result is gone, without reading it."""
        with contextlib.suppress(OSError):
            if self._path(handle.strip()).stat().st_mtime > time.time():
                return
        raise self._gone(handle)

    def _gone(self, handle: str) -> TooltareError:
        return TooltareError(
            f"The handle {handle[:40]!r} has expired or is unknown: results are kept for {self._keep_hours:g} h."
            " Check its spelling, or call the tool again if that is safe to repeat."
        )

    def _path(self, handle: str) -> Path:
        return self._folder / hashlib.sha256(ascii((self._owner, handle)).encode()).hexdigest()[:32]

    def _sweep(self) -> None:
        self._next_sweep = time.monotonic() + SWEEP_EVERY_SECONDS
        with contextlib.suppress(OSError):
            for path in self._folder.iterdir():
                with contextlib.suppress(OSError):
                    if path.stat().st_mtime < time.time() - SWEEP_GRACE_SECONDS:
                        path.unlink()
