"""Merging clients' servers into the user's `tooltare.toml`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tooltare import paths
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.named import read_named
from tooltare.clients.config.protection import denied
from tooltare.clients.config.reader import read_everywhere
from tooltare.clients.registry import all_clients
from tooltare.config.guard import moved_by_install
from tooltare.config.identity import are_duplicates, same_server
from tooltare.config.load import user_settings
from tooltare.config.parse import parse_settings
from tooltare.config.secrets import secrets_file, stored_secrets, with_secrets, without_secrets
from tooltare.documents import Keys, read_document
from tooltare.edits.change import Change, text_of
from tooltare.edits.editing import edited
from tooltare.edits.journal import changes_of
from tooltare.edits.steps import JournalStep, read_steps
from tooltare.git import may_be_committed
from tooltare.launch.eligibility import entry_obstacle
from tooltare.redact import hidden
from tooltare.settings import Server, Settings
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.rules import union

_CONNECTION_FIELDS = ("command", "args", "env", "cwd", "url", "transport", "headers", "oauth")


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
    new: bool = False  # it is written to `tooltare.toml`, as a new server or over an outdated copy


@dataclass(frozen=True)
class ImportPlan:
    """The change to `tooltare.toml`, and the outcome for each entry."""

    change: Change
    secrets: Change  # to the file that keeps secrets out of Git
    settings: Settings  # the user's, after the change
    outcomes: tuple[ImportOutcome, ...]

    @property
    def changes(self) -> list[Change]:
        return [change for change in (self.secrets, self.change) if change.before != change.after]

    @property
    def origins(self) -> dict[str, str]:
        """For the journal: each server that is written, and the entry that it is copied from."""
        return {outcome.name: _origin(outcome.entry) for outcome in self.outcomes if outcome.name and outcome.new}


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
    # The user's own servers come first, so that they keep their names and replace a project's copy.
    found = sorted(found, key=lambda item: bool(item.entry.server and item.entry.server.project))
    before = user_settings()
    servers = dict(before.servers)
    outcomes = []
    for item in found:
        outcomes.append(outcome := _place(item, found, servers))
        if outcome.name and outcome.new and (server := item.entry.server):
            outdated = servers.get(outcome.name)
            servers[outcome.name] = replace(outdated, **_connection(server)) if outdated else server

    path, stored = paths.config_file(), stored_secrets()
    tables = {
        name: msgspec.to_builtins(server) for name, server in servers.items() if server != before.servers.get(name)
    }
    has_secrets = any(msgspec.json.encode(hidden(table)) != msgspec.json.encode(table) for table in tables.values())
    secrets = dict(stored)
    if has_secrets and may_be_committed(path):
        tables = {name: without_secrets(name, table, secrets) for name, table in tables.items()}
    values = _rules(before, outcomes) | {("servers", name): table for name, table in tables.items()}
    change = Change.of(path, partial(edited, path=path, changes=values), private=has_secrets and secrets == stored)
    new_secrets: dict[Keys, object] = {(name,): value for name, value in secrets.items() if name not in stored}
    return ImportPlan(
        change,
        Change.of(secrets_file(), partial(edited, path=secrets_file(), changes=new_secrets), private=True),
        with_secrets(parse_settings(text_of(change.after, path), path), secrets),
        tuple(outcomes),
    )


def _place(found: FoundEntry, everything: Sequence[FoundEntry], servers: Mapping[str, Server]) -> ImportOutcome:
    config, entry, server = found.config, found.entry, found.entry.server
    if server is None or entry.obstacle or not entry.enabled:
        return ImportOutcome(config, entry, None, entry_obstacle(entry))
    # In one client a name has one meaning, so a copy can't be used under a name that the client gives another server.
    other_names = {e.name for e in config.active if e.server and not are_duplicates(e.server, server)} - {entry.name}
    if copies := [name for name, kept in servers.items() if same_server(kept, server) and name not in other_names]:
        return ImportOutcome(config, entry, entry.name if entry.name in copies else copies[0])
    if reason := entry_obstacle(entry):
        return ImportOutcome(config, entry, None, reason)
    taken = {identifier(name) for name in (*servers, RESERVED_SERVER)}
    free = next(name for name in _names(found, server) if identifier(name) not in taken)
    return ImportOutcome(config, entry, _outdated_copy(found, everything, servers) or free, new=True)


def _outdated_copy(found: FoundEntry, everything: Sequence[FoundEntry], servers: Mapping[str, Server]) -> str | None:
    """The server that was copied from this entry before the entry changed, if it can be updated without loss.

    That is so when the user has not edited the copy, no installed gateway has taken it over from a client, and no other
    client's entry is the same as it.
    """
    steps, client, entry = read_steps(), found.config.client, found.entry
    in_use = {name for other in all_clients() for name in moved_by_install(other)}
    others = [item.entry.server for item in everything if item.config.client is not client and item.entry.server]
    for step in reversed(steps):
        names = [name for name, origin in step.imported.items() if origin == _origin(entry)]
        names += [name for name, own in (step.moved or {}).items() if (step.client, own) == (client.name, entry.name)]
        for name in (name for name in names if name in servers and name not in in_use):
            copy, written = servers[name], _servers_written_by(step).get(name)
            unedited = written and _connection(written) == _connection(copy)
            same_scope = entry.server and entry.server.project == copy.project
            if unedited and same_scope and not any(same_server(copy, other) for other in others):
                return name
    return None


def _servers_written_by(step: JournalStep) -> Mapping[str, Server]:
    path = paths.config_file()
    written = (text_of(change.after, path) for change in changes_of(step) if change.path == path)
    return with_secrets(parse_settings(next(written, ""), path)).servers


def _connection(server: Server) -> dict[str, object]:
    """What a client's entry says. The other fields are the user's own tuning, which an update keeps."""
    return {field: getattr(server, field) for field in _CONNECTION_FIELDS}


def _origin(entry: ServerEntry) -> str:
    return f"{entry.file}: {'.'.join(entry.keys)}"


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
