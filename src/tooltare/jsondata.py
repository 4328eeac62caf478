"""Reading JSON whose shape nobody promised. A value of the wrong type reads as empty."""

import json
import re
from typing import Any

type JsonObject = dict[str, Any]


def as_object(value: object) -> JsonObject:
    """`value` if it is a JSON object, else an empty one."""
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def as_string(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**32 else 0


def as_text(value: object) -> str:
    """A string as it is, and anything else as compact JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def value_at(value: object, *keys: str) -> Any:
    """What a path of keys leads to, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def object_at(value: object, *keys: str) -> JsonObject:
    found = value_at(value, *keys)
    return found if isinstance(found, dict) else {}


def objects_at(value: object, *keys: str) -> list[JsonObject]:
    found = value_at(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def strings_at(value: object, *keys: str) -> list[str]:
    """A lone string counts as a list of one."""
    found = value_at(value, *keys)
    return [item for item in (found if isinstance(found, list) else [found]) if isinstance(item, str)]


def merged(below: JsonObject, above: JsonObject) -> JsonObject:
    """Tables are merged key by key; any other value above wins."""
    both = {key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict)}
    return below | above | {key: merged(below[key], above[key]) for key in both}


# Real arguments nest under 20 deep.
MAX_DEPTH = 128


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        if not (level := [item for items in inner for item in items if isinstance(item, dict | list)]):
            return False
    return True


JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_STRING_OR_CONSTANT = re.compile(rf"{JSON_STRING.pattern}|NaN|-?Infinity")
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..)|.)", re.IGNORECASE)


def mend(data: bytes) -> bytes:
    """Strict JSON from what lax writers emit: a cut emoji or a stray byte becomes U+FFFD, and NaN becomes null."""
    text = data.decode("utf-8-sig", "replace")
    json.loads(text, parse_int=str)  # raises for what is not JSON at all

    def mended(token: re.Match[str]) -> str:
        if not token[0].startswith('"'):
            return "null"
        return _ESCAPE.sub(lambda escape: "\\ufffd" if escape["half"] else escape[0], token[0])

    return _STRING_OR_CONSTANT.sub(mended, text).encode()
