"""The embedding model's files and the cached tool vectors. This module imports nothing heavy."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import private_dir, write_atomic
from tooltare.text import summary
from tooltare.tools.tool import Tool

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
SHA256 = {
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    WEIGHTS[0]: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}


@dataclass(frozen=True)
class EmbeddingModel:
    tokenizer: Path
    weights: Path
    digest: str  # of both files, so that two models never share a vector


def find_model(folder: str | None) -> EmbeddingModel | None:
    """The model in `search.model`, or else the default one, which is None until it is fetched whole."""
    if folder is None:
        whole = all(_sha256(_default_folder() / name) == wanted for name, wanted in SHA256.items())
        return _default_model() if whole else None
    root = Path(folder).expanduser()
    tokenizer = _sha256(root / TOKENIZER)
    for name in WEIGHTS:
        if tokenizer and (weights := _sha256(root / name)):
            return EmbeddingModel(root / TOKENIZER, root / name, tokenizer + weights)
    raise TooltareError(f"search.model must be a folder with {TOKENIZER} and model.onnx, and {root} is not")


def fetch_model() -> EmbeddingModel:
    from filelock import FileLock

    root = private_dir(_default_folder())
    with FileLock(root / "fetch.lock", mode=0o600):
        for name, wanted in SHA256.items():
            if _sha256(root / name) != wanted:
                write_atomic(root / name, _fetch(name, root / "download"))
    return _default_model()


def _fetch(name: str, scratch: Path) -> bytes:
    """From the user's Hugging Face cache if it is there, and else from the hub."""
    import shutil

    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if isinstance(cached, str) and _sha256(Path(cached)) == SHA256[name]:
        return Path(cached).read_bytes()
    try:
        file = Path(hub.hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=scratch, token=False))
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        cause = "HF_HUB_OFFLINE is set" if hub.is_offline_mode() else summary(str(error.__cause__ or error), 200)
        raise TooltareError(f"can't download {REPOSITORY} ({cause}). Go online, or set search.model") from error
    else:
        if _sha256(file) != SHA256[name]:
            raise TooltareError(f"the download of {REPOSITORY} has the wrong checksum. Check HF_ENDPOINT and any proxy")
        return file.read_bytes()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _default_model() -> EmbeddingModel:
    return EmbeddingModel(
        _default_folder() / TOKENIZER, _default_folder() / WEIGHTS[0], SHA256[TOKENIZER] + SHA256[WEIGHTS[0]]
    )


def _default_folder() -> Path:
    return paths.cache_dir() / "model"


def _sha256(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


MAX_VECTORS = 250_000  # about 250 MB; the oldest go first


LOCK_SECONDS = 5  # a writer holds the lock for milliseconds


_KEYS_PER_QUERY = 500


class VectorCache:
    """Tool vectors in SQLite, shared by all of a user's gateways. A damaged file reads as empty.

    It uses no write-ahead log, so that it can be read from a read-only image.
    """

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


# Part of every cached vector's key: raise it whenever `dense.passages` gives other text for the same tool.
RECIPE = 1
