"""Changing values in a JSONC or TOML file, and nothing else in it."""

from collections.abc import Mapping
from pathlib import Path

from tooltare.documents import REMOVE, Keys, changed, is_toml, parse_document
from tooltare.edits import jsonc, toml
from tooltare.errors import TooltareError
from tooltare.jsondata import object_at

type Changes = Mapping[Keys, object]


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
