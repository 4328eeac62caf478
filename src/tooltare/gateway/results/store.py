"""Stored results, in a bucket of the shared state: files on one machine, or Redis for replicas."""

import os
import time
from contextlib import suppress

import msgspec

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import Fields
from tooltare.gateway.results.vault import Hidden
from tooltare.settings import ResultSettings
from tooltare.store.state import SWEEP_EVERY_SECONDS, State

BUCKET = "results"
HANDLE_BYTES = 10


class StoredResult(msgspec.Struct, frozen=True):
    fields: Fields  # the result with its real values
    hidden: dict[str, Hidden]  # what masking hid in it, which a restarted gateway may not recognise by itself


class ResultStore:
    """One owner's stored results. Another owner's handles don't resolve. Every method may block."""

    def __init__(self, state: State, owner: str, settings: ResultSettings) -> None:
        self._owner, self._settings = owner, settings
        self._keep_seconds = settings.keep_hours * 3600
        self._bucket = state.bucket(BUCKET, keep_seconds=self._keep_seconds, max_bytes=settings.max_stored_mb * 2**20)
        self._next_sweep = 0.0
        self.sweep_if_due()

    def put(self, stored: StoredResult) -> str:
        """The new handle. Raises StateUnavailableError when the result could not be kept."""
        handle = f"res_{os.urandom(HANDLE_BYTES).hex()}"
        self._bucket.put((self._owner, handle), msgspec.json.encode(stored))
        return handle

    def get(self, handle: str) -> StoredResult:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._bucket.get((self._owner, handle.strip())) or b"", type=StoredResult)
        raise self._gone(handle)

    def require(self, handle: str) -> None:
        """Raise as `get` does if the result is gone, without reading it."""
        if not self._bucket.has((self._owner, handle.strip())):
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
