"""Reading saved requests: a body, JSON Lines of them, a HAR file, or a client's transcript."""

import itertools
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from tooltare.clients.claude_code import requests as claude_code
from tooltare.clients.codex import requests as codex
from tooltare.errors import TooltareError
from tooltare.files import read_bytes, read_stream
from tooltare.measure.rows import ADVICE, Rows
from tooltare.wire.request import APIS
from tooltare.wire.saved import SavedRequest, saved_in

# Several hundred requests that each fill a 200,000-token window.
MAX_BYTES = 512 * 2**20
STDIN = Path("-")
TRANSCRIPTS = (claude_code, codex)
SUFFIXES = (".json", ".jsonl", ".har")
NAMED_LINES = 5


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
    client = next((client for client in TRANSCRIPTS if client.is_transcript(first)), None)
    if client and not saved_in(first):
        try:
            request = client.first_request(row for _, row in rows)
        except TooltareError as error:
            raise NoRequest(f"{name}: {error}") from None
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
        raise NoRequest(f"{name} is an MCP config, not a request. Run `tooltare audit --config {name}`.")
    raise NoRequest(f"{name} holds no request to a model. It must have the body of {APIS}.")


def _passed_over(name: str, lines: list[str]) -> list[str]:
    """A log can hold many other events, so they share one message."""
    more = f" and {len(lines) - NAMED_LINES:,} more" if len(lines) > NAMED_LINES else ""
    return [f"{name}: no request to a model on line {', '.join(lines[:NAMED_LINES])}{more}."] if lines else []
