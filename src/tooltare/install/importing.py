"""Merging clients' servers into the user's `tooltare.toml`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import msgspec

from tooltare import paths
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.named import read_named
from tooltare.clients.config.protection import denied
from tooltare.clients.config.reader import read_everywhere
from tooltare.clients.registry import all_clients
from tooltare.config.identity import same_server
from tooltare.config.load import user_settings
from tooltare.config.parse import parse_settings
from tooltare.documents import Keys, read_document
from tooltare.edits.change import Change, text_of
from tooltare.edits.editing import edited
from tooltare.launch.eligibility import entry_obstacle
from tooltare.redact import hidden
from tooltare.settings import Server, Settings
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.rules import union


@dataclass(frozen=True)
class FoundEntry:
    """One server in one client's file."""

    config: ClientConfig
    entry: ServerEntry


@dataclass(frozen=True)
class ImportOutcome:
    """What an import does with one entry."""

    config: ClientConfig
    entry: ServerEntry
    name: str | None  # in `tooltare.toml`; None when it is left out
    reason: str = ""  # why it is left out
    new: bool = False


@dataclass(frozen=True)
class ImportPlan:
    """The change to `tooltare.toml`, and the outcome for each entry."""

    change: Change
    settings: Settings  # the user's, after the change
    outcomes: tuple[ImportOutcome, ...]


def found_in(config: ClientConfig) -> list[FoundEntry]:
    return [FoundEntry(config, entry) for entry in config.entries if not entry.is_gateway]


def found_in_files(files: Iterable[Path]) -> list[FoundEntry]:
    return [found for file in files for found in found_in(read_named(file, read_document(file)))]


def found_on_machine() -> tuple[list[FoundEntry], list[str]]:
    """Every client's servers here, those that the user set for other projects, and the files that can't be read."""
    found: list[FoundEntry] = []
    problems: list[str] = []
    for client in all_clients():
        here, others = read_everywhere(client)
        for config in (here, *others):
            own = [item for item in found_in(config) if config is here or item.entry.scope == "local"]
            # A file that can't be read may hold a deny, so the servers that it could apply to wait for it.
            found += [] if config.unreadable_rules else own
            for problem in config.problems if own or config is here else ():
                whose = f"{client.title}'s" if problem in config.unreadable_rules else "Its"
                problems.append(f"{problem} {whose} servers are not imported until it is mended.")
    return found, list(dict.fromkeys(problems))


def plan_import(found: Iterable[FoundEntry]) -> ImportPlan:
    before = user_settings()
    servers = dict(before.servers)
    outcomes = []
    # The user's own servers come first, so that they keep their names and replace a project's copy.
    for item in sorted(found, key=lambda item: bool(item.entry.server and item.entry.server.project)):
        outcomes.append(outcome := _place(item, servers))
        if outcome.name and outcome.new and item.entry.server:
            servers[outcome.name] = item.entry.server
    added = {name: msgspec.to_builtins(server) for name, server in servers.items() if name not in before.servers}
    changes = _rules(before, outcomes) | {("servers", name): table for name, table in added.items()}
    path = paths.config_file()
    private = any(msgspec.json.encode(hidden(table)) != msgspec.json.encode(table) for table in added.values())
    change = Change.of(path, lambda text: edited(text, path, changes), private=private)
    return ImportPlan(change, parse_settings(text_of(change.after, path), path), tuple(outcomes))


def _place(found: FoundEntry, servers: Mapping[str, Server]) -> ImportOutcome:
    config, entry, server = found.config, found.entry, found.entry.server
    if server is None or entry.obstacle or not entry.enabled:
        return ImportOutcome(config, entry, None, entry_obstacle(entry))
    copies = [name for name, kept in servers.items() if same_server(kept, server)]
    if copies:
        return ImportOutcome(config, entry, entry.name if entry.name in copies else copies[0])
    if reason := entry_obstacle(entry):
        return ImportOutcome(config, entry, None, reason)
    taken = {identifier(name) for name in (*servers, RESERVED_SERVER)}
    free = next(name for name in _names(found, server) if identifier(name) not in taken)
    return ImportOutcome(config, entry, free, new=True)


def _names(found: FoundEntry, server: Server) -> Iterator[str]:
    """The names to try: the entry's own, then that name with its project's or its client's added."""
    origin = Path(server.project).name if server.project else found.config.client.name
    name, origin = (re.sub(r"[^\w.-]+", "-", word.strip()) or "server" for word in (found.entry.name, origin))
    return chain((name, f"{name}-{origin}"), (f"{name}-{origin}-{number}" for number in count(2)))


def _rules(before: Settings, outcomes: list[ImportOutcome]) -> dict[Keys, object]:
    placed = [outcome for outcome in outcomes if outcome.name]
    deny = union(before.deny, *(patterns for o in placed for patterns in denied(o.config, o.entry, o.name)))
    pin = union(before.pin, [f"{outcome.name}.*" for outcome in placed if outcome.entry.pinned and outcome.new])
    lists = (("deny", deny, before.deny), ("pin", pin, before.pin))
    return {(key,): list(new) for key, new, old in lists if new != union(old)}
