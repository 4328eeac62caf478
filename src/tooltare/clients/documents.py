"""Config files as data: TOML, and JSON with comments and trailing commas."""

import json
import re
from pathlib import Path
from typing import Any, Final

from tooltare.config.parse import parse_toml
from tooltare.errors import TooltareError
from tooltare.files import read_text

type Keys = tuple[str, ...]
type Table = dict[str, Any]

REMOVE: Final = object()  # in place of a value: the key is absent

# An unclosed string or comment runs to its end, so that no text is scanned twice.
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")


def without_comments(text: str) -> str:
    """JSONC with spaces in place of its comments, so that every offset and line number stays."""
    return _COMMENT.sub(_blank, text)


def without_trailing_commas(text: str) -> str:
    return _TRAILING_COMMA.sub(_blank, text)


def is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def parse_document(text: str, path: Path) -> Table:
    """An empty file is an empty table."""
    if is_toml(path):
        return parse_toml(text, path)
    try:
        document = _parse_jsonc(text)
    except json.JSONDecodeError as error:
        hint = " Write each backslash of a Windows path twice." if "escape" in error.msg else ""
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise TooltareError(f"{path}:{error.lineno}: this is not valid JSON: {cause}.{hint}") from error
    except (RecursionError, ValueError) as error:
        raise TooltareError(f"{path} holds a value too deep or too long for a config. Check the file.") from error
    if not isinstance(document, dict):
        raise TooltareError(f"{path}:1: a config is a JSON object, in braces. Check that it is the right file.")
    return document


def read_document(path: Path) -> Table:
    return parse_document(read_text(path), path)


def read_if_present(path: Path) -> Table:
    return read_document(path) if path.is_file() else {}


def value_at(value: object, *keys: str) -> Any:
    """What a path of keys leads to, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table_at(value: object, *keys: str) -> Table:
    found = value_at(value, *keys)
    return found if isinstance(found, dict) else {}


def tables_at(value: object, *keys: str) -> list[Table]:
    found = value_at(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def strings_at(value: object, *keys: str) -> list[str]:
    """A lone string counts as a list of one."""
    found = value_at(value, *keys)
    return [item for item in (found if isinstance(found, list) else [found]) if isinstance(item, str)]


def merged(below: Table, above: Table) -> Table:
    """Tables are merged key by key; any other value above wins."""
    both = {key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict)}
    return below | above | {key: merged(below[key], above[key]) for key in both}


def changed(table: object, keys: Keys, value: object) -> Any:
    """A copy with `value` at a path of keys."""
    if not keys:
        return value
    result = table_at(table) | {keys[0]: changed(value_at(table, keys[0]), keys[1:], value)}
    return {key: item for key, item in result.items() if item is not REMOVE}


def is_extension(old: object, new: object) -> bool:
    """Whether `new` is the list `old` with more at its end."""
    return isinstance(old, list) and isinstance(new, list | tuple) and repr(list(new[: len(old)])) == repr(old)


def _parse_jsonc(text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        plain = without_trailing_commas(without_comments(text))
        return json.loads(plain) if plain.strip() else {}


def _blank(match: re.Match[str]) -> str:
    return match[0] if match[1] is None else re.sub(r"[^\r\n]", " ", match[1])
