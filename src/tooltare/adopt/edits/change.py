"""One file's content before and after an edit."""

import json
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.adopt.edits.merging import carried
from tooltare.errors import TooltareError
from tooltare.files import decode, read_bytes, write_atomic

OWNER_ONLY = 0o600


@dataclass(frozen=True)
class Change:
    """None stands for a file that doesn't exist."""

    path: Path
    before: bytes | None
    after: bytes | None
    private: bool = False  # it gains a secret, so only its owner may read it from now on

    @classmethod
    def of(cls, path: Path, edit: Callable[[str], str], *, private: bool = False) -> "Change":
        """A missing file reads as empty. The file's encoding and byte-order mark are kept."""
        before = content_of(path)
        return cls(path.absolute(), before, before, private).then(edit)

    def then(self, edit: Callable[[str], str]) -> "Change":
        text = text_of(self.after, self.path)
        new = edit(text)
        return self if new == text else replace(self, after=_encoded(new, self.after))

    def reversed(self) -> "Change":
        return Change(self.path, self.after, self.before)

    def onto(self, current: bytes | None) -> tuple["Change", list[str]]:
        """The same edit to what the file holds now, and the places where newer changes were kept instead."""
        if current in (self.before, self.after):
            return replace(self, before=current), []
        if current is None:
            return replace(self, before=None, after=None), ["the file's removal"]
        base, target, now = (text_of(content, self.path) for content in (self.before, self.after, current))
        text, clashes = carried(base, target, now, self.path)
        return replace(self, before=current, after=_encoded(text, current)), clashes

    def write(self) -> None:
        try:
            if self.before is not None and not os.access(self.path, os.W_OK):
                raise TooltareError(f"{self.path} is read-only. Make it writable, or edit it by hand.")
            if self.private and self.before is not None:
                self.path.chmod(stat.S_IMODE(self.path.stat().st_mode) & OWNER_ONLY)
            if self.after is None:
                self.path.resolve().unlink(missing_ok=True)
            else:
                write_atomic(self.path, self.after)
        except OSError as error:
            raise TooltareError(f"Can't write {self.path}: {error.strerror}.") from error


def content_of(path: Path) -> bytes | None:
    return read_bytes(path) if path.exists() else None


def text_of(content: bytes | None, path: Path) -> str:
    return decode(content or b"", path)


def _encoded(text: str, like: bytes | None) -> bytes:
    return text.encode(json.detect_encoding(like or b""))
