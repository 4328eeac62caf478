"""Reading the journal's steps. The gateway does so at its start, so this module imports no editor."""

from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Literal

import msgspec

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import read_bytes

# A field may be added with a default. Any other change needs a new number, and a reader for each earlier one.
FORMAT = 1
STEP_FOLDERS = "[0-9]" * 6


class _Versioned(msgspec.Struct, frozen=True):
    format: int


class RemovedName(msgspec.Struct, frozen=True):
    """Something that a fix took out of the model's reach. A tool's name is `server.tool`."""

    kind: Literal["server", "tool", "builtin", "skill", "agent"]
    name: str


class FixRecord(msgspec.Struct, frozen=True):
    """Which of the doctor's fixes a step is."""

    run: str  # the same for all the fixes of one run, which `undo` takes back together
    client: str
    check: str
    subject: str
    removed: tuple[RemovedName, ...] = ()


class JournalStep(_Versioned, frozen=True):
    """The record of one command's edits, or of one fix of the doctor. Copies of the files are kept beside it."""

    number: int
    time: float
    label: str
    files: tuple[str, ...]
    client: str = ""  # set by `install` and `uninstall`
    moved: dict[str, str] | None = None  # set by `install`: each server's name here, and its name in the client
    imported: dict[str, str] = {}  # set by `import` and `install`: each server that it wrote, and the entry it copied
    fix: FixRecord | None = None  # set by `doctor --fix`
    new_folders: tuple[str, ...] = ()  # made for its files, innermost first

    @property
    def folder(self) -> Path:
        return journal_dir() / f"{self.number:06}"

    @property
    def record(self) -> Path:
        return self.folder / "step.json"

    def copy(self, index: int, side: str) -> Path:
        """Where one of its files is kept as it was "before" or "after". There is none of a file that didn't exist."""
        return self.folder / f"{index}.{side}"


class UndonePeriod(msgspec.Struct, frozen=True):
    """A time in which a client had fixes of the doctor that have since been undone."""

    client: str
    start: float
    end: float


def journal_dir() -> Path:
    return paths.state_dir() / "journal"


def undone_path() -> Path:
    return journal_dir() / "undone.json"


def read_undone() -> list[UndonePeriod]:
    """Oldest first. They only make an estimate better, so a missing or damaged file reads as none."""
    with suppress(TooltareError, msgspec.DecodeError):
        return msgspec.json.decode(read_bytes(undone_path()), type=list[UndonePeriod])
    return []


def read_steps() -> list[JournalStep]:
    """Oldest first."""
    return [_read(file) for file in sorted(journal_dir().glob(f"{STEP_FOLDERS}/step.json"))]


def by_command(steps: list[JournalStep]) -> list[list[JournalStep]]:
    """The steps, with those of one run of the doctor together."""
    return [list(group) for _, group in groupby(steps, lambda step: step.fix.run if step.fix else step.number)]


def fix_named(name: str, steps: list[JournalStep]) -> JournalStep:
    """The doctor's fix that is still in place and has this subject or this number."""
    fixes = [(step, step.fix) for step in steps if step.fix]
    found = [pair for pair in fixes if pair[1].subject == name] or [p for p in fixes if str(p[0].number) == name]
    if len(found) == 1:
        return found[0][0]
    if not fixes:
        raise TooltareError("No fix of the doctor is in place.")
    choices = "".join(f"\n{step.number:>4}  {fix.subject} ({fix.check}, {fix.client})" for step, fix in found or fixes)
    problem = f"Several fixes are about {name!r}" if found else f"No fix is about {name!r}"
    raise TooltareError(f"{problem}. Give the number of one of these:{choices}")


def installs(client: str, steps: list[JournalStep]) -> list[JournalStep]:
    """A client's installs since its last uninstall."""
    found: list[JournalStep] = []
    for step in steps:
        if step.client == client:
            found = [] if step.moved is None else [*found, step]
    return found


def _read(file: Path) -> JournalStep:
    content = read_bytes(file)
    try:
        if msgspec.json.decode(content, type=_Versioned).format > FORMAT:
            raise TooltareError(f"{file} was written by a later tooltare. Upgrade to read it.")
        return msgspec.json.decode(content, type=JournalStep)
    except msgspec.DecodeError as error:
        raise TooltareError(f"{file} is damaged: {error}. Move its folder away to go on without that step.") from error
