"""Reading the clients' entries in tooltare's terms: as settings, or as the names of the user's servers."""

import logging
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.named import read_named
from tooltare.clients.config.protection import denied
from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import terminal_clients
from tooltare.config.load import load_settings
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.settings import Settings
from tooltare.tools.rules import union

logger = logging.getLogger(__name__)


def settings_of(client_config: ClientConfig, entries: Iterable[ServerEntry]) -> Settings:
    """The entries that tooltare can start, with their denies and pins. The gateway's own entry is left out."""
    usable = [(entry, entry.server) for entry in entries if entry.server and not entry.is_gateway]
    return Settings(
        servers={entry.name: server for entry, server in usable},
        deny=union(*(patterns for entry, _ in usable for patterns in denied(client_config, entry))),
        pin=tuple(f"{entry.name}.*" for entry, _ in usable if entry.pinned),
    )


def settings_of_file(path: Path, document: JsonObject, folder: Path) -> Settings:
    """A named file's servers are served wherever it is named, but for those it keeps under another project."""
    client_config = read_named(path, document, folder)
    here = {e.name: e for e in client_config.entries if e.scope != "local" or folder.is_relative_to(e.keys[1])}
    entries = [entry for entry in here.values() if entry.enabled and not entry.is_gateway]
    left_out = [f"{path}: can't start {entry.name!r}: {entry.obstacle}." for entry in entries if not entry.server]
    if left_out and len(left_out) == len(entries):
        raise TooltareError(left_out[0])
    for message in left_out:
        logger.warning("%s", message)
    settings = settings_of(client_config, entries)
    return replace(settings, servers={name: replace(server, project=None) for name, server in settings.servers.items()})


def known_servers(config: Path | None) -> tuple[str, ...]:
    """The names of the servers in `config`, or else in the terminal clients. Nothing is started.

    They show where the server's name ends in a tool name such as `my_notes_search`.
    """
    if config:
        return tuple(load_settings(config).servers)
    configs = (read_config(client) for client in terminal_clients())
    return tuple(entry.name for client_config in configs for entry in client_config.active)
