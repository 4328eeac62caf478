"""Reading the journal's steps. The gateway does so at its start, so this module imports no editor."""

from pathlib import Path

import msgspec

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import read_bytes

# A field may be added with a default. Any other change needs a new number, and a reader for each earlier one.
FORMAT = 1
STEP_FOLDERS = "[0-9]" * 6


class _Versioned(msgspec.Struct, frozen=True):
    format: int


class JournalStep(_Versioned, frozen=True):
    """The record of one command's edits. Copies of the files are kept beside it."""

    number: int
    time: float
    label: str
    files: tuple[str, ...]
    client: str = ""  # set by `install` and `uninstall`
    moved: dict[str, str] | None = None  # set by `install`: each server's name here, and its name in the client
    imported: dict[str, str] = {}  # set by `import` and `install`: each server that it wrote, and the entry it copied

    @property
    def folder(self) -> Path:
        return journal_dir() / f"{self.number:06}"

    @property
    def record(self) -> Path:
        return self.folder / "step.json"

    def copy(self, index: int, side: str) -> Path:
        """Where one of its files is kept as it was "before" or "after". There is none of a file that didn't exist."""
        return self.folder / f"{index}.{side}"


def journal_dir() -> Path:
    return paths.state_dir() / "journal"


def read_steps() -> list[JournalStep]:
    """Oldest first."""
    return [_read(file) for file in sorted(journal_dir().glob(f"{STEP_FOLDERS}/step.json"))]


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
