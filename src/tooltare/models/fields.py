"""Reading the fields that all four model APIs have in common: a message's content, and an error."""

from tooltare.jsondata import JsonObject, as_object, as_string, as_text


def content(value: object) -> list[JsonObject]:
    """A message's content as typed parts, whether it came as a string, one part or a list."""
    entries = value if isinstance(value, list) else [value]
    parts = ({"type": "text", "text": entry} if isinstance(entry, str) else entry for entry in entries)
    return [part for part in parts if isinstance(part, dict)]


def unknown_part(part: JsonObject) -> str:
    """The text to count for a part of a type that is not known here, less its bookkeeping and opaque payloads."""
    return as_text(_readable(part))


def _readable(value: object) -> object:
    if isinstance(value, list):
        return [_readable(entry) for entry in value]
    if not isinstance(value, dict):
        return "" if isinstance(value, str) and len(value) > 1000 and " " not in value else value
    return {key: _readable(entry) for key, entry in value.items() if key not in ("cache_control", "id", "status")}


def error_of(event: JsonObject) -> str | None:
    """The message of an error, which all four APIs put under the same key."""
    error = event.get("error")
    return (as_string(as_object(error).get("message")) or as_text(error)) if error else None
