"""One file's content before and after an edit, and the diff that the user sees before agreeing to it."""

import difflib
import errno
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.documents import REMOVE, Keys, changed, parse_document
from tooltare.edits.editing import is_config, reapplied
from tooltare.errors import TooltareError
from tooltare.files import decode, read_bytes, replacement_for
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
    text_from: Path | None = None  # a new file takes text out of this one, so the same users must be able to read it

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

    def write(self) -> bool:
        """Return False, having written nothing, if the file no longer holds `before`."""
        target = self.path.resolve()
        try:
            if target.exists() and not os.access(target, os.W_OK):
                raise TooltareError(f"{self.path} is read-only. Make it writable, or edit it by hand.")
            if self.private and target.exists():
                target.chmod(stat.S_IMODE(target.stat().st_mode) & OWNER_ONLY)
            if self.after is not None:
                new_folders = [folder for folder in target.parents if not folder.exists()]
                written = _replace(target, self.before, self.after)
                if written and self.text_from and self.before is None:
                    shutil.copymode(self.text_from, target)
                    for folder in reversed(new_folders):
                        shutil.copymode(folder.parent, folder)
                return written
            if unchanged := _holds(target, self.before):
                target.unlink(missing_ok=True)
            return unchanged
        except OSError as error:
            raise TooltareError(f"Can't write {self.path}: {error.strerror}.") from error


def _replace(file: Path, before: bytes | None, after: bytes) -> bool:
    """The slow work comes first, so that only an instant lies between the last look at the file and its replacement."""
    with replacement_for(file, after) as replacement:
        if not file.exists() or _can_stand_in(replacement, file):
            if not _holds(file, before):
                return False
            try:
                replacement.replace(file)
            except OSError as error:
                if error.errno != errno.EBUSY:  # a file that is mounted into a container can't be renamed over
                    raise
            else:
                return True
    # This is not atomic, but the disk has just had room for the new content, and the journal has the old.
    with file.open("r+b") as stream:
        if unchanged := _holds(file, before):
            stream.write(after)
            stream.truncate()
            os.fsync(stream.fileno())
        return unchanged


def _can_stand_in(replacement: Path, file: Path) -> bool:
    """Copy the file's extended attributes, and say whether a rename would keep its owner and its hard links."""
    with suppress(OSError):
        shutil.copystat(file, replacement)
    os.utime(replacement)
    old, new = file.stat(), replacement.stat()
    return old.st_nlink == 1 and (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid)


def _holds(file: Path, content: bytes | None) -> bool:
    """Reading a large file takes time, so its status is compared too, to notice a save during the read."""

    def version() -> object:
        return file.exists() and ((status := file.stat()).st_ino, status.st_size, status.st_mtime_ns)

    first = version()
    return content_of(file) == content and version() == first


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
