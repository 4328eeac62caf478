"""Reading JSON whose shape nobody promised. A value of the wrong type reads as empty."""

import json

from tooltare.protocol.messages import Json, table


def tables(value: object) -> list[Json]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def number(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**32 else 0


def content(value: object) -> list[Json]:
    """A message's content as typed parts, whether it came as a string, one part or a list."""
    entries = value if isinstance(value, list) else [value]
    parts = ({"type": "text", "text": entry} if isinstance(entry, str) else entry for entry in entries)
    return [part for part in parts if isinstance(part, dict)]


def as_text(value: object) -> str:
    """A string as it is, and anything else as compact JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def unknown_part(part: Json) -> str:
    """The text to count for a part of a type that is not known here, less its bookkeeping and opaque payloads."""
    return as_text(_readable(part))


def _readable(value: object) -> object:
    if isinstance(value, list):
        return [_readable(entry) for entry in value]
    if not isinstance(value, dict):
        return "" if isinstance(value, str) and len(value) > 1000 and " " not in value else value
    return {key: _readable(entry) for key, entry in value.items() if key not in ("cache_control", "id", "status")}


def error_of(event: Json) -> str | None:
    """The message of an error, which all four APIs put under the same key."""
    error = event.get("error")
    return (string(table(error).get("message")) or as_text(error)) if error else None
