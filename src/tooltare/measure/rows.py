"""A file as JSON objects: one document, the entries of an array or a HAR file, or the lines of a log."""

import base64
import json
import re
from collections.abc import Iterator

from tooltare.errors import TooltareError
from tooltare.files import decode
from tooltare.protocol.messages import Json, table
from tooltare.wire.fields import string, tables

PACKED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"BZh", b"\xfd7zXZ")
ADVICE = "Pass a whole request body, a log of them or a HAR file."
# A file that opens with this many lines of something else is no log of requests, and could have millions more.
MAX_OPENING_LINES = 10_000
# One indented object, as `cat` joins them, or else one line.
_ENTRY = re.compile(r"(?:^|(?<=\n\}))\{\r?\n(?:[ \t].*\n)*+\}?|^.*\S", re.M)

type Row = tuple[str, Json]  # a place in the file, and what is there


class Rows:
    """Read as it is iterated, so `problems` is whole only at the end."""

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
                yield f":{line}", table(_parsed(entry[0][max(entry[0].find("{"), 0) :]))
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
        return ((f", entry {at}", table(row)) for at, row in enumerate(document, 1))
    if entries := tables(table(table(document).get("log")).get("entries")):
        return ((f", entry {at}", _har_row(entry)) for at, entry in enumerate(entries, 1))
    return iter([("", table(document))])


def _har_row(entry: Json) -> Json:
    request = table(entry.get("request"))
    reply = _har_text(table(table(entry.get("response")).get("content")))
    return {"url": request.get("url"), "body": _har_text(table(request.get("postData"))), "response": reply}


def _har_text(content: Json) -> str:
    text = string(content.get("text"))
    try:
        return base64.b64decode(text).decode() if content.get("encoding") == "base64" else text
    except ValueError:  # an image, or another reply that is not a model's
        return ""
