"""A client's entries as tooltare's settings."""

import logging
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.named import read_named
from tooltare.clients.config.protection import denied
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.settings import Settings
from tooltare.tools.rules import union

logger = logging.getLogger(__name__)


def settings_of(setup: ClientConfig, entries: Iterable[ServerEntry]) -> Settings:
    """Those that tooltare can start, with their denies and pins. Ours is left out, or it would start itself."""
    usable = [(entry, entry.server) for entry in entries if entry.server and not entry.is_gateway]
    return Settings(
        servers={entry.name: server for entry, server in usable},
        deny=union(*(patterns for entry, _ in usable for patterns in denied(setup, entry))),
        pin=tuple(f"{entry.name}.*" for entry, _ in usable if entry.pinned),
    )


def settings_of_file(path: Path, document: JsonObject, folder: Path) -> Settings:
    """A named file's servers are served wherever it is named, but for those it keeps under another project."""
    setup = read_named(path, document, folder)
    here = {e.name: e for e in setup.entries if e.scope != "local" or folder.is_relative_to(e.keys[1])}
    entries = [entry for entry in here.values() if entry.enabled and not entry.is_gateway]
    left_out = [f"{path}: can't start {entry.name!r}: {entry.obstacle}." for entry in entries if not entry.server]
    if left_out and len(left_out) == len(entries):
        raise TooltareError(left_out[0])
    for message in left_out:
        logger.warning("%s", message)
    settings = settings_of(setup, entries)
    return replace(settings, servers={name: replace(server, project=None) for name, server in settings.servers.items()})
