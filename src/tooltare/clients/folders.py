"""Where clients and their files are on each system."""

import os
import shutil
import sys
from collections.abc import Iterable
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


def find_program(name: str, path: Iterable[str] | None = None, cwd: str = "") -> str | None:
    """Each folder of PATH is asked by itself: given a bare name, Windows would try a repository's own copy first."""
    folders = filter(None, os.get_exec_path() if path is None else path) if Path(name).name == name else [""]
    return next(filter(None, (shutil.which(str(Path(cwd, folder, name).absolute())) for folder in folders)), None)


def from_variable(name: str, default: Path) -> Path:
    return Path(value).expanduser().absolute() if (value := os.environ.get(name)) else default


def xdg_config() -> Path:
    return from_variable("XDG_CONFIG_HOME", Path.home() / ".config")


def by_system(*, linux: Path, macos: Path, windows: Path) -> Path:
    return {"darwin": macos, "win32": windows}.get(sys.platform, linux)


def application_data() -> Path:
    """Where desktop programs keep their settings."""
    return by_system(
        linux=xdg_config(),
        macos=Path.home() / "Library/Application Support",
        windows=from_variable("APPDATA", Path.home() / "AppData/Roaming"),
    )


def machine_wide(*, linux: str, macos: str, windows: str) -> Path:
    """A program's folder among those that an administrator manages."""
    return by_system(
        linux=Path("/etc", linux),
        macos=Path("/Library/Application Support", macos),
        windows=from_variable("PROGRAMDATA", Path("C:/ProgramData")) / windows,
    )
