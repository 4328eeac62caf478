"""Reading the files of transcripts, and keeping count of what in them could not be understood."""

import codecs
import logging
import os
import re
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Raw

from tooltare.clients.transcripts import Session, Unread

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

logger = logging.getLogger(__name__)

# A row that holds a few pasted images is some tens of megabytes.
MAX_ROW_BYTES = 64 * 2**20
DAMAGED = "damaged or of another shape"
# JavaScript cuts text between the halves of a character, and writes the half that is left as an escape.
_SURROGATE = re.compile(rb"\\ud[89a-f][0-9a-f]{2}", re.I)
_LIKE_A_CALL = re.compile(rb'tool|call|mcp|skill|"(?:server|arguments|invocation)"', re.I)
_TYPE_NAME = re.compile(r"[\w./-]{1,80}")


class RowFile:
    """A JSON Lines file, plain or compressed. What it holds that can't be used is added to `session.unread`."""

    def __init__(self, path: Path, session: Session) -> None:
        self.path, self._session = path, session
        self._number, self._line = 0, b""
        self._unread: dict[str, Unread] = {}

    def rows[T](self, decoder: msgspec.json.Decoder[T]) -> Iterator[T]:
        """One row in memory at a time. However damaged, a file costs one warning."""
        try:
            with _opened(self.path) as file:
                for self._number, self._line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), b""), 1):
                    if (row := part(self._line.removeprefix(codecs.BOM_UTF8), decoder)) is not None:
                        yield row
                    elif self._line.strip() and not self._is_being_written():
                        self.skip(DAMAGED)
        except (OSError, EOFError, zstd.ZstdError) as error:
            note_unreadable(self._session, self.path, getattr(error, "strerror", None) or "it is cut short or damaged")
        if damaged := self._unread.get(DAMAGED):
            logger.warning("%s:%d: this is not a transcript row. Such rows were skipped.", self.path, damaged.line)

    def skip(self, reason: str, *, may_hide_calls: bool = True) -> None:
        """Count the current row as not understood."""
        if reason not in self._unread:
            self._unread[reason] = Unread(self.path, reason, line=self._number, may_hide_calls=False)
            self._session.unread.append(self._unread[reason])
        self._unread[reason].rows += 1
        self._unread[reason].may_hide_calls |= may_hide_calls

    def skip_unknown(self, kind: str) -> None:
        """Count the current row as one of a type that we don't know. Clients add many that are mere bookkeeping."""
        self.skip(unknown_type(kind), may_hide_calls=looks_like_a_call(self._line))

    def _is_being_written(self) -> bool:
        """A running client may be in the middle of its last row."""
        return self._number > 1 and self._line.startswith(b"{") and not self._line.endswith(b"\n")


def _opened(path: Path) -> zstd.ZstdFile | BinaryIO:
    return zstd.ZstdFile(path) if path.suffix == ".zst" else path.open("rb", buffering=2**16)


def unknown_type(kind: str) -> str:
    """The reason to give for a row. Only what looks like the name of a type is repeated, never other text."""
    return f"unknown type {kind}" if _TYPE_NAME.fullmatch(kind) else "no known type"


def looks_like_a_call(row: bytes) -> bool:
    return bool(_LIKE_A_CALL.search(row))


def note_unreadable(session: Session, path: Path, reason: str) -> None:
    """Count a whole file, or the rest of one, as not understood."""
    logger.warning("Can't read %s: %s.", path, reason)
    session.unread.append(Unread(path, reason))


def first_row[T](path: Path, decoder: msgspec.json.Decoder[T]) -> T | None:
    """The first sound row. Faults are left for whoever reads the whole file to report."""
    try:
        with _opened(path) as file:
            lines = iter(lambda: file.readline(MAX_ROW_BYTES), b"")
            return next(filter(None, (part(line.removeprefix(codecs.BOM_UTF8), decoder) for line in lines)), None)
    except (OSError, EOFError, zstd.ZstdError):
        return None


def written_since(folder: Path, pattern: str, since: float) -> list[Path]:
    """Least recently written first, so that an original is read before its copies."""
    times = {}
    for path in folder.glob(pattern) if os.path.isdir(folder) else ():  # noqa: PTH112 - it never raises
        try:
            if path.is_file():
                times[path] = path.stat().st_mtime
        except OSError as error:
            logger.warning("Can't read %s: %s.", path, error.strerror)
    return sorted((path for path in times if times[path] >= since), key=lambda path: (times[path], path.name))


def part[T](raw: Raw | bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
    """A row or a field, or None when it is damaged or has another shape than this one."""
    try:
        return decoder.decode(raw)
    except (msgspec.ValidationError, RecursionError):
        return None
    except ValueError:
        mended, count = _SURROGATE.subn(rb"\\ufffd", bytes(raw))
        return part(mended, decoder) if count else None


def epoch(time: datetime | None) -> float:
    return time.timestamp() if time else 0


class _Block(msgspec.Struct, gc=False):
    text: str | None = None


_CONTENT: msgspec.json.Decoder[str | list[_Block | str]] = msgspec.json.Decoder(str | list[_Block | str])


def text_of(content: Raw) -> str:
    """A string, or the text in a list of content blocks. An image costs by its pixels, so it is left out."""
    found = part(content, _CONTENT) if content else ""
    if isinstance(found, list):
        return "".join(block if isinstance(block, str) else block.text or "" for block in found)
    return bytes(content).decode(errors="replace") if found is None and bytes(content) != b"null" else found or ""


def size_of(text: str) -> int:
    """In bytes of UTF-8."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
