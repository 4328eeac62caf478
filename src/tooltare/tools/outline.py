"""The shape of JSON data, written as a type. It is inferred from samples, so a megabyte costs one quick scan."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw

from tooltare.jsondata import mend

SAMPLES = 24
NULL_SEARCH_ITEMS = 1000
MAX_DEPTH = 5
MAX_KEYS = 24
MAX_KEY_CHARS = 40
LONG_STRING = 200

_KINDS = {"{": "dict", "[": "list", '"': "str", "t": "bool", "f": "bool", "n": "None"}
_value = msgspec.json.Decoder(Raw).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_members = msgspec.json.Decoder(dict[str, Raw]).decode


def as_json(text: str) -> Raw | None:
    """`text` as unparsed JSON, if it is an object or array. What a lax writer got wrong in it is mended."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("{}", "[]"):
        return None
    with suppress(ValueError, RecursionError):
        return _value(text)
    with suppress(ValueError, RecursionError):
        return _value(mend(text.encode()))
    return None


def joined(texts: Sequence[str]) -> str:
    """A result's text blocks as a script gets them: some servers send a list as one JSON block for each item."""
    records = len(texts) > 1 and all(as_json(text) is not None for text in texts)
    return f"[{','.join(texts)}]" if records else "\n".join(texts)


def outline(data: Raw, max_chars: int = 600) -> str:
    """For example `{rows: list[{id: str, amount: float | None, note?: str}] (4,000 items)}`."""
    depth = MAX_DEPTH
    while len(text := _union([data], depth)) > max_chars and depth > 1:
        depth -= 1
    return text


def _kind(value: Raw) -> str:
    if kind := _KINDS.get(chr(memoryview(value)[0])):
        return kind
    return "int" if bytes(value).lstrip(b"-").isdigit() else "float"


def _spread(values: Sequence[Raw]) -> Sequence[Raw]:
    if len(values) <= SAMPLES:
        return values
    return [values[step * (len(values) - 1) // (SAMPLES - 1)] for step in range(SAMPLES)]


def _sample(items: Sequence[Raw]) -> Sequence[Raw]:
    """A rare null is what breaks a script, so items that hold one are looked for."""
    if len(items) <= SAMPLES:
        return items
    return [*_spread(items), *_spread([item for item in items[:NULL_SEARCH_ITEMS] if b"null" in bytes(item)])]


def _union(values: Sequence[Raw], depth: int) -> str:
    groups: dict[str, list[Raw]] = defaultdict(list)
    for value in values:
        groups[_kind(value)].append(value)
    if "float" in groups:
        groups.pop("int", None)
    return " | ".join(_group(kind, groups[kind], depth) for kind in sorted(groups, key="None".__eq__))


def _group(kind: str, values: list[Raw], depth: int) -> str:
    if kind == "str" and (longest := max(map(len, values))) > LONG_STRING:
        return f"str (about {round(longest, -2):,} characters)"
    if kind == "list" and depth:
        items = [item for value in values for item in _items(value)]
        count = f" ({len(items):,} items)" if len(values) == 1 and len(items) > 1 else ""
        return f"list[{_union(_sample(items), depth - 1)}]{count}" if items else "[]"
    return _object([_members(value) for value in values], depth) if kind == "dict" and depth else kind


def _object(objects: list[dict[str, Raw]], depth: int) -> str:
    columns: dict[str, list[Raw]] = defaultdict(list)
    for members in objects:
        for key, value in members.items():
            columns[key].append(value)
    if len(columns) > MAX_KEYS:
        samples = _spread([values[0] for values in columns.values()])
        if len({_kind(value) for value in samples} - {"None"}) == 1 and len(columns) > 2 * MAX_KEYS:
            return f"dict[str, {_union(samples, depth - 1)}] ({len(columns):,} keys)"
    fields = [
        f"{_key(key)}{'?' if len(values) < len(objects) else ''}: {_union(values, depth - 1)}"
        for key, values in list(columns.items())[:MAX_KEYS]
    ]
    more = [f"... {len(columns) - MAX_KEYS:,} more keys"] if len(columns) > MAX_KEYS else []
    return "{" + ", ".join(fields + more) + "}"


def _key(key: str) -> str:
    # Whole or not at all: a key can be private data, and masking does not recognise half of a value.
    if len(key) > MAX_KEY_CHARS:
        return "<long key>"
    return key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
