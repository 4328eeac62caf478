"""Comparing the meaning of a task with that of every tool."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import batched
from pathlib import Path

import numpy as np

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import private_dir
from tooltare.tools.search.document import RECIPE, passages
from tooltare.tools.search.encoder import Encoder, Floats, unit
from tooltare.tools.search.model import EmbeddingModel
from tooltare.tools.search.pace import Pace
from tooltare.tools.tool import Tool

# MERGED: Tools' vectors on disk, shared by every gateway of one user. Anything wrong with the file only makes it
# empty.

MAX_VECTORS = 250_000  # about 250 MB; the oldest go first
LOCK_SECONDS = 5  # a writer holds the lock for milliseconds
_KEYS_PER_QUERY = 500


class VectorCache:
    """It uses no write-ahead log, so that it can be read from a read-only image."""

    def __init__(self, model: EmbeddingModel) -> None:
        self._path = paths.cache_dir() / "vectors.db"
        self._salt = f"{RECIPE} {model.digest}"

    def key(self, tool: Tool) -> str:
        return hashlib.blake2b(f"{self._salt} {tool.digest}".encode(), digest_size=16).hexdigest()

    def read(self, keys: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """The vectors that are there."""
        try:
            with closing(_connect(self._path)) as connection:
                for some in batched(keys, _KEYS_PER_QUERY):
                    marks = ",".join("?" * len(some))
                    yield from connection.execute(f"SELECT * FROM vectors WHERE key IN ({marks})", some).fetchall()
        except sqlite3.Error as error:
            self._discard_if_damaged(error)

    def missing(self, tools: Iterable[Tool]) -> list[Tool]:
        wanted = {self.key(tool): tool for tool in tools}
        present = {key for key, _ in self.read(wanted)}
        return [tool for key, tool in wanted.items() if key not in present]

    def write(self, vectors: Mapping[str, bytes]) -> None:
        try:
            private_dir(self._path.parent)
            if not self._path.exists():
                self._path.touch(mode=0o600)
            with closing(_connect(self._path)) as connection, connection:
                connection.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
                connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", vectors.items())
                connection.execute(
                    "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", [MAX_VECTORS]
                )
        except (sqlite3.Error, OSError) as error:
            self._discard_if_damaged(error)
            raise TooltareError(f"can't write {self._path} ({error})") from error

    def _discard_if_damaged(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            with suppress(OSError):
                self._path.unlink()


def _connect(path: Path) -> sqlite3.Connection:
    """`rw` creates nothing, can roll back what a killed writer left, and still opens a read-only file."""
    return sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=LOCK_SECONDS, uri=True)


_STORED = np.dtype("<f2")


def embedded(tool: Tool, encoder: Encoder) -> bytes:
    """The tool's vector, as it is cached."""
    return unit(np.sum([encoder.vector(text) for text in passages(tool)], axis=0)).astype(_STORED).tobytes()


class DenseIndex:
    """Embeds the tools that the cache lacks, so there should be few of them."""

    def __init__(self, tools: Sequence[Tool], encoder: Encoder, cache: VectorCache, pace: Pace) -> None:
        self._encoder = encoder
        self._vectors = np.zeros((len(tools), encoder.size), dtype=np.float32)
        keys = [cache.key(tool) for tool in pace.over(tools, 256)]
        rows = {key: row for row, key in enumerate(keys)}
        for key, stored in pace.over(cache.read(keys), 256):
            if isinstance(stored, bytes) and len(stored) == encoder.size * _STORED.itemsize:
                self._vectors[rows[key]] = np.frombuffer(stored, _STORED)
        # Neither a missing vector nor a damaged one has a length of one.
        with np.errstate(invalid="ignore"):
            lacking = np.flatnonzero(~np.isclose(np.vecdot(self._vectors, self._vectors), 1, atol=0.01)).tolist()
        fresh = {keys[row]: embedded(tools[row], encoder) for row in pace.over(lacking)}
        for row in lacking:
            self._vectors[row] = np.frombuffer(fresh[keys[row]], _STORED)
        if fresh:
            with suppress(TooltareError):
                cache.write(fresh)

    def cosines(self, text: str) -> Floats:
        # Unlike `@`, this stays on one core, and so never waits for a busy one.
        return np.asarray(np.vecdot(self._vectors, self._encoder.vector(text)))
