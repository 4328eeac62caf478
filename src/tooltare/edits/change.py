"""One file's content before and after an edit, and the diff that the user sees before agreeing to it."""

import difflib
import json
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.documents import REMOVE, Keys, changed, parse_document
from tooltare.edits.editing import is_config, reapplied
from tooltare.errors import TooltareError
from tooltare.files import decode, read_bytes, write_atomic
from tooltare.jsondata import object_at, value_at
from tooltare.redact import hidden

OWNER_ONLY = 0o600
DIFF_WIDTH = 100  # a longer table gets a line for each key


@dataclass(frozen=True)
class Change:
    """A planned edit: one file's bytes before and after it. None stands for a file that doesn't exist."""

    path: Path
    before: bytes | None
    after: bytes | None
    private: bool = False  # it gains a secret, so only its owner may read it from now on

    @classmethod
    def of(cls, path: Path, edit: Callable[[str], str], *, private: bool = False) -> "Change":
        """Plan an edit of a file's text. A missing file reads as empty. Its encoding and BOM are kept."""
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
        text, clashes = reapplied(base, target, now, self.path)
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


def diff_lines(change: Change) -> list[str]:
    """A config is compared by its values and not its lines, since a line of context may hold a secret."""
    if change.before == change.after:
        return []
    before, after = (text_of(content, change.path) for content in (change.before, change.after))
    state = " (new file)" if change.before is None else " (removed)" if change.after is None else ""
    if is_config(change.path):
        body = list(_compare(parse_document(before, change.path), parse_document(after, change.path), ()))
    else:
        body = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm=""))[2:]
    return [f"--- {change.path}", f"+++ {change.path}{state}", *body]


def _compare(old: object, new: object, keys: Keys) -> Iterator[str]:
    present = [side for side in (old, new) if side is not REMOVE]
    if old == new:
        return
    holds_tables = all(isinstance(item, dict) for side in present for item in object_at(side).values())
    if all(isinstance(side, dict) for side in present) and (len(present) == 2 or holds_tables):
        for key in object_at(old) | object_at(new):
            yield from _compare(object_at(old).get(key, REMOVE), object_at(new).get(key, REMOVE), (*keys, key))
        return
    for sign, value in (("-", old), ("+", new)):
        if value is not REMOVE:
            shown = value_at(hidden(changed({}, keys, value)), *keys)
            yield from (f"{sign} {line}" for line in _lines(f"{'.'.join(keys)} = ", shown))


def _lines(label: str, value: object) -> list[str]:
    line = label + json.dumps(value, ensure_ascii=False, default=str)
    if len(line) <= DIFF_WIDTH or not isinstance(value, dict):
        return [line]
    return [label + "{", *(f"    {part}" for key, item in value.items() for part in _lines(f"{key} = ", item)), "}"]
