"""The built-in tool that reads a stored result back, by page, path, fields or search."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import batched, chain
from operator import getitem
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import parse_exactly
from tooltare.gateway.results import selection
from tooltare.gateway.results.matching import Found, find_in_json, find_in_text
from tooltare.gateway.results.parts import PartName, Parts, Reading
from tooltare.gateway.results.selection import Place, path_of, written
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.outline import as_json

NAME = f"{RESERVED_SERVER}.read_result"
PAGE_CHARS = 10_000
HEADING_CHARS = 120  # besides any notes
PARSED_TOGETHER = 200  # matches; parsing each alone takes twice as long, and parsing all at once holds up other threads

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


@dataclass(frozen=True)
class View:
    """The text that a request selects, which `offset` and `limit` then page through."""

    body: str
    notes: str = ""

    def page(self, request: ReadRequest) -> str:
        """At most `PAGE_CHARS` characters: one line that says where the page is, then the page."""
        body, start = self.body, request.offset
        if start > len(body):
            raise TooltareError(f"The offset {start} is past the end: there are {len(body):,} characters.")
        end = min(len(body), start + min(request.limit or PAGE_CHARS, PAGE_CHARS - HEADING_CHARS - len(self.notes)))
        onward = f"Partial; continue with offset={end}." if end < len(body) else "This is the end."
        return f"{self.notes}Characters {start} to {end} of {len(body)}. {onward}\n{body[start:end]}"


def view(parts: Parts, request: ReadRequest) -> View:
    """What the model reads for a request."""
    body = _body(parts, request)
    if request.search:
        search = _Search(parts, request)
        lines = search.lines()
        return View("\n".join(lines), f"Matches: {len(lines):,}. {search.note}")
    if not (request.path or request.fields):
        return View(body)
    value = _at_path(parts, request)
    if not request.fields:
        return View(written(value))
    passed_over = ", ".join(path[:60] for path in selection.lists_below(value, request.fields)[:5])
    note = f"These are the top object's fields; for a list's, add path ({passed_over}). " if passed_over else ""
    return View(written(selection.pick(value, request.fields)), note)


def data(parts: Parts, request: ReadRequest) -> Any:
    """What a script gets for the same request: values, with no heading and no limit but its own."""
    value: Any = _body(parts, request)
    if request.search:
        return _Search(parts, request).values()
    if request.path or request.fields:
        value = _at_path(parts, request)
        value = selection.pick(value, request.fields) if request.fields else value
    elif not (request.offset or request.limit):
        return _parsed(parts.reading(request.part))
    return written(value)[request.offset :][: request.limit] if request.offset or request.limit else value


def _body(parts: Parts, request: ReadRequest) -> str:
    if not (body := parts.get(request.part or parts.main)):
        raise TooltareError(f"This result has no {request.part} part. Leave `part` out.")
    return body


def _parsed(reading: Reading) -> Any:
    return parse_exactly(as_json(reading.text) or reading.text.encode()) if reading.is_json else reading.text


def _at_path(parts: Parts, request: ReadRequest) -> Any:
    reading = parts.reading(request.part)
    if not reading.is_json:
        raise TooltareError("This result is text, so it has no paths or fields. Use offset or search.")
    value = _parsed(reading)
    if reading.mixed_blocks and (not request.path or request.path.lstrip("$.")[:1].isidentifier()):
        # With one JSON block beside prose, `rows` can only mean `[0].rows`.
        blocks = [block for block in value if isinstance(block, dict | list)]
        value = blocks[0] if len(blocks) == 1 else value
    return selection.follow(value, request.path)


class _Search:
    """The matches of one request. They are looked for in the data, and then in any part that the data leaves out."""

    def __init__(self, parts: Parts, request: ReadRequest) -> None:
        self.note = ""
        self._request = request
        self._reading = parts.reading(request.part)
        if request.path:
            value = _at_path(parts, request)
            self._reading = Reading(written(value), is_json=not isinstance(value, str))
        elif request.fields and not self._reading.is_json:
            _at_path(parts, request)  # raises, since text has no fields
        elif not self._reading.is_json:
            self._reading = Reading(parts.get(request.part or "text"), is_json=False)  # so that offsets are a page's
        find = find_in_json if self._reading.is_json else find_in_text
        self._found = list(find(self._reading.text, request.search))
        self._in_data = bool(self._found) and self._reading.is_json
        if not request.path:
            self._search_parts(parts)

    def _search_parts(self, parts: Parts) -> None:
        asked = self._request.part
        for part in (asked,) if asked else ("text", "structured"):
            text = parts.get(part)
            # When the data has matches, a part that is JSON is taken for the same data over again.
            if not text or text == self._reading.text or (self._in_data and not self._is_prose(parts, part)):
                continue
            if not (found := list(find_in_text(text, self._request.search))):
                continue
            if not self._found:
                self._found = found
                self.note = "" if part == (asked or parts.main) else f'Offsets are in part="{part}". '
            elif self._in_data:
                self.note = f'The text part has {len(found):,} too: add part="text". '

    def _is_prose(self, parts: Parts, part: PartName) -> bool:
        """Whether this part is text that the data does not hold."""
        return part == "text" and self._reading.text == parts.structured and not parts.reading("text").is_json

    def lines(self) -> list[str]:
        if self._request.fields and self._in_data:
            return [f"{path_of(place, self._request.path)}: {written(item)}" for place, item in self._records().items()]
        return [line for some in batched(self._found, PARSED_TOGETHER) for line in self._lines(some)]

    def values(self) -> list[Any]:
        return list(self._records().values()) if self._in_data else [found.text for found in self._found]

    def _label(self, found: Found) -> str:
        path = path_of(found.place, self._request.path)
        return path or "$" if found.offset is None else f"{path} offset {found.offset}".lstrip()

    def _lines(self, matches: Sequence[Found]) -> Iterator[str]:
        texts = ",".join(found.text for found in matches if found.is_json)
        values = iter(_parsed(Reading(f"[{texts}]", is_json=True)))
        for found in matches:
            yield f"{self._label(found)}: {self._shown(found, next(values)) if found.is_json else found.text}"

    def _shown(self, found: Found, value: Any) -> str:
        """On one line with its escapes decoded, unless the match is in the spacing or in an escape itself."""
        compact, word = written(value), self._request.search.lower()
        if word in compact.lower() or word not in found.text.lower():
            return compact
        return " ".join(map(str.strip, found.text.splitlines()))

    def _records(self) -> dict[Place, Any]:
        """The record around each match, once, cut to the requested fields."""
        root, fields = _parsed(self._reading), self._request.fields
        levels: dict[Place, bool] = {}

        def at(place: Place) -> Any:
            return reduce(getitem, place, root)

        def holds_records(place: Place) -> bool:
            """Whether the items of the list at this place have the fields. One of them may lack an optional one."""
            if place not in levels:
                levels[place] = not fields or any(selection.fields_of(item, fields) for item in at(place))
            return levels[place]

        def record_around(place: Place) -> Place:
            ends = range(2 if self._reading.mixed_blocks else 1, len(place) + 1)
            items = (place[:end] for end in ends if isinstance(place[end - 1], int) and holds_records(place[: end - 1]))
            objects = (place[:end] for end in range(len(place) + 1) if selection.fields_of(at(place[:end]), fields))
            return next(chain(items, objects), place)

        records = {place: at(place) for place in dict.fromkeys(record_around(found.place) for found in self._found)}
        if not fields:  # a match in a long string that no list holds gives its line, and not the whole string
            lines = {found.place for found in self._found if found.offset is not None} & records.keys()
            records = {place: item for place, item in records.items() if place not in lines}
            return records | {(*one.place, one.offset or 0): one.text for one in self._found if one.place in lines}
        selection.pick(root, fields)  # raises for a field that nothing has
        return {
            place: selection.fields_of(item, fields) if isinstance(item, dict) else item
            for place, item in records.items()
        }
