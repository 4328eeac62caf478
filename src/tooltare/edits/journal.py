"""The one way to edit a user's files: each step is recorded first, so that it can be undone.

A step is a numbered folder of `state/journal`, with each file's content before and after, and a `step.json` that is
written last. The files are then replaced one by one, so a kill leaves each of them old or new, and `undo` takes either.
"""

import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tooltare.edits.change import Change, content_of
from tooltare.edits.steps import FORMAT, STEP_FOLDERS, JournalStep, installs, journal_dir, read_steps
from tooltare.errors import TooltareError
from tooltare.files import private_dir, write_atomic
from tooltare.store.trust import is_trusted, record_trust

KEPT_STEPS = 50  # and every install that is still in place
LOCK_SECONDS = 30  # a step takes a fraction of a second


def apply(
    label: str, changes: Iterable[Change], *, client: str = "", moved: Mapping[str, str] | None = None
) -> JournalStep:
    """Make the changes, in order, as one step. If one fails, the others are taken back."""
    with _locked():
        fresh = _fresh(changes)
        number = max((int(folder.name) for folder in journal_dir().glob(STEP_FOLDERS)), default=0) + 1
        files = tuple(str(change.path) for change in fresh)
        step = JournalStep(FORMAT, number, time.time(), label, files, client, None if moved is None else dict(moved))
        if fresh:
            _record(step, fresh)
            try:
                _write_all(fresh)
            except TooltareError:
                _forget(step)
                raise
            _prune()
        return step


def changes_of(step: JournalStep) -> list[Change]:
    return [
        Change(Path(file), content_of(step.copy(index, "before")), content_of(step.copy(index, "after")))
        for index, file in enumerate(step.files)
    ]


def revert(step: JournalStep) -> list[str]:
    """Take a step back, and say which newer changes were kept in its place."""
    with _locked():
        if not step.record.exists():  # its copies are gone, and would read as files that never existed
            return []
        changes, notes = reversal(step)
        _write_all(changes)
        _forget(step, keep_copies=bool(notes))
        return notes


def reversal(step: JournalStep) -> tuple[list[Change], list[str]]:
    """What `revert` would write and say."""
    changes, notes = [], []
    for index, change in reversed(list(enumerate(changes_of(step)))):
        copy = step.copy(index, "before")
        reverse, clashes = taken_back(change, content_of(change.path), copy)
        if reverse.before != reverse.after:
            changes.append(reverse)
        if clashes:
            notes.append(kept_note(change, clashes, copy))
    return changes, notes


def taken_back(change: Change, current: bytes | None, copy: Path) -> tuple[Change, list[str]]:
    """The reverse of a change, made to `current`. `copy` is the journal's copy of the file before it."""
    try:
        return change.reversed().onto(current)
    except TooltareError as error:
        raise TooltareError(f"{error} Mend it and try again.{_earlier(change, copy)}") from error


def kept_note(change: Change, clashes: list[str], copy: Path) -> str:
    return f"Kept what changed since in {change.path}: {', '.join(clashes)}.{_earlier(change, copy)}"


def _earlier(change: Change, copy: Path) -> str:
    return f" The earlier file is {copy}." if change.before is not None else ""


@contextmanager
def _locked() -> Iterator[None]:
    from filelock import FileLock

    try:
        with FileLock(private_dir(journal_dir()) / "lock", timeout=LOCK_SECONDS, mode=0o600):
            yield
    except OSError as error:
        raise TooltareError(f"Can't use the journal in {journal_dir()}: {error.strerror or error}") from error


def _fresh(changes: Iterable[Change]) -> list[Change]:
    """One change for each file, on top of whatever a running client wrote while the user read the diff."""
    by_file: dict[Path, Change] = {}
    for change in changes:
        earlier = by_file.get(change.path.resolve())
        now, clashes = change.onto(earlier.after if earlier else content_of(change.path))
        if clashes:
            raise TooltareError(f"{change.path} changed meanwhile ({', '.join(clashes)}). Run the command again.")
        if earlier:
            now = Change(earlier.path, earlier.before, now.after, earlier.private or now.private)
        by_file[change.path.resolve()] = now
    return [change for change in by_file.values() if change.before != change.after]


def _record(step: JournalStep, changes: list[Change]) -> None:
    for index, change in enumerate(changes):
        for side, content in (("before", change.before), ("after", change.after)):
            if content is not None:
                write_atomic(step.copy(index, side), content)
    write_atomic(step.record, msgspec.json.encode(step))


def _write_all(changes: list[Change]) -> None:
    for done, change in enumerate(changes):
        try:
            change.write()
        except TooltareError:
            for made in reversed(changes[:done]):
                made.reversed().write()
            raise
    for change in changes:  # an edit that the user agreed to doesn't end their trust in a project's file
        if change.before and change.after and is_trusted(change.path, change.before):
            record_trust(change.path, change.after)


def _forget(step: JournalStep, *, keep_copies: bool = False) -> None:
    step.record.unlink(missing_ok=True)
    if not keep_copies:
        shutil.rmtree(step.folder, ignore_errors=True)


def _prune() -> None:
    steps = read_steps()
    needed = {step.number for client in {step.client for step in steps} for step in installs(client, steps)}
    for step in steps[:-KEPT_STEPS]:
        if step.number not in needed:
            _forget(step)
