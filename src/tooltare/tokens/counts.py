"""Counts that are remembered under their text's hash, so that no text is kept."""

import atexit
import contextlib
import hashlib
import itertools
import struct
from collections.abc import Callable
from pathlib import Path

from tooltare.files import write_atomic

type Counter = Callable[[str], int]

# A session re-sends nearly the same text every turn. This many counts is about 10 MB, and dozens of full windows.
MAX_IN_MEMORY = 100_000
MAX_ON_DISK = 20_000
# A short text could be guessed from its hash, and is quick to count again.
MIN_CHARS_ON_DISK = 200
_RECORD = struct.Struct("<16sI")


class Counts:
    """With a `file`, the counts of long texts last from one run to the next."""

    def __init__(self, counter: Counter, file: Path | None = None) -> None:
        self._counter = counter
        self._file = file
        self._known = _read(file) if file else {}
        self._unsaved: dict[bytes, int] = {}
        if file:
            atexit.register(self.save)

    def __call__(self, text: str) -> int:
        data = text.encode(errors="replace")  # JSON can hold half a surrogate pair, which no tokenizer takes
        key = hashlib.blake2b(data, digest_size=16).digest()
        tokens = self._known.get(key)
        if tokens is None:
            if len(self._known) >= MAX_IN_MEMORY:
                self._known, self._unsaved = {}, {}
            tokens = self._known[key] = self._counter(data.decode())
            if len(text) >= MIN_CHARS_ON_DISK:
                self._unsaved[key] = tokens
        return tokens

    def save(self) -> None:
        """A cache that can't be written only costs time."""
        if self._file and self._unsaved:
            newest = itertools.islice(reversed((_read(self._file) | self._unsaved).items()), MAX_ON_DISK)
            with contextlib.suppress(OSError):
                write_atomic(self._file, b"".join(_RECORD.pack(*entry) for entry in list(newest)[::-1]), durable=False)


def _read(file: Path) -> dict[bytes, int]:
    try:
        return dict(_RECORD.iter_unpack(file.read_bytes()))
    except (OSError, struct.error):
        return {}
