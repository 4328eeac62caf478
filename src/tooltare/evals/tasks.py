"""The task file, and whether a trial did what a task asks."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from tooltare.config.parse import first_fault, line_of
from tooltare.documents import parse_toml
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.gateway.trial import TrialCall
from tooltare.jsondata import JsonObject, as_objects, as_text
from tooltare.settings import Section
from tooltare.text import compact_json, did_you_mean
from tooltare.tools.rules import Rules

MAX_FILE_BYTES = 16 * 2**20
_HEADER = re.compile(r"""(?m)^[ \t]*\[\[[ \t]*["']?task["']?[ \t]*\]\]""")


class ExpectedCall(Section, frozen=True):
    tool: str  # `server.tool`, with `*` as in a lane, or the name of a client's built-in tool
    args: JsonObject = {}  # the call has at least these
    matches: dict[str, str] = {}  # a regular expression for each of these arguments

    def __str__(self) -> str:
        patterns = (f"{name} ~ {pattern}" for name, pattern in self.matches.items())
        return " ".join([self.tool, *([compact_json(self.args)] if self.args else []), *patterns])

    def is_met_by(self, call: TrialCall) -> bool:
        spellings = Rules([self.tool, self.tool.replace("-", "_")])  # some clients send `-` as `_`
        named = spellings.matches(call.server, call.tool) if call.server else self.tool == call.tool
        if call.status == "failed" or not named or not _contains(call.arguments, self.args):
            return False
        return all(re.search(pattern, as_text(call.arguments.get(name))) for name, pattern in self.matches.items())


class Task(Section, frozen=True):
    """A prompt, and what must hold when the agent has finished."""

    prompt: str
    calls: tuple[ExpectedCall, ...] = ()
    answer: str | None = None  # a regular expression on the last message
    check: str | None = None  # a shell command that exits 0 in the trial's copy of the project

    def missing_calls(self, made: Sequence[TrialCall]) -> list[ExpectedCall]:
        """The expected calls that were not made. Order does not matter, and one call meets one expectation."""
        meeting = [[at for at, call in enumerate(made) if expected.is_met_by(call)] for expected in self.calls]
        used_by: dict[int, int] = {}

        def assign(expectation: int, tried: set[int]) -> bool:
            """A call that a looser expectation took is handed over, if another call can replace it there."""
            for call in meeting[expectation]:
                if call not in tried:
                    tried.add(call)
                    if call not in used_by or assign(used_by[call], tried):
                        used_by[call] = expectation
                        return True
            return False

        return [expected for at, expected in enumerate(self.calls) if not assign(at, set())]


def by_key(tasks: Sequence[Task]) -> dict[str, Task]:
    """Each task under a key that changes whenever it does, so that a kept trial is never taken for an edited task's."""
    keyed: dict[str, Task] = {}
    copies: Counter[str] = Counter()
    for task in tasks:
        digest = hashlib.sha256(msgspec.json.encode(task, order="sorted")).hexdigest()[:16]
        copies[digest] += 1
        keyed[f"{digest}-{copies[digest]}"] = task
    return keyed


def _contains(given: object, wanted: object) -> bool:
    """Whether a value is as wanted. A table may have more keys, at any depth."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and _contains(given[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_contains, given, wanted))
    # TOML reads an unquoted date as a date, and JSON has it as text.
    return bool(given == msgspec.to_builtins(wanted)) and isinstance(given, bool) == isinstance(wanted, bool)


def read_tasks(path: Path) -> list[Task]:
    """The tasks of a file, or an error that gives the line at fault."""
    text = read_text(path, MAX_FILE_BYTES)
    document = parse_toml(text, path)
    for key in document.keys() - {"task"}:
        hint = did_you_mean(key, ["task"]) or " Begin each task with [[task]]."
        raise TooltareError(f"{path}:{line_of((key,), text)}: unknown key {key!r}.{hint}")
    tables = document.get("task")
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise TooltareError(f"{path}:{line_of(('task',), text)}: there is no task here. Begin each with [[task]].")
    starts = [header.start() for header in _HEADER.finditer(text)]
    if len(starts) != len(tables):  # they are written inline, or a prompt quotes a header
        starts = [0] * len(tables)
    for number, (table, start) in enumerate(zip(tables, starts, strict=True), 1):
        for keys, cause in _faults(table):
            line = text.count("\n", 0, start) + line_of(keys, text[start:])
            raise TooltareError(f"{path}:{line}: task {number}: {cause}")
    return msgspec.convert(tables, list[Task])


def _faults(table: JsonObject) -> Iterator[tuple[tuple[str, ...], str]]:
    """The keys that lead to each fault of a task, and its cause. The Nth call is found as the Nth key `tool`."""
    for at, written in enumerate(as_objects(table.get("calls"))):
        if fault := first_fault(written, ExpectedCall):
            yield ("calls", *["tool"] * (at + (fault[0] != ("tool",))), *fault[0]), fault[1]
    if fault := first_fault(table, Task):
        yield fault
        return
    task = msgspec.convert(table, Task)
    for key in ("prompt", "answer", "check"):
        if key in table and not table[key].strip():
            yield (key,), f"`{key}` is empty."
    if not (task.calls or task.answer or task.check):
        yield (), "nothing says when it passes. Add `calls`, `answer` or `check`."
    patterns: dict[tuple[str, ...], str] = {("answer",): task.answer or ""}
    for at, call in enumerate(task.calls, 1):
        place = ("calls", *["tool"] * at)
        patterns |= {(*place, "matches", name): pattern for name, pattern in call.matches.items()}
        if not call.tool.strip() or call.tool.strip().startswith("!"):
            yield place, "`tool` must name a tool, such as `tracker.get_issue`."
    for keys, pattern in patterns.items():
        if "\b" in pattern:
            yield keys, f"TOML reads the \\b in `{keys[-1]}` as a backspace. Put the expression in single quotes."
        try:
            re.compile(pattern)
        except re.error as error:
            yield keys, f"`{keys[-1]}` is not a regular expression: {error}."
