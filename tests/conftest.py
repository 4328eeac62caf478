import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings

from tooltare.clients.registry import TERMINAL_NAMES

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("TOOLTARE_TEST_SHARED", Path(__file__).parents[2] / "shared"))
# Variables that would lead tooltare or a client back to the real user's files, providers or proxies.
OUTSIDE = (
    "TOOLTARE",
    "XDG_",
    "CLAUDE",
    "ANTHROPIC",
    "CODEX",
    "OPENAI",
    "OPENCODE",
    "GEMINI",
    "GOOGLE_",
    "HF_HOME",
    "OTEL_",
)


@pytest.fixture(scope="session")
def path_without_clients(tmp_path_factory):
    """`install` and `doctor` start a client that is on PATH, and only the isolated tests may start a real one."""
    folders = []
    for folder in map(Path, os.get_exec_path()):
        if any(shutil.which(client, path=folder) for client in TERMINAL_NAMES):
            programs, folder = folder.iterdir(), tmp_path_factory.mktemp("bin")
            for program in (program for program in programs if program.stem not in TERMINAL_NAMES):
                with suppress(OSError):  # Windows may refuse links
                    (folder / program.name).symlink_to(program)
        folders.append(str(folder))
    return os.pathsep.join(folders)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, path_without_clients):
    """Every test gets a throwaway home, state folder and working folder, and no model download."""
    root = tmp_path_factory.mktemp("user")
    for name in list(os.environ):
        if name.startswith(OUTSIDE) and not name.startswith("TOOLTARE_TEST"):
            monkeypatch.delenv(name)
    for folder in ("home", "project"):
        (root / folder).mkdir()
    for name, folder in [("HOME", ""), ("USERPROFILE", ""), ("APPDATA", "Roaming"), ("LOCALAPPDATA", "Local")]:
        monkeypatch.setenv(name, str(root / "home" / folder))
    monkeypatch.setenv("TOOLTARE_HOME", str(root / "tooltare"))
    monkeypatch.setenv("PATH", path_without_clients)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(root / "project")
    yield root / "home"
    # The script engine unpacks 60 MB. Left on disk, a run's 2 GB of these can stall the writes of later tests.
    shutil.rmtree(root / "tooltare" / "cache" / "sandbox", ignore_errors=True)


@pytest.fixture
def project(home):
    """The working folder."""
    return home.parent / "project"


@pytest.fixture(scope="session")
def shared():
    """The folder of sample data and tools that is kept outside the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the sample data: set TOOLTARE_TEST_SHARED to its folder")
    return SHARED


@pytest.fixture
def cli():
    """Run the real command in its own process."""

    def run(*words, stdin="", env=None):
        command = [sys.executable, "-m", "tooltare", *map(str, words)]
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", env=os.environ | (env or {}), timeout=100
        )

    return run
