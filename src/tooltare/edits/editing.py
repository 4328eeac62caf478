"""Changing values in a JSONC or TOML file and nothing else in it, and applying an edit to a file that has changed."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path

from tooltare.documents import REMOVE, Keys, changed, is_toml, parse_document
from tooltare.edits import jsonc, toml
from tooltare.errors import TooltareError
from tooltare.jsondata import object_at

type Changes = Mapping[Keys, object]

# Comparing lines takes quadratic time. A config that is longer is written by a program, and has no comments to keep.
MAX_LINES = 5000

type _Hunk = tuple[int, int, list[str]]

_CLASH = object()


def is_config(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonc", ".toml")


def edited(text: str, path: Path, changes: Changes) -> str:
    """`text` with each path of keys set to its value, or taken out by `REMOVE`. Missing tables are created.

    A list that only grows keeps its comments. The result is read back, so a faulty edit is an error and not a file.
    """
    expected = parse_document(text, path)
    needed = {}
    for keys, value in changes.items():
        if not same(object_at(expected, *keys[:-1]).get(keys[-1], REMOVE), value):
            expected, needed[keys] = changed(expected, keys, value), value
    if not needed:
        return text
    newline = "\r\n" if "\r\n" in text else "\n"
    result: str = (toml if is_toml(path) else jsonc).edited(text, needed, newline)
    try:
        if same_content(parse_document(result, path), expected):
            return result
    except TooltareError:
        pass
    raise TooltareError(f"Can't change `{'.'.join(next(iter(needed)))}` safely as {path} writes it. Edit it by hand.")


def same(left: object, right: object) -> bool:
    """Equality in which `true` is not 1 and NaN is itself."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left is right or (left.keys() == right.keys() and all(same(left[key], right[key]) for key in left))
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return left is right or (len(left) == len(right) and all(map(same, left, right)))
    return (type(left) is type(right) and left == right) or (left != left and right != right)


def same_content(left: object, right: object) -> bool:
    """Equality that overlooks empty tables, which TOML need not write."""
    if left == right:
        return True
    left, right = ({} if side is REMOVE else side for side in (left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return all(same_content(left.get(key, REMOVE), right.get(key, REMOVE)) for key in left | right)
    return same(left, right)


def reapplied(base: str, target: str, current: str, path: Path) -> tuple[str, list[str]]:
    """A three-way merge: `current` with the edit that turns `base` into `target`, and the places where they clash.

    `current` wins every clash.
    """
    if not is_config(path):
        return _merge_lines(base, target, current)
    values = dict(_merge_keys(*(parse_document(text, path) for text in (base, target, current)), keys=()))
    by_keys = edited(current, path, {keys: value for keys, value in values.items() if value is not _CLASH})
    clashes = [".".join(keys) for keys, value in values.items() if value is _CLASH]
    # The merge by keys has the right values. The merge by lines also restores comments and order, so it is preferred
    # when it has the same values.
    if max(text.count("\n") for text in (base, target, current)) <= MAX_LINES:
        by_lines, _ = _merge_lines(base, target, current)
        try:
            if same_content(parse_document(by_lines, path), parse_document(by_keys, path)):
                return by_lines, clashes
        except TooltareError:
            pass
    return by_keys, clashes


def _merge_keys(base: object, target: object, current: object, *, keys: Keys) -> Iterator[tuple[Keys, object]]:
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
            yield from _merge_keys(
                *(object_at(side).get(key, REMOVE) for side in (base, target, current)), keys=(*keys, key)
            )
    elif all(isinstance(side, list) for side in present):
        old, new, now = (side if isinstance(side, list) else [] for side in (base, target, current))
        kept = [item for item in now if item in new or item not in old]
        if (items := kept + [item for item in new if item not in old and item not in kept]) != now:
            yield keys, items
    else:
        yield keys, _CLASH


def _merge_lines(base: str, target: str, current: str) -> tuple[str, list[str]]:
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
