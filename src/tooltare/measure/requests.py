"""Reading saved requests: a body, JSON Lines of them, a HAR file, or a client's transcript."""

import base64
import itertools
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.clients.claude_code import requests as claude_code
from tooltare.clients.codex import requests as codex
from tooltare.errors import TooltareError
from tooltare.files import decode, read_bytes
from tooltare.wire.fields import Json, string, table, tables
from tooltare.wire.request import APIS
from tooltare.wire.saved import SavedRequest, saved_in

# Several hundred requests that each fill a 200,000-token window.
MAX_BYTES = 512 * 2**20
STDIN = Path("-")
TRANSCRIPTS = (claude_code, codex)
SUFFIXES = (".json", ".jsonl", ".har")
PACKED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"BZh", b"\xfd7zXZ")
# One indented object, as `cat` joins them, or else one line.
_ENTRY = re.compile(r"(?:^|(?<=\n\}))\{\r?\n(?:[ \t].*\n)*+\}?|^.*\S", re.M)

type Row = tuple[str, Json]  # a place in the file, and what is there


class NoRequest(TooltareError):
    """The file is sound, but it holds no request to a model."""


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
        except NoRequest as error:
            problems.append(str(error))
        else:
            requests += saved.requests
            problems += saved.problems
    if not requests:
        raise NoRequest(problems[0])
    return Saved(tuple(requests), tuple(problems))


def _read(file: Path) -> Saved:
    if file != STDIN:
        return _saved(read_bytes(file, MAX_BYTES), str(file))
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TooltareError(f"stdin is over the limit of {MAX_BYTES // 2**20} MB. Pass a part of it.")
    return _saved(data, "stdin")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for suffix in SUFFIXES for file in path.glob(f"[!.]*{suffix}"))
    if not files:
        raise TooltareError(f"{path} is a folder with no {', '.join(SUFFIXES)} file. Name a saved request.")
    return files


def _saved(data: bytes, name: str) -> Saved:
    if data.startswith(PACKED):
        raise TooltareError(f"{name} is compressed. Unpack it first, or pipe it to `tooltare measure -`.")
    text = _text(data, name)
    problems: list[str] = []
    try:
        rows, fault = iter(_rows(_parsed(text))), None
    except ValueError as error:
        rows, fault = _log_rows(text, name, problems), error
    first = next(rows, ("", {}))
    rows = itertools.chain([first], rows)
    client = next((client for client in TRANSCRIPTS if client.is_transcript(first[1])), None)
    if client and not saved_in(first[1]):
        try:
            request = client.first_request(row for _, row in rows)
        except TooltareError as error:
            raise NoRequest(f"{name}: {error}") from None
        return Saved((replace(request, origin=f"{name}, first request"),), tuple(problems))
    requests = tuple(replace(found, origin=name + place) for place, row in rows if (found := saved_in(row)))
    if requests:
        return Saved(requests, tuple(problems))
    if fault and (problems or not first[1]):
        raise TooltareError(f"{name} {_cause(fault)}. Pass a whole request body, a log of them or a HAR file.")
    if "mcpServers" in first[1]:
        raise NoRequest(f"{name} is an MCP config, not a request. Run `tooltare audit --config {name}`.")
    raise NoRequest(f"{name} holds no request to a model. It must have the body of {APIS}.")


def _text(data: bytes, name: str) -> str:
    try:
        text = decode(data, name)
    except TooltareError:  # one line of a log can be damaged, and `_parsed` finds which
        text = data.decode("utf-8-sig", "surrogateescape")
    if not text.strip():
        raise TooltareError(f"{name} is empty. Pass a request body, a log of them or a HAR file.")
    return text


def _parsed(text: str) -> object:
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError("it nests too deeply") from None
    text.encode()
    return value


def _cause(error: ValueError, *, in_line: bool = False) -> str:
    if isinstance(error, UnicodeError):
        return "is not UTF-8 text"
    if not isinstance(error, json.JSONDecodeError):
        return f"can't be read: {error}"
    if not error.doc.lstrip().startswith(("{", "[")):
        return "is not JSON"
    if error.msg == "Extra data":
        return "has more text after its JSON"
    if error.msg.startswith("Unterminated") or not re.search(r"[\]}]", error.doc[error.pos :]):
        return "is cut short: its JSON never ends"
    place = f"column {error.colno}" if in_line else f"line {error.lineno}, column {error.colno}"
    return f"is not valid JSON ({error.msg.removesuffix(' at')} at {place})"


def _rows(document: object) -> list[Row]:
    if isinstance(document, list):
        return [(f", entry {at}", table(row)) for at, row in enumerate(document, 1)]
    entries = tables(table(table(document).get("log")).get("entries"))
    return [(f", entry {at}", _har_row(entry)) for at, entry in enumerate(entries, 1)] or [("", table(document))]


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


def _log_rows(text: str, name: str, problems: list[str]) -> Iterator[Row]:
    line, at = 1, 0
    for entry in _ENTRY.finditer(text):
        line, at = line + text.count("\n", at, entry.start()), entry.start()
        try:
            # A logger may put the time and level before the JSON.
            yield f":{line}", table(_parsed(entry[0][max(entry[0].find("{"), 0) :]))
        except ValueError as error:
            problems.append(f"{name}: skipped line {line}, which {_cause(error, in_line=True)}.")
