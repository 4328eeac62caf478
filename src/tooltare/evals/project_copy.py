"""A trial's own copy of the project."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tooltare.errors import TooltareError
from tooltare.git import GIT_SECONDS
from tooltare.paths import find_program

# A large repository with its dependencies installed has a few hundred thousand files, and a few gigabytes.
MAX_FILES = 500_000
MAX_BYTES = 10 * 2**30


def check_copyable(root: Path) -> None:
    """Refuse a folder that is no project, before any money is spent."""
    advice = "Run this in the project's folder, or in an empty one."
    if Path.home().resolve().is_relative_to(root):
        raise TooltareError(f"Each trial runs in a copy of the working folder, and {root} holds your home. {advice}")
    size = 0
    for count, entry in enumerate(_walk(root, skipped=None), 1):
        size += entry.stat(follow_symlinks=False).st_size
        if count > MAX_FILES or size > MAX_BYTES:
            limits = f"{MAX_FILES:,} files or {MAX_BYTES // 2**30} GB"
            raise TooltareError(f"Each trial runs in a copy of {root}, which has over {limits}. {advice}")


def copy_project(root: Path, copy: Path) -> None:
    """Copy ignored files too: they hold the user's local rules, and what a `check` needs to run."""
    copy.mkdir(parents=True)
    try:
        for entry in _walk(root, skipped=copy.parent):
            source = Path(entry.path)
            target = copy / source.relative_to(root)
            if entry.name == ".git" and _leads_outside(source, root):
                _init_repository(target.parent)
            elif entry.is_symlink():
                # A link into the project must lead into the copy, or a write through it would reach the original.
                leads_to = Path(os.path.realpath(source))
                inside = leads_to.is_relative_to(root)
                place = os.path.relpath(leads_to, source.parent) if inside else leads_to
                target.symlink_to(place, target_is_directory=entry.is_dir())
            elif entry.is_dir():
                target.mkdir()
            elif stat.S_ISREG(entry.stat().st_mode):
                shutil.copy2(source, target)
    except OSError as error:
        raise TooltareError(f"Can't copy {error.filename} for a trial: {error.strerror}.") from error


def _walk(folder: Path, skipped: Path | None) -> Iterator[os.DirEntry[str]]:
    """Everything below a folder, parents first. Links are not followed."""
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise TooltareError(f"Can't copy {folder} for a trial: {error.strerror}.") from error
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif Path(entry.path) != skipped:
            yield entry
            yield from _walk(Path(entry.path), skipped)


def _leads_outside(git: Path, root: Path) -> bool:
    """In a worktree or a submodule, `.git` is a file that names a folder. A commit in the copy would change that."""
    if not git.is_file():
        return not git.resolve().is_relative_to(root)
    place = Path(os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip())
    return place.is_absolute() or not (git.parent / place).resolve().is_relative_to(root)


def _init_repository(folder: Path) -> None:
    if git := find_program("git"):
        subprocess.run([git, "init", "--quiet", str(folder)], capture_output=True, timeout=GIT_SECONDS)
