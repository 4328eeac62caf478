"""A project's files that need trust, and what each of them would start."""

import shlex
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tooltare.clients.config.model import ClientConfig, ConfigSource, Hook, ServerEntry
from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import all_clients
from tooltare.config.load import project_configs
from tooltare.config.parse import parse_settings
from tooltare.config.saved_scripts import project_scripts
from tooltare.errors import TooltareError
from tooltare.files import read_bytes, read_text, reading_once
from tooltare.redact import hidden, names_secret
from tooltare.settings import Server
from tooltare.store.trust import is_trusted


def may_start(item: ServerEntry | Hook | ConfigSource) -> bool:
    """Whether the user wrote it, their client has approved it, or `tooltare trust` has recorded its file."""
    return item.approved or is_trusted(item.file)


def _from_project(config: ClientConfig) -> list[ServerEntry | Hook]:
    """The project's servers and hooks that the client could start."""
    items: list[ServerEntry | Hook] = [*(entry for entry in config.entries if entry.enabled), *config.hooks]
    return [item for item in items if item.scope == "project"]


def untrusted_files(config: ClientConfig) -> list[Path]:
    return list(dict.fromkeys(item.file for item in _from_project(config) if not may_start(item)))


@dataclass(frozen=True)
class ProjectFile:
    """A file that needs trust, and a line for the user about each thing that it would start."""

    path: Path
    content: bytes
    starts: tuple[str, ...]


def project_files(place: Path) -> tuple[list[ProjectFile], list[str]]:
    """The project files in a folder, or the one file that `place` names, and the errors of any that can't be read."""
    with reading_once({}):  # the content that gets trusted must be the content that was described
        return _project_files(place)


def _project_files(place: Path) -> tuple[list[ProjectFile], list[str]]:
    folder = place.resolve() if place.is_dir() else Path.cwd()
    starts: dict[Path, list[str]] = defaultdict(list)
    problems = []
    for path in project_configs(folder):
        starts[path] = ["settings that are laid over yours"]
        try:
            starts[path] += [
                _server(name, server) for name, server in parse_settings(read_text(path), path).servers.items()
            ]
        except TooltareError as error:
            problems.append(str(error))
    for path in project_scripts(folder):
        starts[path] = ["a saved script, whose functions the model can call as tools:", *read_text(path).splitlines()]
    for client in all_clients():
        config = read_config(client, folder)
        for item in _from_project(config):
            starts[item.file].append(_described(item))
        for source in config.sources:
            if source.scope == "project":
                starts[source.file].append(f"settings of {client.title}: {', '.join(source.document)}")
    if not place.is_dir():
        file = place.absolute().parent.resolve() / place.name
        starts, problems = {file: starts[file]}, []
    files = [
        ProjectFile(path, read_bytes(path), tuple(dict.fromkeys(map(_one_line, lines))))
        for path, lines in starts.items()
    ]
    return files, problems


def _described(item: ServerEntry | Hook) -> str:
    if isinstance(item, Hook):
        return f"{item.event}: {item.command or item.raw}"
    if item.server:
        return _server(item.name, item.server)
    return f"server {item.name}: { ({key: _shown(value, key) for key, value in item.raw.items()}) }"


def _shown(value: object, key: str) -> object:
    """Only what is named as a secret is hidden. The rest is what the user judges."""
    if isinstance(value, dict) and not names_secret(key):
        return {name: _shown(item, name) for name, item in value.items()}
    return hidden(value, key) if names_secret(key) and not key.lower().endswith("helper") else value


def _server(name: str, server: Server) -> str:
    env = [f"{key}={_shown(value, key)}" for key, value in server.env.items()]
    headers = [f"{key}: {hidden(value, secret=True)}" for key, value in server.headers.items()]
    target = [server.command, *server.args] if server.command else [server.url or "", *headers]
    return f"server {name}: {shlex.join([*env, *target])}"


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")
