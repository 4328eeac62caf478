"""What tooltare needs to know about the Git repository around a folder."""

import os
from pathlib import Path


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


def repository_roots(folder: Path) -> list[Path]:
    """The root of the repository around `folder`. For a linked worktree, its main checkout comes first."""
    roots = [root for root in project_folders(folder) if os.path.lexists(root / ".git")]
    return [*filter(None, map(_main_checkout, roots)), *roots]


def _main_checkout(root: Path) -> Path | None:
    """The main checkout must point back, or an unpacked archive could claim the trust that it has."""
    try:
        record = (root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()).resolve()
        back = (record / os.fsdecode((record / "gitdir").read_bytes()).strip()).resolve()
    except (OSError, ValueError):
        return None
    return record.parents[2] if back == root / ".git" and record.match(".git/worktrees/*") else None
