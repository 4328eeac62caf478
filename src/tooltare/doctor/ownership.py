"""Whose a file is, which decides whether a fix may edit it. In doubt, it is shared."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tooltare.clients.context import PromptSources
from tooltare.paths import find_program

GIT_SECONDS = 10
_YES, _NO = 0, 1  # any other exit code of git is a failure to tell


def is_local(context: PromptSources, path: Path) -> bool:
    """Whether a file is this user's alone and is read only in this project."""
    if not context.in_project(path) or path.resolve() != path:
        return False
    return not _checked_in(path) if ".local." in path.name else _git(path, "check-ignore", "--quiet") == _YES


def is_shared(context: PromptSources, path: Path) -> bool:
    """Whether a file is in the project and may have other readers than this user."""
    return context.in_project(path) and not is_local(context, path)


def is_personal(context: PromptSources, path: Path) -> bool:
    """Whether a file is this user's alone and is read in every project. One that is linked in has other readers."""
    home = context.home()
    if not home or not path.is_relative_to(home) or any(map(path.is_relative_to, context.setup.plugins.values())):
        return False
    real = path.resolve()
    return real == home.resolve() / path.relative_to(home) and not _checked_in(real)


def _checked_in(path: Path) -> bool:
    marks = (folder / name for folder in path.parents for name in (".git", ".git/index"))
    tracks_files = any(map(os.path.isfile, marks))
    return tracks_files and _git(path, "ls-files", "--error-unmatch") != _NO


def _git(path: Path, *words: str) -> int | None:
    if not (git := find_program("git")):
        return None
    folder = next(folder for folder in path.parents if folder.is_dir())
    # A repository's own config can name a program for `core.fsmonitor`.
    command = [git, "-C", str(folder), "-c", "core.fsmonitor=false", *words, "--", path.relative_to(folder).as_posix()]
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS).returncode
    return None
