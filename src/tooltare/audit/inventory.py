"""The servers that an audit covers: those of one config, or all that tooltare and the clients have here."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from tooltare.clients.config.model import ClientConfig
from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import all_clients
from tooltare.config.convert import settings_of
from tooltare.config.load import choose_lane, load_settings
from tooltare.config.trust import may_start
from tooltare.gateway.scope import Scope
from tooltare.settings import Server, Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerSource:
    """One client's servers, or those of tooltare's own config."""

    settings: Settings
    keys: dict[str, str]  # from its name for a server to the inventory's
    setup: ClientConfig | None = None


@dataclass(frozen=True)
class Inventory:
    settings: Settings  # with every server to start, each once
    holders: tuple[ServerSource, ...]
    lane: str | None = None
    unstarted: dict[str, str] = field(default_factory=dict)  # each with the reason


def take_inventory(config: Path | None = None, lane: str | None = None) -> Inventory:
    own = load_settings(config)
    lane = choose_lane(own, lane)
    return inventory_of(own, [] if config else [read_config(client) for client in all_clients()], lane)


def inventory_of(own: Settings, setups: list[ClientConfig], lane: str | None = None) -> Inventory:
    servers = _wanted(own, lane)
    holders = [ServerSource(replace(own, servers=dict(servers)), {name: name for name in servers})]
    unstarted: list[tuple[str, str, str]] = []
    for setup in setups:
        for problem in setup.problems:
            logger.warning("%s", problem)
        entries = [entry for entry in setup.active if not entry.is_gateway]
        for entry in entries:
            if not may_start(entry):
                reason = f"was not started: {entry.file} is not trusted. See `tooltare trust`"
                unstarted.append((entry.name, setup.client.name, reason))
            elif not entry.server:
                unstarted.append((entry.name, setup.client.name, f"was not started: {entry.obstacle}"))
        settings = replace(settings_of(setup, filter(may_start, entries)), lanes=own.lanes)
        wanted = _wanted(settings, lane)
        keys = {name: _add(servers, name, server, setup) for name, server in wanted.items()}
        if keys:
            holders.append(ServerSource(replace(settings, servers=wanted), keys, setup))
    reasons = {f"{name} ({client})" if name in servers else name: reason for name, client, reason in unstarted}
    # A server that a client has pinned stays listed whoever else has it.
    pins = tuple(dict.fromkeys(pin for holder in holders for pin in holder.settings.pin))
    return Inventory(replace(own, servers=servers, pin=pins), tuple(holders), lane, reasons)


def _wanted(settings: Settings, lane: str | None) -> dict[str, Server]:
    """A server that is denied whole, or outside the lane, is never started."""
    return {name: settings.servers[name] for name in Scope(settings, lane).modules}


def _add(servers: dict[str, Server], name: str, server: Server, setup: ClientConfig) -> str:
    """The inventory's name for a server, which is added unless it is there already."""

    def identity(one: Server) -> object:
        return one.command, one.args, one.env, one.url, one.headers, setup.folder / (one.cwd or ".")

    known = (
        key for key, other in servers.items() if key.partition(" (")[0] == name and identity(other) == identity(server)
    )
    key = next(known, f"{name} ({setup.client.name})" if name in servers else name)
    servers.setdefault(key, server)
    return key
