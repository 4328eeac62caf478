"""Reading saved requests: a body, JSON Lines of them, a HAR file, or a client's transcript."""

import base64
import itertools
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.clients.registry import terminal_clients
from tooltare.errors import NoRequestError, TooltareError
from tooltare.files import decode, read_bytes, read_stream
from tooltare.jsondata import JsonObject, as_object, as_objects, as_string
from tooltare.models.request import APIS
from tooltare.models.saved import SavedRequest, saved_in

PACKED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"BZh", b"\xfd7zXZ")
ADVICE = "Pass a whole request body, a log of them or a HAR file."
# A file that opens with this many lines of something else is no log of requests, and could have millions more.
MAX_OPENING_LINES = 10_000
# One indented object, as `cat` joins them, or else one line.
_ENTRY = re.compile(r"(?:^|(?<=\n\}))\{\r?\n(?:[ \t].*\n)*+\}?|^.*\S", re.M)

type Row = tuple[str, JsonObject]  # a place in the file, and what is there


class Rows:
    """A file as JSON objects: one document, the entries of an array or a HAR file, or the lines of a log.

    The file is read as it is iterated, so `problems` is complete only at the end.
    """

    def __init__(self, data: bytes, name: str) -> None:
        if data.startswith(PACKED):
            raise TooltareError(f"{name} is compressed. Unpack it first, or pipe it to `tooltare measure -`.")
        try:
            self._text = decode(data, name)
        except TooltareError:  # one line of a log can be damaged, and `_parsed` finds which
            self._text = data.decode("utf-8-sig", "surrogateescape")
        if not self._text or self._text.isspace():
            raise TooltareError(f"{name} is empty. {ADVICE}")
        self._name = name
        self.problems: list[str] = []  # the lines that were skipped
        self.fault = ""  # why it is not one JSON document

    def __iter__(self) -> Iterator[Row]:
        try:
            return _rows(_parsed(self._text))
        except ValueError as error:
            self.fault = _cause(error)
            return self._lines()

    def _lines(self) -> Iterator[Row]:
        text, line, at = self._text, 1, 0
        for number, entry in enumerate(_ENTRY.finditer(text)):
            if number == len(self.problems) == MAX_OPENING_LINES:
                return
            line, at = line + text.count("\n", at, entry.start()), entry.start()
            try:
                # A logger may put the time and level before the JSON.
                yield f":{line}", as_object(_parsed(entry[0][max(entry[0].find("{"), 0) :]))
            except ValueError as error:
                self.problems.append(f"{self._name}: skipped line {line}, which {_cause(error, in_line=True)}.")


def _parsed(text: str) -> object:
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError("it nests too deeply") from None
    if not text.isascii():
        text.encode()  # fails on the bytes that were not UTF-8
    return value


def _cause(error: ValueError, *, in_line: bool = False) -> str:
    if isinstance(error, UnicodeError):
        return "is not UTF-8 text"
    if not isinstance(error, json.JSONDecodeError):
        return f"can't be read: {error}"
    if not re.match(r"\s*[{[]", error.doc):
        return "is not JSON"
    if error.msg == "Extra data":
        return "has more text after its JSON"
    if error.msg.startswith("Unterminated") or not re.search(r"[\]}]", error.doc[error.pos :]):
        return "is cut short: its JSON never ends"
    place = f"column {error.colno}" if in_line else f"line {error.lineno}, column {error.colno}"
    return f"is not valid JSON ({error.msg.removesuffix(' at')} at {place})"


def _rows(document: object) -> Iterator[Row]:
    if isinstance(document, list):
        return ((f", entry {at}", as_object(row)) for at, row in enumerate(document, 1))
    if entries := as_objects(as_object(as_object(document).get("log")).get("entries")):
        return ((f", entry {at}", _har_row(entry)) for at, entry in enumerate(entries, 1))
    return iter([("", as_object(document))])


def _har_row(entry: JsonObject) -> JsonObject:
    request = as_object(entry.get("request"))
    reply = _har_text(as_object(as_object(entry.get("response")).get("content")))
    return {"url": request.get("url"), "body": _har_text(as_object(request.get("postData"))), "response": reply}


def _har_text(content: JsonObject) -> str:
    text = as_string(content.get("text"))
    try:
        return base64.b64decode(text).decode() if content.get("encoding") == "base64" else text
    except ValueError:  # an image, or another reply that is not a model's
        return ""


# Several hundred requests that each fill a 200,000-token window.
MAX_BYTES = 512 * 2**20
STDIN = Path("-")
SUFFIXES = (".json", ".jsonl", ".har")
NAMED_LINES = 5


@dataclass(frozen=True)
class Saved:
    requests: tuple[SavedRequest, ...]  # never empty
    problems: tuple[str, ...] = ()  # the lines that were skipped


def read_requests(*paths: Path) -> Saved:
    """The requests in these files and folders. Among several files, one that holds none is only a problem."""
    files = [file for path in paths for file in _files(path)]
    requests: list[SavedRequest] = []
    problems: list[str] = []
    for file in files:
        try:
            saved = _read(file)
        except NoRequestError as error:
            problems.append(str(error))
        else:
            requests += saved.requests
            problems += saved.problems
    if not requests:
        raise NoRequestError(problems[0])
    return Saved(tuple(requests), tuple(problems))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for suffix in SUFFIXES for file in path.glob(f"[!.]*{suffix}"))
    if not files:
        raise TooltareError(f"{path} is a folder with no {', '.join(SUFFIXES)} file. Name a saved request.")
    return files


def _read(file: Path) -> Saved:
    name = "stdin" if file == STDIN else str(file)
    try:
        return _saved(Rows(_bytes(file), name), name)
    except MemoryError:
        raise TooltareError(f"{name} does not fit in memory. Pass a part of it.") from None


def _bytes(file: Path) -> bytes:
    return read_stream(sys.stdin.buffer, "stdin", MAX_BYTES) if file == STDIN else read_bytes(file, MAX_BYTES)


def _saved(source: Rows, name: str) -> Saved:
    rest = iter(source)
    opening = list(itertools.islice(rest, 1))
    rows, first = itertools.chain(opening, rest), opening[0][1] if opening else {}
    client = next((client for client in terminal_clients() if client.is_transcript(first)), None)
    if client and not saved_in(first):
        try:
            request = client.first_request(row for _, row in rows)
        except TooltareError as error:
            raise NoRequestError(f"{name}: {error}") from None
        return Saved((replace(request, origin=f"{name}, first request"),), tuple(source.problems))
    requests, others = [], []
    for place, row in rows:
        if found := saved_in(row):
            requests.append(replace(found, origin=name + place))
        elif source.fault:
            others.append(place.removeprefix(":"))
    if requests:
        return Saved(tuple(requests), (*source.problems, *_passed_over(name, others)))
    if source.fault and (source.problems or not first):
        raise TooltareError(f"{name} {source.fault}. {ADVICE}")
    if "mcpServers" in first:
        raise NoRequestError(f"{name} is an MCP config, not a request. Run `tooltare audit --config {name}`.")
    raise NoRequestError(f"{name} holds no request to a model. It must have the body of {APIS}.")


def _passed_over(name: str, lines: list[str]) -> list[str]:
    """A log can hold many other events, so they share one message."""
    more = f" and {len(lines) - NAMED_LINES:,} more" if len(lines) > NAMED_LINES else ""
    return [f"{name}: no request to a model on line {', '.join(lines[:NAMED_LINES])}{more}."] if lines else []
