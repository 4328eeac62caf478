"""Making an edit, or its reverse, to a file that has changed since. The newer change wins every clash."""

import difflib
from collections.abc import Iterator
from pathlib import Path

from tooltare.adopt.edits.editing import edited, same, same_content
from tooltare.clients.documents import REMOVE, Keys, parse_document, table_at
from tooltare.errors import TooltareError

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
    whole = len(present) < 3 and any({"command", "url"} & table_at(side).keys() for side in present)
    if same(current, base) and not (tables and len(present) == 3):
        yield keys, target
    elif tables and not whole:
        for key in table_at(target) | table_at(base):
            yield from _steps(*(table_at(side).get(key, REMOVE) for side in (base, target, current)), keys=(*keys, key))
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
