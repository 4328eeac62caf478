"""The built-in tool that reads a stored result back."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tooltare.errors import TooltareError
from tooltare.gateway.results import selection
from tooltare.gateway.results.parts import PartName, Parts
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.outline import as_json

NAME = f"{RESERVED_SERVER}.read_result"
PAGE_CHARS = 10_000
HEADING_CHARS = 120

DEFINITION: dict[str, Any] = {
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
        body = "\n".join(f"{place}: {selection.written(item)}" for place, item in hits)
    elif request.path or request.fields:
        body = selection.written(_selected(parts, request))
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
        return selection.written(value)[request.offset :][: request.limit]
    return _parsed(value) if isinstance(value, str) and not request.path else value


def _body(parts: Parts, request: ReadRequest) -> str:
    if not (body := parts.get(request.part or parts.main)):
        raise TooltareError(f"This result has no {request.part} part. Leave `part` out.")
    return body


def _parsed(text: str) -> Any:
    with suppress(msgspec.ValidationError):  # a number with more digits than Python reads
        if (found := as_json(text)) is not None:
            return selection.parse(found)
    return text


def _root(parts: Parts, request: ReadRequest) -> Any:
    if not (request.path or request.fields):
        return _parsed(parts.data(request.part or parts.main))
    value = _parsed(parts.data(request.part))
    if isinstance(value, str):
        raise TooltareError("This result is text, so it has no paths or fields. Use offset or search.")
    return selection.follow(value, request.path)


def _selected(parts: Parts, request: ReadRequest) -> Any:
    value = _root(parts, request)
    return selection.pick(value, request.fields) if request.fields else value


def _hits(parts: Parts, request: ReadRequest) -> list[tuple[str, Any]]:
    hits = list(selection.matches(_root(parts, request), request.search, request.path))
    if not request.fields:
        return hits
    records = [(place, item) for place, item in hits if isinstance(item, dict)]
    picked = selection.pick([item for _, item in records], request.fields)
    narrowed = dict(zip((place for place, _ in records), picked, strict=True))
    return [(place, narrowed.get(place, item)) for place, item in hits]
