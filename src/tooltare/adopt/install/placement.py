"""Where the gateway's entry goes in a client's files, and what it is told."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from tooltare.adopt.gateway_entry import gateway_entry
from tooltare.adopt.install.importing import Outcome
from tooltare.catalog.names import RESERVED_SERVER
from tooltare.clients.documents import REMOVE, Keys, merged, strings_at
from tooltare.clients.setup.model import Entry, Setup
from tooltare.clients.setup.reader import setup_module
from tooltare.config.variables import referenced


def placement(
    setup: Setup,
    moving: list[Outcome],
    options: Mapping[str, str | None],
    kept_out: list[str],
    variables: set[str],
    *,
    always_load: bool,
) -> dict[Path, dict[Keys, object]]:
    """The gateway is written first, so that a kill between two files leaves no server out of reach."""
    edits: dict[Path, dict[Keys, object]] = defaultdict(dict)
    entries = [outcome.entry for outcome in moving]
    for project, (file, keys) in _hosts(setup, entries).items():
        old = [entry for entry in setup.entries if (entry.file, entry.keys) == (file, keys)]
        earlier = [pair for entry in old for pair in _options_of(entry)]
        freed = {f"{outcome.name}.*" for outcome in moving}
        denies = [value for flag, value in earlier if flag == "--deny" and value not in freed]
        pairs = [(flag, value) for flag, value in {**options, "--project": project}.items() if value]
        pairs += [pair for pair in earlier if pair[0] not in {*dict(pairs), "--deny", "--mode", "--max-chars"}]
        pairs += [("--deny", pattern) for pattern in dict.fromkeys((*denies, *(f"{name}.*" for name in kept_out)))]
        words = [word for pair in pairs for word in pair if word]
        passed = variables.union(*(referenced(entry.server) for entry in old if entry.server))
        entry = gateway_entry(setup, words, passed, always_load=always_load, replaces=[*entries, *old])
        own = {key: value for e in old for key, value in e.raw.items() if key not in setup.dialect.always_load}
        edits[file][keys] = merged(own, entry)
    for replaced in entries:
        edits[replaced.file][replaced.keys] = REMOVE
    return edits


def _hosts(setup: Setup, moving: list[Entry]) -> dict[str | None, tuple[Path, Keys]]:
    """Where the gateway's entries go, by the project that each is told to serve.

    A client that starts servers in the project needs one entry in all. The others start them anywhere, so there a
    project's file gets an entry of its own.
    """
    hosts: dict[str | None, tuple[Path, Keys]] = {}
    for entry in (*moving, *(entry for entry in setup.entries if entry.is_gateway)):
        keys = entry.keys if entry.is_gateway else (*entry.keys[:-1], RESERVED_SERVER)
        if entry.scope == "user":
            hosts[None] = entry.file, keys
        elif entry.scope == "project" and entry.server and not setup.dialect.starts_in_project:
            hosts[entry.server.project] = entry.file, keys
    return hosts or {None: (setup_module(setup.client).user_file(), (*setup.dialect.table, RESERVED_SERVER))}


def serve_words(entry: Entry) -> list[str]:
    words = strings_at(entry.raw, "command") + strings_at(entry.raw, "args")
    return words[words.index("serve") + 1 :] if "serve" in words else []


def _options_of(entry: Entry) -> list[tuple[str, str]]:
    """What an earlier install wrote after `serve`, and what the user has added to it."""
    pairs = pairwise((*serve_words(entry), "--"))
    return [(flag, "" if value.startswith("--") else value) for flag, value in pairs if flag.startswith("--")]
