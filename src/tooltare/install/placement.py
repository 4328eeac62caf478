"""Where the gateway's entry goes in a client's files, and which options it is given."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.config.variables import referenced
from tooltare.documents import REMOVE, Keys
from tooltare.install.importing import ImportOutcome
from tooltare.jsondata import merged, strings_at
from tooltare.launch.gateway import gateway_entry
from tooltare.tools.names import RESERVED_SERVER


def client_edits(
    config: ClientConfig,
    moving: Sequence[ImportOutcome],
    options: Mapping[str, str | None],
    kept_out: Sequence[str],
    variables: set[str],
    *,
    always_load: bool,
) -> dict[Path, dict[Keys, object]]:
    """The values to change in each of the client's files. Options that the user added to the gateway's entry stay.

    The gateway's file comes first, so that a kill between two files leaves no server out of reach.
    """
    edits: dict[Path, dict[Keys, object]] = defaultdict(dict)
    entries = [outcome.entry for outcome in moving]
    for project, (file, keys) in _gateway_places(config, entries).items():
        old = [entry for entry in config.entries if (entry.file, entry.keys) == (file, keys)]
        earlier = [pair for entry in old for pair in _options_of(entry)]
        freed = {f"{outcome.name}.*" for outcome in moving}
        denies = [value for flag, value in earlier if flag == "--deny" and value not in freed]
        pairs = [(flag, value) for flag, value in {**options, "--project": project}.items() if value]
        pairs += [pair for pair in earlier if pair[0] not in {*dict(pairs), "--deny", "--mode", "--max-chars"}]
        pairs += [("--deny", pattern) for pattern in dict.fromkeys((*denies, *(f"{name}.*" for name in kept_out)))]
        words = [word for pair in pairs for word in pair if word]
        passed = variables.union(*(referenced(entry.server) for entry in old if entry.server))
        entry = gateway_entry(config, words, passed, always_load=always_load, replaces=[*entries, *old])
        own = {key: value for e in old for key, value in e.raw.items() if key not in config.format.always_load}
        edits[file][keys] = merged(own, entry)
    for replaced in entries:
        edits[replaced.file][replaced.keys] = REMOVE
    return edits


def serve_words(entry: ServerEntry) -> list[str]:
    """The words after `serve` in a gateway's entry."""
    words = strings_at(entry.raw, "command") + strings_at(entry.raw, "args")
    return words[words.index("serve") + 1 :] if "serve" in words else []


def _gateway_places(config: ClientConfig, moving: list[ServerEntry]) -> dict[str | None, tuple[Path, Keys]]:
    """The file and keys of each gateway entry, by the project that it is told to serve.

    A client that starts servers in the project needs one entry in all. The others start them anywhere, so there a
    project's file gets an entry of its own.
    """
    places: dict[str | None, tuple[Path, Keys]] = {}
    for entry in (*moving, *(entry for entry in config.entries if entry.is_gateway)):
        keys = entry.keys if entry.is_gateway else (*entry.keys[:-1], RESERVED_SERVER)
        if entry.scope == "user":
            places[None] = entry.file, keys
        elif entry.scope == "project" and entry.server and not config.format.starts_in_project:
            places[entry.server.project] = entry.file, keys
    return places or {None: (config.client.user_file(), (*config.format.table, RESERVED_SERVER))}


def _options_of(entry: ServerEntry) -> list[tuple[str, str]]:
    """What an earlier install wrote after `serve`, and what the user has added to it."""
    pairs = pairwise((*serve_words(entry), "--"))
    return [(flag, "" if value.startswith("--") else value) for flag, value in pairs if flag.startswith("--")]
