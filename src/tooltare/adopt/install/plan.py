"""Putting the gateway in place of a client's servers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from tooltare import paths
from tooltare.adopt.denies import union
from tooltare.adopt.edits.change import Change, text_of
from tooltare.adopt.edits.editing import edited
from tooltare.adopt.guard import in_place, moved_by_install, names_in_client, readable, refused
from tooltare.adopt.install.forecast import Forecast, Price, forecast
from tooltare.adopt.install.importing import Import, found_in, plan_import
from tooltare.adopt.install.placement import placement, serve_words
from tooltare.adopt.install.staying import reasons_to_stay, tool_names
from tooltare.adopt.load import applies
from tooltare.catalog.names import RESERVED_SERVER
from tooltare.clients.registry import Client
from tooltare.clients.setup.model import Entry, Rule, Setup
from tooltare.clients.setup.protection import blocking_gateway, protecting
from tooltare.clients.setup.reader import read_everywhere
from tooltare.config.parse import parse_toml
from tooltare.config.settings import Mode, Server
from tooltare.config.variables import referenced
from tooltare.errors import TooltareError
from tooltare.text import did_you_mean
from tooltare.upstream.survey import Survey


@dataclass(frozen=True)
class Prospect:
    """What can be known without starting a server."""

    setup: Setup
    elsewhere: Sequence[Setup]  # in the client's other projects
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
    staying: tuple[tuple[Entry, str], ...]
    unseen: tuple[tuple[str, Rule], ...]  # servers that moved earlier, and that a rule has come to name
    served: tuple[str, ...]
    mode: Mode
    forecast: Forecast


def prospect_of(client: Client, lane: str | None = None) -> Prospect:
    if client.name == "mcpproxy":
        raise TooltareError(
            "MCPProxy is a gateway itself. Run `tooltare import`, then install into your agent's client."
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
    return Prospect(setup, elsewhere, imported, moved_by_install(client))


def plan_install(
    prospect: Prospect, surveys: Iterable[Survey], price: Price, mode: Mode | None = None, lane: str | None = None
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
    unseen = tuple((n, r) for n, own in earlier.items() if (r := protecting(setup, own, tool_names(by_name[n]))))
    working = tuple(listing.server for listing in listings)
    return Install(tuple(changes), moved, staying, unseen, working, chosen, ahead)


def _kept_out(
    prospect: Prospect, staying: list[Entry], surveys: Mapping[str, Survey], moved: Mapping[str, str]
) -> list[str]:
    """The servers left in place, and those of other clients that this one's rules name."""
    setup, servers = prospect.setup, prospect.servers
    foreign = {name: server for name, server in servers.items() if name not in moved}
    named = (
        name
        for name in foreign
        for own in names_in_client(name, servers, moved)
        if protecting(setup, own, tool_names(surveys.get(name)))
    )
    return list(dict.fromkeys((*in_place(foreign, setup, staying, moved), *named)))


def _configured_mode(imported: Import, lane: str | None) -> Mode | None:
    path, settings = imported.change.path, imported.settings
    general = settings.mode if "mode" in parse_toml(text_of(imported.change.after, path), path) else None
    return (settings.lanes[lane].mode if lane else None) or general
