"""Where tooltare keeps its files. `TOOLTARE_HOME` moves all of them into one folder."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

CONFIG_NAME = "tooltare.toml"


def config_file() -> Path:
    """The user's own `tooltare.toml`, which need not exist."""
    return _folder("config") / CONFIG_NAME


def state_dir() -> Path:
    """What must last: the store, the undo journal, logins and stored results."""
    return _folder("state")


def cache_dir() -> Path:
    """What can be rebuilt: tool lists, vectors and token counts."""
    return _folder("cache")


def _folder(kind: Literal["config", "state", "cache"]) -> Path:
    if home := os.environ.get("TOOLTARE_HOME"):
        root = Path(home).expanduser().absolute()
        return root if kind == "config" else root / kind
    import platformdirs

    folders = platformdirs.PlatformDirs("tooltare", appauthor=False)
    return Path(getattr(folders, f"user_{kind}_dir"))


def find_program(name: str, path: Iterable[str] | None = None, cwd: str = "") -> str | None:
    """Each folder of PATH is asked by itself: given a bare name, Windows would try a repository's own copy first."""
    folders = filter(None, os.get_exec_path() if path is None else path) if Path(name).name == name else [""]
    return next(filter(None, (shutil.which(str(Path(cwd, folder, name).absolute())) for folder in folders)), None)
