"""Config files as data: TOML, and JSON with comments and trailing commas."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, Final

from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.jsondata import JsonObject, object_at, value_at

type Keys = tuple[str, ...]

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


def parse_document(text: str, path: Path) -> JsonObject:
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


def read_document(path: Path) -> JsonObject:
    return parse_document(read_text(path), path)


def read_if_present(path: Path) -> JsonObject:
    return read_document(path) if path.is_file() else {}


def changed(table: object, keys: Keys, value: object) -> Any:
    """A copy with `value` at a path of keys."""
    if not keys:
        return value
    result = object_at(table) | {keys[0]: changed(value_at(table, keys[0]), keys[1:], value)}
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


# What a web page or a word processor puts in place of a quote or a space.
_PASTED = re.compile("[\u00a0\u200b\u2018\u2019\u201c\u201d\u3000]")


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause, _, place = str(error).partition(" (at ")
        line = match[1] if (match := re.match(r"line (\d+)", place)) else text.count("\n") + 1
        written = "".join(text.split("\n")[int(line) - 1 : int(line)])
        raise TooltareError(f"{path}:{line}: {cause}.{_syntax_hint(cause, written)}") from error


def _syntax_hint(cause: str, line: str) -> str:
    if "\r" in line.rstrip("\r"):
        return " Save the file with LF or CRLF line ends."
    if "\\" in cause or "hex value" in cause:
        return " Put a Windows path in single quotes."
    if pasted := _PASTED.search(line):
        return f" The line holds U+{ord(pasted[0]):04X}: retype it with plain quotes and spaces."
    return " Remove the Markdown fence." if line.lstrip().startswith("```") else ""
