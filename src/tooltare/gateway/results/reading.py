"""The built-in tool that reads a stored result back, by page, path, fields or search."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from tooltare.errors import TooltareError
from tooltare.gateway.results.parts import PartName, Parts
from tooltare.gateway.results.scan import scan
from tooltare.text import did_you_mean
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.outline import MAX_KEY_CHARS, as_json

RECORD_CHARS = 2000  # a larger item is searched piece by piece, so that one hit does not fill the page
CONTEXT_CHARS = 150
_STEP = re.compile(r"""\[(?P<slice>-?\d*:-?\d*|\*?)\]|\[(["'])(?P<quoted>.*?)\2\]|(?P<word>[^.\[\]]+)""")

# A decimal keeps the digits that the server wrote.
parse = msgspec.json.Decoder(float_hook=Raw).decode


def written(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def follow(value: Any, path: str) -> Any:
    """The value at `rows[0].owner`. A name applied to a list applies to each item; `[10:20]` is a slice."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in _STEP.finditer(path.removeprefix("$.")):
        if step["slice"] is None:
            value = _step(value, step["word"] or step["quoted"])
        elif not isinstance(value, list):
            raise TooltareError(f"{step[0]} needs a list, and there is none at that place in {path!r}.")
        elif ":" in step["slice"]:
            value = value[slice(*(int(bound) if bound.strip("-") else None for bound in step["slice"].split(":")))]
    return value


def _step(value: Any, key: str) -> Any:
    if isinstance(value, dict) and key in value:
        return value[key]
    if isinstance(value, list) and re.fullmatch(r"-?\d{1,18}", key):
        if not -len(value) <= int(key) < len(value):
            raise TooltareError(f"There is no item {key}: the list has {len(value):,}.")
        return value[int(key)]
    if isinstance(value, list) and any(isinstance(item, dict) and key in item for item in value):
        return [item.get(key) if isinstance(item, dict) else None for item in value]
    raise _no_field(key, value)


def _no_field(key: str, value: Any) -> TooltareError:
    records = value if isinstance(value, list) else [value]
    keys = list(dict.fromkeys(name for record in records[:100] if isinstance(record, dict) for name in record))
    short = [name for name in keys if len(name) <= MAX_KEY_CHARS]  # masking does not recognise half of a value
    present = f" The fields there: {', '.join(short[:30])}." if keys else " There is no object at that place."
    return TooltareError(f"There is no field {key[:100]!r}.{did_you_mean(key[:100], keys[:1000])}{present}")


def pick(value: Any, fields: Sequence[str]) -> Any:
    """Only these fields of an object or of each record in a list, which may be the largest list inside an object."""
    found: set[str] = set()

    def picked(record: Any) -> dict[str, Any]:
        kept = {}
        for field in fields:
            if isinstance(record, dict) and (field in record or re.split(r"[.\[]", field)[0] in record):
                try:
                    kept[field] = follow(record, field)
                except TooltareError:
                    continue
        found.update(kept)
        return kept

    chosen = [picked(record) for record in value] if isinstance(value, list) else picked(value)
    missing = [field for field in fields if field not in found]
    if not missing or value == []:
        return chosen
    if isinstance(value, dict) and (lists := list(_lists(value))):
        return pick(max(lists, key=len), fields)
    raise _no_field(missing[0], value)


def _lists(value: dict[str, Any]) -> Iterator[list[Any]]:
    for item in value.values():
        if isinstance(item, dict):
            yield from _lists(item)
        elif isinstance(item, list):
            yield item


def matches(value: Any, word: str, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each record, value or line that holds `word` in any case, after the place where it is."""
    if isinstance(value, str):
        yield from ((f"{path} offset {start}".lstrip(), line) for start, line in _lines(value, word))
    elif isinstance(value, list | dict):
        for key, item in enumerate(value) if isinstance(value, list) else value.items():
            place = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".removeprefix(".")
            text = written(item)
            if len(text) > RECORD_CHARS or (isinstance(item, list) and isinstance(value, dict)):
                yield from matches(item, word, place)
            elif _holds(text, word) or (isinstance(key, str) and _holds(key, word)):
                yield place, item


def _holds(text: str, word: str) -> bool:
    return word.lower() in text.lower() or ("\\" in text and bool(_pattern(word).search(text)))


@lru_cache(maxsize=1)
def _pattern(word: str) -> re.Pattern[str]:
    """Each character may also be a JSON escape, as in JSON Lines or JSON inside a string."""

    def either(letter: str) -> str:
        escapes = {json.dumps(form)[1:-1] for form in (letter, letter.swapcase())}
        return f"(?:{'|'.join(map(re.escape, [letter, *(text for text in escapes if text.startswith('\\'))]))})"

    return re.compile("".join(map(either, word)), re.IGNORECASE)


def _lines(text: str, word: str) -> Iterator[tuple[int, str]]:
    shown = 0
    for match in scan(_pattern(word), text):
        if match.end() > shown:
            low, high = max(0, match.start() - CONTEXT_CHARS), match.end() + CONTEXT_CHARS
            start = max(low, text.rfind("\n", low, match.start()) + 1)
            shown = end if (end := text.find("\n", match.end(), high)) >= 0 else high
            yield start, text[start:shown]


NAME = f"{RESERVED_SERVER}.read_result"
PAGE_CHARS = 10_000
HEADING_CHARS = 120

READ_RESULT: dict[str, Any] = {
    "name": "read_result",
    "description": "Read a large result that was stored under a handle: page through it, search it, or select fields."
    " In a script, the handle alone returns all the data.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "handle": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0, "description": "The character that the page starts at"},
            "limit": {"type": "integer", "minimum": 1, "description": f"Characters; a page has at most {PAGE_CHARS}"},
            "search": {"type": "string", "description": "Only the records or lines that hold this text, in any case"},
            "path": {"type": "string", "description": "A place in JSON data, such as rows[0].owner or rows[10:20]"},
            "fields": {"type": "array", "items": {"type": "string"}, "description": "Only these fields of each record"},
            "part": {"enum": ["text", "structured"], "description": "For a result that has both"},
        },
        "required": ["handle"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": True, "idempotentHint": True, "openWorldHint": False},
}


class ReadRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    handle: str
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] | None = None
    search: str = ""
    path: str = ""
    fields: tuple[str, ...] = ()
    part: PartName | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "ReadRequest":
        try:
            return msgspec.convert({k: v for k, v in arguments.items() if v is not None}, cls, strict=False)
        except msgspec.ValidationError as error:
            raise TooltareError(f"{error}. {NAME} takes {', '.join(cls.__struct_fields__)}.") from error


def page(parts: Parts, request: ReadRequest) -> str:
    """At most `PAGE_CHARS` characters: one line that says where the page is, then the page."""
    heading, body = "", _body(parts, request)
    if request.search:
        hits = _hits(parts, request)
        heading = f"Matches: {len(hits):,}. "
        body = "\n".join(f"{place}: {written(item)}" for place, item in hits)
    elif request.path or request.fields:
        body = written(_selected(parts, request))
    if request.offset > len(body):
        raise TooltareError(f"The offset {request.offset} is past the end: there are {len(body):,} characters.")
    end = min(len(body), request.offset + min(request.limit or PAGE_CHARS, PAGE_CHARS - HEADING_CHARS))
    onward = f"Partial; continue with offset={end}." if end < len(body) else "This is the end."
    return f"{heading}Characters {request.offset} to {end} of {len(body)}. {onward}\n{body[request.offset : end]}"


def data(parts: Parts, request: ReadRequest) -> Any:
    """What a script gets for the same request: values, with no heading and no limit but its own."""
    body = _body(parts, request)
    if request.search:
        return [item for _, item in _hits(parts, request)]
    value = _selected(parts, request) if request.path or request.fields else body
    if request.offset or request.limit:
        return written(value)[request.offset :][: request.limit]
    return _parsed(value) if isinstance(value, str) and not request.path else value


def _body(parts: Parts, request: ReadRequest) -> str:
    if not (body := parts.get(request.part or parts.main)):
        raise TooltareError(f"This result has no {request.part} part. Leave `part` out.")
    return body


def _parsed(text: str) -> Any:
    with suppress(msgspec.ValidationError):  # a number with more digits than Python reads
        if (found := as_json(text)) is not None:
            return parse(found)
    return text


def _root(parts: Parts, request: ReadRequest) -> Any:
    if not (request.path or request.fields):
        return _parsed(parts.data(request.part or parts.main))
    value = _parsed(parts.data(request.part))
    if isinstance(value, str):
        raise TooltareError("This result is text, so it has no paths or fields. Use offset or search.")
    return follow(value, request.path)


def _selected(parts: Parts, request: ReadRequest) -> Any:
    value = _root(parts, request)
    return pick(value, request.fields) if request.fields else value


def _hits(parts: Parts, request: ReadRequest) -> list[tuple[str, Any]]:
    hits = list(matches(_root(parts, request), request.search, request.path))
    if not request.fields:
        return hits
    records = [(place, item) for place, item in hits if isinstance(item, dict)]
    picked = pick([item for _, item in records], request.fields)
    narrowed = dict(zip((place for place, _ in records), picked, strict=True))
    return [(place, narrowed.get(place, item)) for place, item in hits]
