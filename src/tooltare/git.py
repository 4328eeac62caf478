"""What tooltare needs to know about the Git repository around a file or folder."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tooltare.paths import find_program

GIT_SECONDS = 10  # these commands only read the index and the ignore files
_YES, _NO = 0, 1  # any other exit code means that Git could not tell


def project_folders(folder: Path) -> list[Path]:
    """`folder` and its parents, nearest first, up to the root of its repository. The home is never a project."""
    home = Path.home().resolve()
    found = []
    for candidate in (folder, *folder.parents):
        if candidate in (home, candidate.parent):
            break
        found.append(candidate)
        if os.path.lexists(candidate / ".git"):
            break
    return found


def project_root(folder: Path) -> Path:
    """The root of the repository around `folder`, or `folder` itself where there is none."""
    folders = project_folders(folder)
    return folders[-1] if folders and os.path.lexists(folders[-1] / ".git") else folder


def repository_roots(folder: Path) -> list[Path]:
    """The root of the repository around `folder`. For a linked worktree, its main checkout comes first."""
    roots = [root for root in project_folders(folder) if os.path.lexists(root / ".git")]
    return [*filter(None, map(_main_checkout, roots)), *roots]


def is_tracked(path: Path) -> bool:
    """Whether Git tracks a file, or the file that it links to. When Git can't tell, the answer is yes."""

    def tracked(file: Path) -> bool:
        # `.git` is a file in a worktree or a submodule. A repository without an index tracks nothing yet.
        marks = (folder / name for folder in file.parents for name in (".git", ".git/index"))
        in_repository = any(map(os.path.isfile, marks))
        return in_repository and _exit_code(file, "--literal-pathspecs", "ls-files", "--error-unmatch") != _NO

    return any(map(tracked, {path.absolute().parent.resolve() / path.name, path.resolve()}))


def may_be_committed(path: Path) -> bool:
    """Whether what is written to a file could end up in a commit: it is tracked, or `git add .` would add it."""
    real = path.resolve()
    in_repository = any(os.path.lexists(folder / ".git") for folder in real.parents)
    return is_tracked(path) or (in_repository and not is_ignored(real))


def is_ignored(path: Path) -> bool:
    """Whether Git ignores a file, which need not exist. When Git can't tell, the answer is no."""
    return _exit_code(path.absolute(), "check-ignore", "--quiet") == _YES


def _exit_code(path: Path, *words: str) -> int | None:
    if not (git := find_program("git")):
        return None
    folder = next(folder for folder in path.parents if folder.is_dir())
    # A repository's own config can name a program to run as `core.fsmonitor`.
    command = [git, "-C", str(folder), "-c", "core.fsmonitor=false", *words, "--", path.relative_to(folder).as_posix()]
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS).returncode
    return None


def _main_checkout(root: Path) -> Path | None:
    """The main checkout must point back, or an unpacked archive could claim the trust that it has."""
    try:
        record = (root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()).resolve()
        back = (record / os.fsdecode((record / "gitdir").read_bytes()).strip()).resolve()
    except (OSError, ValueError):
        return None
    return record.parents[2] if back == root / ".git" and record.match(".git/worktrees/*") else None
