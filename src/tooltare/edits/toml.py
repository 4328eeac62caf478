"""Edits to TOML, a statement at a time.

tomlkit only sees single statements. Given a whole file, it takes the comments above a table as part of the table
before, and would delete them with it.
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tomlkit

from tooltare.documents import REMOVE, Keys, changed, is_extension

LINE_WIDTH = 100  # a longer list gets a line for each item

_STRING = r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*+"|\'[^\']*+\''
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*|[\[\]{{}}\n]|\Z", re.DOTALL)
_KEY = re.compile(rf"(?:{_STRING}|[^=])*+")


@dataclass(frozen=True)
class _Statement:
    text: str
    table: Keys
    key: Keys | None  # empty for a table's header; None for a comment or a blank line

    @property
    def path(self) -> Keys:
        return self.table + (self.key or ())

    def is_under(self, keys: Keys) -> bool:
        return self.key is not None and self.path[: len(keys)] == keys


def edited(text: str, changes: Mapping[Keys, object], newline: str) -> str:
    statements = _statements(text + newline if text and not text.endswith("\n") else text)
    for keys, value in changes.items():
        holder = next((i for i, s in enumerate(statements) if s.key and keys[: len(s.path)] == s.path), None)
        if holder is not None and (value is not REMOVE or statements[holder].path != keys):
            old = statements[holder]
            statements[holder] = _Statement(_rewritten(old, keys, value, newline), old.table, old.key)
            continue
        statements = _without(statements, keys)
        if value is not REMOVE:
            _insert(statements, keys, value, newline)
    return "".join(statement.text for statement in statements)


def _statements(text: str, table: Keys = ()) -> list[_Statement]:
    found = []
    start = depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] not in ("\n", "") or depth or token.end() == start:
            continue
        written, start = text[start : token.end()], token.end()
        key: Keys | None = None
        if written.lstrip().startswith("["):
            table, key = _only_path(written), ()
        elif written.strip() and not written.lstrip().startswith("#"):
            key = _only_path(f"{_KEY.findall(written)[0]}= 0")
        found.append(_Statement(written, table, key))
    return found


def _only_path(statement: str) -> Keys:
    keys: list[str] = []
    value: Any = tomllib.loads(statement)
    while isinstance(value, dict) and value:
        [(key, value)] = value.items()
        keys.append(key)
    return tuple(keys)


def _without(statements: list[_Statement], keys: Keys) -> list[_Statement]:
    """Comments stay, and so come to be in the table before. The blank lines in a table go with it."""
    kept: list[_Statement] = []
    for statement in statements:
        gap = not statement.text.strip() and statement.table[: len(keys)] == keys
        if statement.is_under(keys) or (gap and not (kept and kept[-1].text.strip())):
            continue
        table = statement.table if statement.key is not None else kept[-1].table if kept else ()
        kept.append(_Statement(statement.text, table, statement.key))
    return kept


def _insert(statements: list[_Statement], keys: Keys, value: object, newline: str) -> None:
    parent = keys[:-1]
    siblings = [i for i, s in enumerate(statements) if s.is_under(parent)]
    beside = [i for i in siblings if len(statements[i].table) <= len(parent)]
    if not isinstance(value, dict) and beside:
        at = beside[-1] + 1
        text = _pair(keys[len(statements[at - 1].table) :], value)
    elif not isinstance(value, dict) and not parent:
        at = _top(statements)
        text = _pair(keys, value) + ("\n" if at < len(statements) else "")
    else:
        header, table = (keys, value) if isinstance(value, dict) else (parent, {keys[-1]: value})
        # After its last sibling, unless keys of another table follow that one.
        at = siblings[-1] + 1 if siblings else len(statements)
        if next((s.key for s in statements[at:] if s.key is not None), ()):
            at = len(statements)
        gap = "\n" if at and statements[at - 1].text.strip() else ""
        text = f"{gap}[{_dotted(header)}]\n" + "".join(_pair((key,), item) for key, item in table.items())
    statements[at:at] = _statements(text.replace("\n", newline), statements[at - 1].table if at else ())


def _top(statements: list[_Statement]) -> int:
    """Before the first table and the comments that lead up to it."""
    at = next((i for i, statement in enumerate(statements) if statement.key is not None), None)
    while at and statements[at - 1].text.strip():
        at -= 1
    return len(statements) if at is None else at


def _dotted(keys: Keys) -> str:
    return ".".join(tomlkit.key(key).as_string() for key in keys)


def _pair(keys: Keys, value: object) -> str:
    item = _item(value)
    if isinstance(value, list | tuple) and len(item.as_string()) > LINE_WIDTH:
        item.multiline(True)
    return f"{_dotted(keys)} = {item.as_string()}\n"


def _item(value: Any) -> Any:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_dotted((key,))} = {_item(item).as_string()}" for key, item in value.items())
        return tomlkit.value(f"{{ {pairs} }}" if pairs else "{}")
    if isinstance(value, list | tuple):
        return tomlkit.array(f"[{', '.join(_item(item).as_string() for item in value)}]")
    if isinstance(value, str):  # tomlkit writes an escape character as `\e`, which only TOML 1.1 reads
        escaped = re.sub(
            r"[\x00-\x1f\x7f]", lambda match: f"\\u{ord(match[0]):04x}", re.sub(r'["\\]', r"\\\g<0>", value)
        )
        return tomlkit.value(f'"{escaped}"')
    return tomlkit.item(value)


def _rewritten(statement: _Statement, keys: Keys, value: Any, newline: str) -> str:
    """A `key = value` statement that holds `keys`, perhaps inside an inline table."""
    label: str = _KEY.findall(statement.text)[0]
    document: Any = tomlkit.parse(f"value{statement.text[len(label) :]}")
    old, inner = document.unwrap()["value"], keys[len(statement.path) :]
    if not inner and is_extension(old, value):
        for item in value[len(old) :]:
            document["value"].append(_item(item))
    else:
        document["value"] = _item(changed(old, inner, value))
    return label + re.sub(r"\r?\n", newline, document.as_string().removeprefix("value"))
