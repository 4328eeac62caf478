"""The project files that `tooltare trust` has recorded, each by its path and the hash of its content."""

import hashlib
import json
import os
import re
from pathlib import Path

from tooltare import paths
from tooltare.files import read_bytes, write_atomic

FORMAT = 1
# A client may add a `$schema` line at the top of a project's file, which doesn't change what the file runs.
_OPENING = re.compile(rb'\A\s*\{(?:\n  "\$schema": "https://[\w./-]+",)?')


def is_trusted(path: Path, content: bytes | None = None) -> bool:
    """Pass the `content` that you read, so that what is checked is what is used."""
    record = _record_file(path)
    if not record.is_file():
        return False
    content = read_bytes(path) if content is None else content
    return read_bytes(record) in (_record(path, content), _record(path, _OPENING.sub(b"{", content)))


def record_trust(path: Path, content: bytes) -> None:
    write_atomic(_record_file(path), _record(path, _OPENING.sub(b"{", content)))


def revoke_trust(path: Path) -> bool:
    """Whether there was a record."""
    record = _record_file(path)
    existed = record.exists()
    record.unlink(missing_ok=True)
    return existed


def _place(path: Path) -> str:
    # The file itself is not resolved: a link to a trusted file would run its relative commands in another folder.
    return os.path.normcase(path.absolute().parent.resolve() / path.name)


def _record_file(path: Path) -> Path:
    return paths.state_dir() / "trusted" / f"{hashlib.sha256(os.fsencode(_place(path))).hexdigest()}.json"


def _record(path: Path, content: bytes) -> bytes:
    return json.dumps({"format": FORMAT, "path": _place(path), "sha256": hashlib.sha256(content).hexdigest()}).encode()
