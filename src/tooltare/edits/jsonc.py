"""Edits to JSON with comments, as splices into its text."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from tooltare.documents import REMOVE, Keys, is_extension, without_comments, without_trailing_commas

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class _Member:
    key: str | None  # None in an array
    start: int
    value_start: int
    end: int
    comma: int | None


@dataclass(frozen=True)
class _Style:
    newline: str
    step: str  # one level of indentation
    commented: bool  # False spares a large plain file the search for comments

    def bare(self, text: str) -> str:
        return without_comments(text) if self.commented else text

    def plain(self, text: str) -> str:
        return without_trailing_commas(self.bare(text)) if self.commented else text

    def written(self, value: object, indent: str | None) -> str:
        """On one line when there is no `indent`."""
        text = json.dumps(value, indent=None if indent is None else self.step, ensure_ascii=False)
        return text.encode(errors="backslashreplace").decode().replace("\n", self.newline + (indent or ""))


def edited(text: str, changes: Mapping[Keys, object], newline: str) -> str:
    first_indent = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    style = _Style(newline, first_indent[1] if first_indent else "  ", commented=not _is_plain_json(text))
    bare = style.bare(text)
    if not bare.strip():
        text += f"{newline if text.strip() and not text.endswith('\n') else ''}{{}}{newline}"
        bare = style.bare(text)
    start, end = bare.index("{"), bare.rindex("}") + 1
    return text[:start] + _edit(text[start:end], list(changes.items()), "", style) + text[end:]


def _is_plain_json(text: str) -> bool:
    try:
        json.loads(text)
    except json.JSONDecodeError:
        return False
    return True


def _edit(text: str, changes: list[tuple[Keys, object]], indent: str, style: _Style) -> str:
    """`text` is one object, on a line that starts with `indent`. Changes below one key share a pass over it."""
    for (key, deeper), group in groupby(changes, lambda change: (change[0][0], len(change[0]) > 1)):
        if not deeper:
            for _, value in group:
                text = _remove(text, key, style) if value is REMOVE else _set(text, key, value, indent, style)
            continue
        member = _find(text, key, style)
        if member is None or text[member.value_start] != "{":
            text = _set(text, key, {}, indent, style)
            member = _find(text, key, style)
            assert member
        inner = [(keys[1:], value) for keys, value in group]
        value = _edit(text[member.value_start : member.end], inner, _indent(text, member.start, indent), style)
        text = text[: member.value_start] + value + text[member.end :]
    return text


def _members(text: str, style: _Style) -> list[_Member]:
    bare, plain = style.bare(text), style.plain(text)
    members = []
    at = _skip(bare, 1)
    while at < len(text) - 1:
        start, key = at, None
        if text[0] == "{":
            key, at = _DECODER.raw_decode(plain, at)
            at = _skip(bare, _skip(bare, at) + 1)
        _, end = _DECODER.raw_decode(plain, at)
        after = _skip(bare, end)
        comma = after if bare[after] == "," else None
        members.append(_Member(key, start, at, end, comma))
        at = after if comma is None else _skip(bare, comma + 1)
    return members


def _skip(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at


def _find(text: str, key: str, style: _Style) -> _Member | None:
    """Of a key that is written twice, the last counts."""
    return next((member for member in reversed(_members(text, style)) if member.key == key), None)


def _indent(text: str, at: int, on_first_line: str) -> str:
    line = text.rfind("\n", 0, at) + 1
    return text[line : _skip(text, line)] if line else on_first_line


def _set(text: str, key: str, value: Any, indent: str, style: _Style) -> str:
    member = _find(text, key, style)
    if member is None:
        return _append(text, f"{style.written(key, None)}: ", value, indent, style)
    indent = _indent(text, member.start, indent)
    written = text[member.value_start : member.end]
    old = json.loads(style.plain(written))
    if is_extension(old, value):
        for item in value[len(old) :]:
            written = _append(written, "", item, indent, style)
    else:
        written = style.written(value, indent if "\n" in text else None)
    return text[: member.value_start] + written + text[member.end :]


def _append(text: str, label: str, value: object, indent: str, style: _Style) -> str:
    members = _members(text, style)
    last = members[-1] if members else None
    head = text[:-1].rstrip(" \t\r\n")
    closing = text[len(head) :]
    if last and last.comma is None:
        head = f"{head[: last.end]},{head[last.end :]}"
    trailing = "," if last and last.comma is not None else ""
    if last and "\n" not in text:
        return f"{head} {label}{style.written(value, None)}{trailing}{closing}"
    inner = _indent(text, last.start, indent + style.step) if last else indent + style.step
    closing = closing if "\n" in closing else style.newline + indent + text[-1]
    return f"{head}{style.newline}{inner}{label}{style.written(value, inner)}{trailing}{closing}"


def _remove(text: str, key: str, style: _Style) -> str:
    """Comments around the member stay."""
    while (members := _members(text, style)) and (member := next((m for m in members if m.key == key), None)):
        comma = members[-2].comma if member.comma is None and len(members) > 1 else member.comma
        start, end = member.start, member.end
        if comma is not None:
            text = text[:comma] + text[comma + 1 :]
            start, end = (start - 1, end - 1) if comma < start else (start, end)
        head, tail = text[:start].rstrip(" \t"), text[end:].lstrip(" \t")
        whole_line = head.endswith("\n") and tail.startswith(("\n", "\r\n"))
        text = head + tail.partition("\n")[2] if whole_line else text[:start] + tail
    return text
