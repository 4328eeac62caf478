"""Planning an install: which servers move, what the gateway would list and cost, and the changes to make."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tooltare import paths
from tooltare.clients.base import Client
from tooltare.clients.config.model import ClientConfig, Rule, ServerEntry
from tooltare.clients.config.protection import blocking_gateway, denied, protecting_rule
from tooltare.clients.config.reader import read_everywhere
from tooltare.config.guard import in_place, misnamed, moved_by_install, names_in_client, readable, refused
from tooltare.config.load import applies
from tooltare.config.variables import referenced
from tooltare.documents import REMOVE, Keys, parse_toml
from tooltare.edits.change import Change, text_of
from tooltare.edits.editing import edited
from tooltare.errors import TooltareError
from tooltare.files import reading_once
from tooltare.gateway.listing import listed_tools
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.install.importing import ImportOutcome, ImportPlan, found_in, plan_import
from tooltare.install.offered import restricted
from tooltare.jsondata import merged
from tooltare.launch.eligibility import reasons_to_stay, tool_names
from tooltare.launch.gateway import default_mode, gateway_entry
from tooltare.measure.client_costs import ClientCosts
from tooltare.settings import Mode, Server, Settings
from tooltare.text import did_you_mean
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.rules import Rules, union
from tooltare.tools.tool import Listing


@dataclass(frozen=True)
class InstallInputs:
    """What can be known without starting a server."""

    config: ClientConfig
    other_projects: Sequence[ClientConfig]
    imported: ImportPlan
    moved: Mapping[str, str]  # by earlier installs: each server's name in tooltare.toml, and in the client
    files: dict[Path, bytes]  # as they were read, so that a save while the servers start is noticed

    @property
    def servers(self) -> dict[str, Server]:
        """Those that the gateway could serve in this folder."""
        servers = self.imported.settings.servers
        return {name: server for name, server in servers.items() if applies(server, self.config.folder)}


@dataclass(frozen=True)
class SavingsEstimate:
    """What the client sends now for the entries that move, and what it would send for the gateway in their place."""

    before: int
    after: int
    served_tools: int
    listed_tools: int  # the gateway's own, in search mode
    lost: tuple[str, ...]  # tools that the client has now, and that `tooltare.toml` denies

    @property
    def is_larger(self) -> bool:
        """By more than the error of an estimate."""
        return self.after > 1.25 * self.before


@dataclass(frozen=True)
class InstallPlan:
    """The changes that install the gateway, with what the user is told before agreeing to them."""

    changes: tuple[Change, ...]
    moved: Mapping[str, str]
    staying: tuple[tuple[ServerEntry, str], ...]  # each with its reason
    newly_protected: tuple[tuple[str, Rule], ...]  # servers that moved earlier, and that a rule has come to name
    served: tuple[str, ...]
    mode: Mode
    estimate: SavingsEstimate
    # The user asked for no mode, and the gateway would add tokens to each request without adding a server.
    backfires: bool


def install_inputs(client: Client, lane: str | None = None) -> InstallInputs:
    """Raises if the gateway can't be installed in this client at all."""
    if not client.accepts_gateway:
        raise TooltareError(
            f"{client.title} is a gateway itself. Run `tooltare import`, then install into your agent's client."
        )
    files: dict[Path, bytes] = {}
    with reading_once(files):
        config, other_projects = read_everywhere(client)
        imported = plan_import(found_in(config))
    if rule := blocking_gateway(readable(config)):
        raise TooltareError(
            f"The gateway would be shut out by {rule}, and tooltare writes no allow rule. "
            f"Let the server `{RESERVED_SERVER}` through there, then run this again."
        )
    for entry in config.entries:
        if entry.is_gateway and entry.scope != "plugin" and "--client" not in dict(entry.serve_options):
            raise TooltareError(f"{entry.file} already has the entry {entry.name!r}. Remove it, then run this again.")
    if lane and lane not in imported.settings.lanes:
        raise TooltareError(f"{paths.config_file()} has no lane {lane!r}.{did_you_mean(lane, imported.settings.lanes)}")
    return InstallInputs(config, other_projects, imported, moved_by_install(client), files)


def with_offered(inputs: InstallInputs, probes: Iterable[ProbeResult], offered: Collection[str]) -> InstallInputs:
    """The inputs, with each tool marked that a server lists and that the client did not offer in its dry run."""
    listed = {probe.name: tool_names(probe) for probe in probes}
    tools = {outcome.entry.name: listed[outcome.name] for outcome in inputs.imported.outcomes if outcome.name in listed}
    config = restricted(inputs.config, tools, offered)
    with reading_once(inputs.files):
        return dataclasses.replace(inputs, config=config, imported=plan_import(found_in(config)))


def plan_install(
    inputs: InstallInputs,
    probes: Iterable[ProbeResult],
    costs: ClientCosts,
    mode: Mode | None = None,
    lane: str | None = None,
) -> InstallPlan:
    """`probes` holds a result for each of `inputs.servers`."""
    config, imported = inputs.config, inputs.imported
    by_name = {probe.name: probe for probe in probes}
    entries = [(outcome.entry, by_name.get(outcome.name or "")) for outcome in imported.outcomes]
    reasons = reasons_to_stay(config, inputs.other_projects, entries, imported.settings.servers)
    verdicts = [(outcome, outcome.reason or reason) for outcome, reason in zip(imported.outcomes, reasons, strict=True)]
    moving = [outcome for outcome, reason in verdicts if not reason]
    staying = tuple((outcome.entry, reason) for outcome, reason in verdicts if reason)
    moved = {outcome.name or "": outcome.entry.name for outcome in moving}
    all_moved = {**inputs.moved, **moved}

    kept_out = _kept_out(inputs, [entry for entry, _ in staying], by_name, all_moved)
    served = {name: server for name, server in inputs.servers.items() if name not in kept_out}
    deny = union(imported.settings.deny, refused(served, config, all_moved), kept_out, _hidden(moving))
    listings = [listing for name in served if (listing := by_name[name].listing)]
    settings = replace(imported.settings, servers=served, deny=deny)
    direct = [(RESERVED_SERVER, tool) for tool in listed_tools(settings, listings, lane, "direct")]
    configured = _configured_mode(imported, lane)
    chosen: Mode = mode or configured or default_mode(len(direct), costs.in_full(direct))
    estimate = _estimate(settings, listings, moving, lane, chosen, costs)
    only_moves = not inputs.moved and all(listing.server in moved for listing in listings)

    options = {"--client": config.client.name, "--lane": lane}
    options["--mode"] = mode or (None if configured or chosen == "search" else chosen)
    reachable = [server for name, server in imported.settings.servers.items() if name not in kept_out]
    variables = {name for server in reachable for name in referenced(server)}
    changes = []
    if listings:
        own_denies = [*(f"{name}.*" for name in kept_out), *_hidden(moving)]
        edits = _client_edits(config, moving, options, own_denies, variables, always_load=chosen == "search")
        with reading_once(inputs.files):
            changes = [*imported.changes, *(Change.of(f, partial(edited, path=f, changes=edits[f])) for f in edits)]
    earlier = ((name, own) for name, own in inputs.moved.items() if name in served)
    rules = ((name, protecting_rule(config, own, tool_names(by_name[name]))) for name, own in earlier)
    return InstallPlan(
        tuple(change for change in changes if change.before != change.after),
        moved,
        staying,
        tuple((name, rule) for name, rule in rules if rule),
        tuple(listing.server for listing in listings),
        chosen,
        estimate,
        chosen == "search" and not (mode or configured) and only_moves and estimate.is_larger,
    )


def _kept_out(
    inputs: InstallInputs, staying: list[ServerEntry], probes: Mapping[str, ProbeResult], moved: Mapping[str, str]
) -> list[str]:
    """The servers that this gateway must not serve: those that stay, and other clients' that this one's rules name."""
    config, servers = inputs.config, inputs.servers
    foreign = {name: server for name, server in servers.items() if name not in moved}
    protected = (
        name
        for name in foreign
        for own in names_in_client(name, servers, moved)
        if protecting_rule(config, own, tool_names(probes.get(name)))
    )
    return list(dict.fromkeys((*in_place(foreign, config, staying, moved), *misnamed(servers, moved), *protected)))


def _hidden(moving: Sequence[ImportOutcome]) -> list[str]:
    """The tools that the client kept back in its dry run.

    They are denied on the gateway's entry and not in `tooltare.toml`. The cause is unknown and may be no rule at all,
    such as a schema that this client can't use, so it must not bind other clients or outlast an uninstall.
    """
    return [f"{outcome.name}.{tool}" for outcome in moving for tool in outcome.entry.hidden]


def _estimate(
    settings: Settings,
    listings: Sequence[Listing],
    moving: Sequence[ImportOutcome],
    lane: str | None,
    mode: Mode,
    costs: ClientCosts,
) -> SavingsEstimate:
    names = {outcome.name for outcome in moving}
    own_rules = (patterns for o in moving for patterns in denied(o.config, o.entry, o.name))
    denied_now = Rules(union(*own_rules, _hidden(moving)))
    denied_then = Rules(settings.deny)
    own = [listing for listing in listings if listing.server in names]
    sent = [tool for tool in Catalog.of(own).tools if not denied_now.matches(tool.server, tool.name, tool.id)]
    # These are priced as their servers word them, since the gateway's own clean-up is part of the saving.
    before = [Listing(s.server, tuple(t.definition for t in sent if t.server == s.server), s.instructions) for s in own]
    listed = listed_tools(settings, listings, lane, mode)
    instructions = "\n\n".join(listing.instructions for listing in listings).strip() if mode == "direct" else ""
    return SavingsEstimate(
        costs.total(before, always_loaded=[outcome.name or "" for outcome in moving if outcome.entry.pinned]),
        costs.total([Listing(RESERVED_SERVER, tuple(listed), instructions)], [RESERVED_SERVER] * (mode == "search")),
        len(listed_tools(settings, listings, lane, "direct")),
        len(listed),
        tuple(tool.id for tool in sent if denied_then.matches(tool.server, tool.name, tool.id)),
    )


def _configured_mode(imported: ImportPlan, lane: str | None) -> Mode | None:
    """The mode that the user has written in `tooltare.toml`, as opposed to its default."""
    path, settings = imported.change.path, imported.settings
    general = settings.mode if "mode" in parse_toml(text_of(imported.change.after, path), path) else None
    return (settings.lanes[lane].mode if lane else None) or general


def _client_edits(
    config: ClientConfig,
    moving: Sequence[ImportOutcome],
    options: Mapping[str, str | None],
    own_denies: Sequence[str],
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
        earlier = [pair for entry in old for pair in entry.serve_options]
        freed = {f"{outcome.name}.*" for outcome in moving}
        denies = [value for flag, value in earlier if flag == "--deny" and value not in freed]
        pairs = [(flag, value) for flag, value in {**options, "--project": project}.items() if value]
        pairs += [pair for pair in earlier if pair[0] not in {*dict(pairs), "--deny", "--mode", "--max-chars"}]
        pairs += [("--deny", pattern) for pattern in dict.fromkeys((*denies, *own_denies))]
        words = [word for pair in pairs for word in pair if word]
        passed = variables.union(*(referenced(entry.server) for entry in old if entry.server))
        entry = gateway_entry(config, words, passed, always_load=always_load, replaces=[*entries, *old])
        own = {key: value for e in old for key, value in e.raw.items() if key not in config.format.always_load}
        edits[file][keys] = merged(own, entry)
    for replaced in entries:
        edits[replaced.file][replaced.keys] = REMOVE
    return edits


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
