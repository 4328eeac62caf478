"""One file's content before and after an edit."""

import difflib
import json
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.documents import REMOVE, Keys, parse_document
from tooltare.edits.editing import edited, same, same_content
from tooltare.errors import TooltareError
from tooltare.files import decode, read_bytes, write_atomic
from tooltare.jsondata import object_at

# MERGED: Making an edit, or its reverse, to a file that has changed since. The newer change wins every clash.

# Comparing lines takes quadratic time. A config that is longer is written by a program, and has no comments to keep.
MAX_LINES = 5000

type _Hunk = tuple[int, int, list[str]]

_CLASH = object()


def is_config(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonc", ".toml")


def carried(base: str, target: str, current: str, path: Path) -> tuple[str, list[str]]:
    """`current` with the edit that turns `base` into `target`, and the places where that could not be done."""
    if not is_config(path):
        return _by_lines(base, target, current)
    steps = dict(_steps(*(parse_document(text, path) for text in (base, target, current)), keys=()))
    by_keys = edited(current, path, {keys: value for keys, value in steps.items() if value is not _CLASH})
    clashes = [".".join(keys) for keys, value in steps.items() if value is _CLASH]
    # Keys say what the result must mean. Lines also bring back comments and order, when they mean the same.
    if max(text.count("\n") for text in (base, target, current)) <= MAX_LINES:
        by_lines, _ = _by_lines(base, target, current)
        try:
            if same_content(parse_document(by_lines, path), parse_document(by_keys, path)):
                return by_lines, clashes
        except TooltareError:
            pass
    return by_keys, clashes


def _steps(base: object, target: object, current: object, *, keys: Keys) -> Iterator[tuple[Keys, object]]:
    if base == target or same(current, target):
        return
    present = [side for side in (base, target, current) if side is not REMOVE]
    tables = all(isinstance(side, dict) for side in present)
    # Half of one server's entry and half of another would be no server at all.
    whole = len(present) < 3 and any({"command", "url"} & object_at(side).keys() for side in present)
    if same(current, base) and not (tables and len(present) == 3):
        yield keys, target
    elif tables and not whole:
        for key in object_at(target) | object_at(base):
            yield from _steps(
                *(object_at(side).get(key, REMOVE) for side in (base, target, current)), keys=(*keys, key)
            )
    elif all(isinstance(side, list) for side in present):
        old, new, now = (side if isinstance(side, list) else [] for side in (base, target, current))
        kept = [item for item in now if item in new or item not in old]
        if (items := kept + [item for item in new if item not in old and item not in kept]) != now:
            yield keys, items
    else:
        yield keys, _CLASH


def _by_lines(base: str, target: str, current: str) -> tuple[str, list[str]]:
    lines = base.splitlines(keepends=True)
    theirs = _hunks(lines, current)
    ours = [hunk for hunk in _hunks(lines, target) if hunk not in theirs]
    clashing = [hunk for hunk in ours if any(hunk[0] < end and start < hunk[1] for start, end, _ in theirs)]
    for start, end, new in sorted([*theirs, *(hunk for hunk in ours if hunk not in clashing)], reverse=True):
        lines[start:end] = new
    return "".join(lines), [f"line {start + 1}" for start, _, _ in clashing]


def _hunks(lines: list[str], text: str) -> list[_Hunk]:
    new = text.splitlines(keepends=True)
    codes = difflib.SequenceMatcher(None, lines, new).get_opcodes()
    return [(start, end, new[low:high]) for kind, start, end, low, high in codes if kind != "equal"]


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
