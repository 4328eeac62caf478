"""Putting the gateway in place of a client's servers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from tooltare import paths
from tooltare.clients.base import Client
from tooltare.clients.config.model import ClientConfig, Rule, ServerEntry
from tooltare.clients.config.protection import blocking_gateway, denied, protecting_rule
from tooltare.clients.config.reader import read_everywhere
from tooltare.config.guard import in_place, moved_by_install, names_in_client, readable, refused
from tooltare.config.load import applies
from tooltare.config.variables import referenced
from tooltare.documents import REMOVE, Keys, parse_toml
from tooltare.edits.change import Change, text_of
from tooltare.edits.editing import edited
from tooltare.errors import TooltareError
from tooltare.gateway.listing import listed_tools
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.install.importing import Import, ImportOutcome, found_in, plan_import
from tooltare.install.staying import reasons_to_stay, tool_names
from tooltare.jsondata import JsonObject, merged, strings_at
from tooltare.launch.gateway_entry import gateway_entry
from tooltare.settings import Mode, Server, Settings
from tooltare.text import did_you_mean
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.rules import Rules, union
from tooltare.tools.tool import Listing

# MERGED: What a client would send with the gateway in place, and what it sends for the same entries now.

# Up to here, a search and its answer before each new tool cost about what they save.
SMALL_TOOLS = 25
SMALL_TOKENS = 5000

type Price = Callable[[list[JsonObject]], int]


@dataclass(frozen=True)
class Load:
    tools: int
    tokens: int


@dataclass(frozen=True)
class SavingsEstimate:
    replaced: Load  # the entries that move, with every schema sent
    direct: Load
    search: Load
    lost: tuple[str, ...]  # tools that the client has now, and that `tooltare.toml` denies

    @property
    def small(self) -> bool:
        return self.direct.tools <= SMALL_TOOLS and self.direct.tokens <= SMALL_TOKENS


def forecast(
    settings: Settings, listings: Sequence[Listing], moving: Sequence[ImportOutcome], lane: str | None, price: Price
) -> SavingsEstimate:
    def load(tools: list[JsonObject]) -> Load:
        return Load(len(tools), price(tools))

    names = {outcome.name for outcome in moving}
    own = [listing for listing in listings if listing.server in names]
    own_deny = union(*(patterns for o in moving for patterns in denied(o.setup, o.entry, o.name)))
    now, then = Rules(own_deny), Rules(settings.deny)
    sent = [tool for tool in Catalog.of(own).tools if not now.matches(tool.server, tool.name, tool.id)]
    return SavingsEstimate(
        # As their servers word them: the gateway's own clean-up is part of the saving.
        load([tool.definition | {"name": f"{tool.server}__{tool.name}"} for tool in sent]),
        load(listed_tools(settings, listings, lane, "direct")),
        load(listed_tools(settings, listings, lane, "search")),
        tuple(tool.id for tool in sent if then.matches(tool.server, tool.name, tool.id)),
    )


# MERGED: Where the gateway's entry goes in a client's files, and what it is told.


def placement(
    setup: ClientConfig,
    moving: list[ImportOutcome],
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
        own = {key: value for e in old for key, value in e.raw.items() if key not in setup.format.always_load}
        edits[file][keys] = merged(own, entry)
    for replaced in entries:
        edits[replaced.file][replaced.keys] = REMOVE
    return edits


def _hosts(setup: ClientConfig, moving: list[ServerEntry]) -> dict[str | None, tuple[Path, Keys]]:
    """Where the gateway's entries go, by the project that each is told to serve.

    A client that starts servers in the project needs one entry in all. The others start them anywhere, so there a
    project's file gets an entry of its own.
    """
    hosts: dict[str | None, tuple[Path, Keys]] = {}
    for entry in (*moving, *(entry for entry in setup.entries if entry.is_gateway)):
        keys = entry.keys if entry.is_gateway else (*entry.keys[:-1], RESERVED_SERVER)
        if entry.scope == "user":
            hosts[None] = entry.file, keys
        elif entry.scope == "project" and entry.server and not setup.format.starts_in_project:
            hosts[entry.server.project] = entry.file, keys
    return hosts or {None: (setup.client.user_file(), (*setup.format.table, RESERVED_SERVER))}


def serve_words(entry: ServerEntry) -> list[str]:
    words = strings_at(entry.raw, "command") + strings_at(entry.raw, "args")
    return words[words.index("serve") + 1 :] if "serve" in words else []


def _options_of(entry: ServerEntry) -> list[tuple[str, str]]:
    """What an earlier install wrote after `serve`, and what the user has added to it."""
    pairs = pairwise((*serve_words(entry), "--"))
    return [(flag, "" if value.startswith("--") else value) for flag, value in pairs if flag.startswith("--")]


@dataclass(frozen=True)
class InstallInputs:
    """What can be known without starting a server."""

    setup: ClientConfig
    elsewhere: Sequence[ClientConfig]  # in the client's other projects
    imported: Import
    moved: Mapping[str, str]  # by earlier installs

    @property
    def servers(self) -> dict[str, Server]:
        servers = self.imported.settings.servers
        return {name: server for name, server in servers.items() if applies(server, self.setup.folder)}


@dataclass(frozen=True)
class Install:
    changes: tuple[Change, ...]
    moved: Mapping[str, str]
    staying: tuple[tuple[ServerEntry, str], ...]
    unseen: tuple[tuple[str, Rule], ...]  # servers that moved earlier, and that a rule has come to name
    served: tuple[str, ...]
    mode: Mode
    forecast: SavingsEstimate


def prospect_of(client: Client, lane: str | None = None) -> InstallInputs:
    if not client.accepts_gateway:
        raise TooltareError(
            f"{client.title} is a gateway itself. Run `tooltare import`, then install into your agent's client."
        )
    setup, elsewhere = read_everywhere(client)
    if rule := blocking_gateway(readable(setup)):
        raise TooltareError(
            f"The gateway would be shut out by {rule}, and tooltare writes no allow rule. "
            f"Let the server `{RESERVED_SERVER}` through there, then run this again."
        )
    for entry in setup.entries:
        if entry.is_gateway and entry.scope != "plugin" and "--client" not in serve_words(entry):
            raise TooltareError(f"{entry.file} already has the entry {entry.name!r}. Remove it, then run this again.")
    imported = plan_import(found_in(setup))
    if lane and lane not in imported.settings.lanes:
        raise TooltareError(f"{paths.config_file()} has no lane {lane!r}.{did_you_mean(lane, imported.settings.lanes)}")
    return InstallInputs(setup, elsewhere, imported, moved_by_install(client))


def plan_install(
    prospect: InstallInputs,
    surveys: Iterable[ProbeResult],
    price: Price,
    mode: Mode | None = None,
    lane: str | None = None,
) -> Install:
    setup, imported = prospect.setup, prospect.imported
    by_name = {survey.name: survey for survey in surveys}
    verdicts = list(
        zip(imported.outcomes, reasons_to_stay(imported, prospect.elsewhere, by_name, prospect.moved), strict=True)
    )
    moving = [outcome for outcome, reason in verdicts if not reason]
    staying = tuple((outcome.entry, reason) for outcome, reason in verdicts if reason)
    moved = {outcome.name or "": outcome.entry.name for outcome in moving}
    all_moved = {**prospect.moved, **moved}

    kept_out = _kept_out(prospect, [entry for entry, _ in staying], by_name, all_moved)
    served = {name: server for name, server in prospect.servers.items() if name not in kept_out}
    deny = union(imported.settings.deny, refused(served, setup, all_moved), kept_out)
    settings = replace(imported.settings, servers=served, deny=deny)
    listings = [listing for name in served if (listing := by_name[name].listing)]
    ahead = forecast(settings, listings, moving, lane, price)
    configured = _configured_mode(imported, lane)
    chosen: Mode = mode or configured or ("direct" if ahead.small else "search")

    options = {"--client": setup.client.name, "--lane": lane}
    options["--mode"] = mode or (None if configured or chosen == "search" else chosen)
    reachable = [server for name, server in imported.settings.servers.items() if name not in kept_out]
    variables = {name for server in reachable for name in referenced(server)}
    edits = placement(setup, moving, options, kept_out, variables, always_load=chosen == "search") if listings else {}
    changes = [Change.of(file, partial(edited, path=file, changes=edits[file])) for file in edits]
    changes = [change for change in (imported.change, *changes) if listings and change.before != change.after]
    earlier = {name: own for name, own in prospect.moved.items() if name in served}
    unseen = tuple((n, r) for n, own in earlier.items() if (r := protecting_rule(setup, own, tool_names(by_name[n]))))
    working = tuple(listing.server for listing in listings)
    return Install(tuple(changes), moved, staying, unseen, working, chosen, ahead)


def _kept_out(
    prospect: InstallInputs, staying: list[ServerEntry], surveys: Mapping[str, ProbeResult], moved: Mapping[str, str]
) -> list[str]:
    """The servers left in place, and those of other clients that this one's rules name."""
    setup, servers = prospect.setup, prospect.servers
    foreign = {name: server for name, server in servers.items() if name not in moved}
    named = (
        name
        for name in foreign
        for own in names_in_client(name, servers, moved)
        if protecting_rule(setup, own, tool_names(surveys.get(name)))
    )
    return list(dict.fromkeys((*in_place(foreign, setup, staying, moved), *named)))


def _configured_mode(imported: Import, lane: str | None) -> Mode | None:
    path, settings = imported.change.path, imported.settings
    general = settings.mode if "mode" in parse_toml(text_of(imported.change.after, path), path) else None
    return (settings.lanes[lane].mode if lane else None) or general
