"""Stored results, in a bucket of the shared state: files on one machine, or Redis for replicas."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from tooltare.errors import StateUnavailableError, TooltareError
from tooltare.gateway.protocol.result import Fields
from tooltare.gateway.results.vault import Hidden
from tooltare.settings import ResultSettings
from tooltare.store.state import RESULTS, SWEEP_EVERY_SECONDS, State

HANDLE_BYTES = 10
MAX_UNWRITTEN = 8
MAX_UNWRITTEN_BYTES = 16 * 2**20
WRITE_DELAY_SECONDS = 0.0005  # so that the reply goes out first


class StoredResult(msgspec.Struct, frozen=True):
    fields: Fields  # the result with its real values
    hidden: dict[str, Hidden]  # what masking hid in it, which a restarted gateway may not recognise by itself

    @property
    def size(self) -> int:
        return sum(map(len, self.fields.values()))


class ResultStore:
    """One owner's stored results. Another owner's handles don't resolve. Every method may block."""

    def __init__(self, state: State, owner: str, settings: ResultSettings, *, write_behind: bool = False) -> None:
        """With `write_behind`, once a write has worked, `put` keeps a result in memory and writes it a moment later."""
        self.is_quick = False  # whether `put` would return without waiting for the write
        self._write_behind = write_behind
        self._unwritten: dict[str, StoredResult] = {}
        self._writer = ThreadPoolExecutor(1, "results")
        self._owner, self._settings = owner, settings
        self._keep_seconds = settings.keep_hours * 3600
        max_bytes = settings.max_stored_mb * 2**20
        self._max_unwritten_bytes = min(MAX_UNWRITTEN_BYTES, max_bytes)
        self._bucket = state.bucket(RESULTS, keep_seconds=self._keep_seconds, max_bytes=max_bytes)
        self._next_sweep = 0.0
        self.sweep_if_due()

    def put(self, stored: StoredResult) -> str:
        """The new handle. Raises StateUnavailableError when the result could not be kept."""
        handle = f"res_{os.urandom(HANDLE_BYTES).hex()}"
        sizes = [one.size for one in (*self._unwritten.copy().values(), stored)]
        if self.is_quick and len(sizes) <= MAX_UNWRITTEN and sum(sizes) <= self._max_unwritten_bytes:
            self._unwritten[handle] = stored
            self._writer.submit(self._write_later, handle)
        else:
            self._write(handle, stored)
        return handle

    def flush(self) -> None:
        """Wait until every result is written."""
        if self._unwritten:
            self._writer.submit(int).result()

    def _write(self, handle: str, stored: StoredResult) -> None:
        try:
            self._bucket.put((self._owner, handle), msgspec.json.encode(stored))
        except StateUnavailableError:
            self.is_quick = False
            raise
        self.is_quick = self._write_behind

    def _write_later(self, handle: str) -> None:
        """A result that can't be written stays in memory, so its handle works for as long as this process runs."""
        time.sleep(WRITE_DELAY_SECONDS if len(self._unwritten) == 1 else 0)
        with suppress(StateUnavailableError):
            self._write(handle, self._unwritten[handle])
            del self._unwritten[handle]

    def get(self, handle: str) -> StoredResult:
        if stored := self._unwritten.get(handle.strip()):
            return stored
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._bucket.get((self._owner, handle.strip())) or b"", type=StoredResult)
        raise self._gone(handle)

    def require(self, handle: str) -> None:
        """Raise as `get` does if the result is gone, without reading it."""
        if handle.strip() not in self._unwritten and not self._bucket.has((self._owner, handle.strip())):
            raise self._gone(handle)

    def sweep_if_due(self) -> None:
        """Delete the expired results of every owner."""
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + min(SWEEP_EVERY_SECONDS, self._keep_seconds / 2)
            self._bucket.sweep()

    def _gone(self, handle: str) -> TooltareError:
        hours, megabytes = self._settings.keep_hours, self._settings.max_stored_mb
        return TooltareError(
            f"The handle {handle[:40]!r} has expired or is unknown: results are kept for {hours:g} h."
            f" Past {megabytes:,} MB the oldest go sooner."
            " Check its spelling, or call the tool again if that is safe to repeat."
        )
