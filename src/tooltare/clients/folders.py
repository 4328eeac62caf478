"""Where clients and their files are on each system."""

import os
import sys
from pathlib import Path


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
    """A program's folder among those that an administrator manages. An absolute path stands as it is."""
    return by_system(
        linux=Path("/etc", linux),
        macos=Path("/Library/Application Support", macos),
        windows=from_variable("PROGRAMDATA", Path("C:/ProgramData")) / windows,
    )
