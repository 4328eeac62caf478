"""Users' files, and programs that stand in for clients."""

import json
import os
import sys
from pathlib import Path

import pytest
import tomlkit

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs scripts that run as programs, and links")


def save(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomlkit.dumps(document) if path.suffix == ".toml" else json.dumps(document), encoding="utf-8")
    return path


def configure(settings):
    return save(Path(os.environ["TOOLTARE_HOME"], "tooltare.toml"), settings)


def program(folder, name, source):
    path = folder / name
    path.write_text(f"#!{sys.executable}\n{source}", encoding="utf-8")
    path.chmod(0o755)
    return str(path)


def flag(launch, name):
    (value,) = [word.partition("=")[2] for word in launch.command if word.startswith(f"{name}=")]
    return value


def settings_of(launch):
    """What a launch lays over its client's settings, read back as the client would read it."""
    match Path(launch.command[0]).name:
        case "claude":
            return json.loads(Path(flag(launch, "--settings")).read_bytes())
        case "codex":
            lines = [word for before, word in zip(launch.command, launch.command[1:], strict=False) if before == "-c"]
            return tomlkit.loads("\n".join(lines)).unwrap()
        case "opencode":
            return json.loads(launch.variables["OPENCODE_CONFIG_CONTENT"])
    return json.loads(Path(launch.variables["GEMINI_CLI_HOME"], ".gemini/settings.json").read_bytes())
