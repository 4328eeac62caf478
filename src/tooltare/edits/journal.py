"""The one way to edit a user's files: each step is recorded first, so that it can be undone.

A step is a numbered folder of `state/journal`, with each file's content before and after, and a `step.json` that is
written last. The files are then replaced one by one, so a kill leaves each of them old or new, and `undo` takes either.
"""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from tooltare import paths
from tooltare.edits.change import Change, content_of
from tooltare.edits.steps import (
    FORMAT,
    STEP_FOLDERS,
    FixRecord,
    JournalStep,
    UndonePeriod,
    by_command,
    installs,
    journal_dir,
    read_steps,
    read_undone,
    undone_path,
)
from tooltare.errors import TooltareError
from tooltare.files import copy_owner, keep_out_of_git, private_dir, write_atomic
from tooltare.git import may_be_committed
from tooltare.store.trust import is_trusted, record_trust

KEPT_STEPS = 50  # with a run of the doctor as one, and besides every install that is still in place
LOCK_SECONDS = 30  # a step takes a fraction of a second
ATTEMPTS = 5  # a running client may save a file while a step is being written, and the step then starts again
_BUSY = "Another program keeps saving these files, so nothing was changed. Close the client, and run this again."


def apply(
    label: str,
    changes: Iterable[Change],
    *,
    client: str = "",
    moved: Mapping[str, str] | None = None,
    imported: Mapping[str, str] | None = None,
    fix: FixRecord | None = None,
) -> JournalStep:
    """Make the changes, in order, as one step. If one fails, the others are taken back."""
    changes = list(changes)
    with _locked():
        number = max((int(folder.name) for folder in journal_dir().glob(STEP_FOLDERS)), default=0) + 1
        for _ in range(ATTEMPTS):
            fresh = _fresh(changes)
            files = tuple(str(change.path) for change in fresh)
            names = None if moved is None else dict(moved)
            missing = {str(folder) for change in fresh for folder in change.path.parents if not folder.exists()}
            copied, folders = dict(imported or {}), tuple(sorted(missing, reverse=True))
            step = JournalStep(FORMAT, number, time.time(), label, files, client, names, copied, fix, folders)
            if not fresh:
                return step
            _record(step, fresh)
            if _write_all(fresh, undone=partial(_forget, step)):
                _prune()
                return step
        raise TooltareError(_BUSY)


def changes_of(step: JournalStep) -> list[Change]:
    return [
        Change(Path(file), content_of(step.copy(index, "before")), content_of(step.copy(index, "after")))
        for index, file in enumerate(step.files)
    ]


def revert(*steps: JournalStep) -> list[str]:
    """Take steps back, given oldest first, and say which newer changes were kept in their place."""
    with _locked():
        # The copies of a forgotten step are gone, and would read as files that never existed.
        steps = tuple(step for step in steps if step.record.exists())
        for _ in range(ATTEMPTS):
            changes, notes = reversal(*steps)
            if _write_all(changes):
                for step in reversed(steps):
                    _forget(step, keep_copies=bool(notes))
                    for folder in step.new_folders:
                        with suppress(OSError):  # it is no longer empty
                            Path(folder).rmdir()
                _record_undone(steps)
                return notes
        raise TooltareError(_BUSY)


def reversal(*steps: JournalStep) -> tuple[list[Change], list[str]]:
    """What `revert` would write, as one change for each file, and what it would say."""
    by_file: dict[Path, Change] = {}
    notes = []
    for step in reversed(steps):
        for index, change in reversed(list(enumerate(changes_of(step)))):
            later, copy = by_file.get(change.path.resolve()), step.copy(index, "before")
            reverse, clashes = taken_back(change, later.after if later else content_of(change.path), copy)
            by_file[change.path.resolve()] = replace(later, after=reverse.after) if later else reverse
            if clashes:
                notes.append(kept_note(change, clashes, copy))
    return [change for change in by_file.values() if change.before != change.after], notes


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
        with FileLock(lock := private_dir(journal_dir()) / "lock", timeout=LOCK_SECONDS, mode=0o600):
            copy_owner(lock.parent, lock)
            if may_be_committed(journal_dir() / "lock"):  # the state folder was made without its `.gitignore`
                keep_out_of_git(paths.state_dir())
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


def _record_undone(steps: Sequence[JournalStep]) -> None:
    """The sessions that ran with these fixes show a request that the client no longer sends."""
    if starts := {step.fix.client: step.time for step in reversed(steps) if step.fix}:
        periods = [*read_undone(), *(UndonePeriod(client, start, time.time()) for client, start in starts.items())]
        with suppress(OSError):  # the files are restored, so the undo has not failed
            write_atomic(undone_path(), msgspec.json.encode(periods[-KEPT_STEPS:]))


def _write_all(changes: list[Change], undone: Callable[[], None] = lambda: None) -> bool:
    """Write every change or none. Return False if a file was saved meanwhile. `undone` is called when none stands."""
    written: list[Change] = []
    try:
        for change in changes:
            if not change.write():
                break
            written.append(change)
    except TooltareError:
        _take_back(written)
        undone()
        raise
    if len(written) < len(changes):
        _take_back(written)
        undone()
        return False
    for change in changes:  # an edit that the user agreed to doesn't end their trust in a project's file
        if change.before and change.after and is_trusted(change.path, change.before):
            record_trust(change.path, change.after)
    return True


def _take_back(written: list[Change]) -> None:
    for change in reversed(written):
        if not any(change.reversed().onto(content_of(change.path))[0].write() for _ in range(ATTEMPTS)):
            raise TooltareError(f"Another program keeps saving {change.path}. Close it, then run `tooltare undo`.")


def _forget(step: JournalStep, *, keep_copies: bool = False) -> None:
    step.record.unlink(missing_ok=True)
    if not keep_copies:
        shutil.rmtree(step.folder, ignore_errors=True)


def _prune() -> None:
    steps = read_steps()
    needed = {step.number for client in {step.client for step in steps} for step in installs(client, steps)}
    for command in by_command(steps)[:-KEPT_STEPS]:
        for step in command:
            if step.number not in needed:
                _forget(step)
