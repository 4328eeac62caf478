"""The servers that an audit covers: those of one config, or all that tooltare and the clients have here."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from tooltare.clients.config.model import ClientConfig
from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import all_clients
from tooltare.config.convert import settings_of
from tooltare.config.identity import are_duplicates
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
    config: ClientConfig | None = None  # None for tooltare's own


@dataclass(frozen=True)
class Inventory:
    """Every server that an audit covers, and who has which."""

    settings: Settings  # with every server to start, each once
    sources: tuple[ServerSource, ...]
    lane: str | None = None
    unstarted: dict[str, str] = field(default_factory=dict)  # each with the reason


def take_inventory(config: Path | None = None, lane: str | None = None) -> Inventory:
    own = load_settings(config)
    lane = choose_lane(own, lane)
    return inventory_of(own, client_configs(config), lane)


def client_configs(config: Path | None) -> list[ClientConfig]:
    """Every client's config, or none if the user has named one file to use instead."""
    return [] if config else [read_config(client) for client in all_clients()]


def inventory_of(own: Settings, configs: list[ClientConfig], lane: str | None = None) -> Inventory:
    servers = _wanted(own, lane)
    sources = [ServerSource(replace(own, servers=dict(servers)), {name: name for name in servers})]
    unstarted: list[tuple[str, str, str]] = []
    for config in configs:
        for problem in config.problems:
            logger.warning("%s", problem)
        entries = [entry for entry in config.active if not entry.is_gateway]
        for entry in entries:
            if not may_start(entry):
                reason = f"was not started: {entry.file} is not trusted. See `tooltare trust`"
                unstarted.append((entry.name, config.client.name, reason))
            elif not entry.server:
                unstarted.append((entry.name, config.client.name, f"was not started: {entry.obstacle}"))
        settings = replace(settings_of(config, filter(may_start, entries)), lanes=own.lanes)
        wanted = _wanted(settings, lane)
        keys = {name: _add(servers, name, server, config) for name, server in wanted.items()}
        if keys:
            sources.append(ServerSource(replace(settings, servers=wanted), keys, config))
    reasons = {f"{name} ({client})" if name in servers else name: reason for name, client, reason in unstarted}
    # A server that a client has pinned stays listed whoever else has it.
    pins = tuple(dict.fromkeys(pin for source in sources for pin in source.settings.pin))
    return Inventory(replace(own, servers=servers, pin=pins), tuple(sources), lane, reasons)


def _wanted(settings: Settings, lane: str | None) -> dict[str, Server]:
    """A server that is denied whole, or outside the lane, is never started."""
    return {name: settings.servers[name] for name in Scope(settings, lane).server_aliases}


def _add(servers: dict[str, Server], name: str, server: Server, config: ClientConfig) -> str:
    """The inventory's name for a server, which is added unless it is there already."""
    namesakes = (key for key in servers if key.partition(" (")[0] == name)
    known = (key for key in namesakes if are_duplicates(servers[key], server))
    key = next(known, f"{name} ({config.client.name})" if name in servers else name)
    servers.setdefault(key, server)
    return key
