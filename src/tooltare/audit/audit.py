"""The bill of MCP servers: what each tool costs when its definition is sent, and what the gateway costs instead."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from tooltare.audit.inventory import Inventory, ServerSource
from tooltare.clients.config.reader import read_everywhere
from tooltare.clients.labels import Item
from tooltare.config.load import user_settings
from tooltare.errors import TooltareError
from tooltare.files import read_bytes, write_atomic
from tooltare.gateway.listing import listed_tools
from tooltare.gateway.scope import Scope
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.jsondata import as_object, as_string
from tooltare.launch.eligibility import reasons_to_stay
from tooltare.measure.client_costs import ClientCosts
from tooltare.models.model import Basis, Model, model_named
from tooltare.models.tool_costs import price_tools, tools_basis
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER, suffix
from tooltare.tools.tool import Listing
from tooltare.version import VERSION


@dataclass(frozen=True)
class ToolBill:
    name: str
    tokens: int
    description: str = ""


@dataclass(frozen=True)
class ServerBill:
    name: str
    tools: tuple[ToolBill, ...] = ()
    error: str | None = None
    instructions_tokens: int = 0  # apart from `tokens`, since only some clients send them

    @property
    def tokens(self) -> int:
        return sum(tool.tokens for tool in self.tools)


@dataclass(frozen=True)
class ClientBill:
    """What one client's servers cost it, counted for its own model."""

    name: str
    title: str
    model: str
    servers: tuple[str, ...]
    staying: tuple[str, ...]  # its names for those that `install` would leave on their own entries
    tools: int
    tokens: int  # with every definition sent
    gateway_tokens: int  # what it would send after `install` in search mode, with the servers that stay
    tool_cap: int | None
    defers: bool  # it sends only names until a tool is needed, so it pays far less than `tokens`
    items: tuple[Item, ...]  # what it really sends
    unlisted: int  # the servers that were not asked for their tools

    @property
    def sent_tokens(self) -> int:
        return sum(item.tokens for item in self.items)

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name not in ("items", "unlisted")}
        return fields | {"sent_tokens": self.sent_tokens, "over_cap": self.over_cap}

    @property
    def over_cap(self) -> bool:
        return self.tool_cap is not None and self.tools > self.tool_cap


@dataclass(frozen=True)
class Audit:
    """What the configured servers cost with every definition sent, and what each client pays for its own."""

    model: str
    basis: Basis
    servers: tuple[ServerBill, ...]  # each once, however many clients have it
    gateway_tokens: int
    ceiling: int | None = None
    clients: tuple[ClientBill, ...] = ()
    lane: str | None = None

    @property
    def total_tokens(self) -> int:
        return sum(server.tokens for server in self.servers)

    def to_json(self) -> dict[str, Any]:
        servers = [
            {
                "name": server.name,
                "tokens": server.tokens,
                "error": server.error,
                "instructions_tokens": server.instructions_tokens,
                "tools": [{"name": tool.name, "tokens": tool.tokens} for tool in server.tools],
            }
            for server in self.servers
        ]
        return {
            "model": self.model,
            "basis": self.basis,
            "total_tokens": self.total_tokens,
            "gateway_tokens": self.gateway_tokens,
            "ceiling": self.ceiling,
            "lane": self.lane,
            "servers": servers,
            "clients": [client.to_json() for client in self.clients],
        }


def audit_of(
    inventory: Inventory, probes: Iterable[ProbeResult], chosen: Model | None = None, ceiling: int | None = None
) -> Audit:
    """Bill the tools that could reach a model: those that are denied, or outside the lane, are left out.

    Unless a model is `chosen`, each client's own figures are counted for the model that it is set to use.
    """
    model = chosen or model_named()
    by_name = {probe.name: probe for probe in probes}
    listings = {name: probe.listing for name, probe in by_name.items() if probe.listing}
    views = [(source, _kept(source, listings, inventory.lane)) for source in inventory.sources]
    kept = {}  # each server with the tools that any source would offer
    for name, listing in listings.items():
        tools = {tool["name"]: tool for _, view in views if name in view for tool in view[name].tools}
        kept[name] = replace(listing, tools=tuple(tools.values()))
    servers = [
        _server(kept[name], model) if name in kept else ServerBill(name, error=probe.error)
        for name, probe in by_name.items()
    ]
    servers += [ServerBill(name, error=reason) for name, reason in inventory.unstarted.items()]
    return Audit(
        model.name,
        tools_basis(model),
        tuple(servers),
        sum(price_tools(listed_tools(inventory.settings, kept.values(), inventory.lane), model)),
        ceiling or model.ceiling,
        client_bills(inventory, by_name.values(), chosen),
        inventory.lane,
    )


def client_bills(
    inventory: Inventory, probes: Iterable[ProbeResult], chosen: Model | None = None
) -> tuple[ClientBill, ...]:
    by_name = {probe.name: probe for probe in probes}
    listings = {name: probe.listing for name, probe in by_name.items() if probe.listing}
    sources = (source for source in inventory.sources if source.config)
    return tuple(_client(s, _kept(s, listings, inventory.lane), by_name, inventory.lane, chosen) for s in sources)


def _kept(source: ServerSource, listings: Mapping[str, Listing], lane: str | None) -> dict[str, Listing]:
    """A source's listings, under its own names for them, with only the tools that it would offer."""
    own = {key: replace(listings[key], server=name) for name, key in source.keys.items() if key in listings}
    tools = list(filter(Scope(source.settings, lane).admits, Catalog.of(own.values()).tools))
    return {
        key: replace(listing, tools=tuple(tool.definition for tool in tools if tool.server == listing.server))
        for key, listing in own.items()
    }


def _server(listing: Listing, model: Model) -> ServerBill:
    prices = zip(listing.tools, price_tools(listing.tools, model), strict=True)
    tools = tuple(ToolBill(tool["name"], tokens, as_string(tool.get("description"))) for tool, tokens in prices)
    return ServerBill(listing.server, tools, instructions_tokens=model.count(listing.instructions))


def _client(
    source: ServerSource,
    view: Mapping[str, Listing],
    probes: Mapping[str, ProbeResult],
    lane: str | None,
    model: Model | None,
) -> ClientBill:
    assert source.config
    config, client = source.config, source.config.client
    entries = [(e, probes.get(source.keys.get(e.name, ""))) for e in config.entries if not e.is_gateway]
    reasons = reasons_to_stay(config, read_everywhere(client)[1], entries, user_settings().servers)
    staying = [e.name for (e, _), reason in zip(entries, reasons, strict=True) if reason and e in config.active]
    servers = {name: server for name, server in source.settings.servers.items() if name not in staying}
    listed = listed_tools(msgspec.structs.replace(source.settings, servers=servers), view.values(), lane)
    after = [listing for listing in view.values() if listing.server in staying]
    after += [Listing(RESERVED_SERVER, tuple(listed))] if servers else []
    costs = ClientCosts.of(client.prompt_sources(config), model)
    pinned = [RESERVED_SERVER, *(entry.name for entry in config.active if entry.pinned)]
    return ClientBill(
        client.name,
        client.title,
        costs.model.name,
        tuple(source.keys.values()),
        tuple(staying),
        sum(len(listing.tools) for listing in view.values()),
        replace(costs, defers=False).total(view.values()),
        costs.total(after, pinned),
        client.format.tool_cap,
        costs.defers,
        tuple(costs.items(view.values(), pinned)),
        sum(key not in probes for key in source.keys.values()),
    )


def save_catalogues(folder: Path, listings: Iterable[Listing]) -> list[Path]:
    """Save each server's tool list as a JSON file. Its command and address are left out, as they can hold secrets."""
    files: dict[Path, Listing] = {}
    for listing in listings:
        stem = re.sub(r"[^\w-]", "_", listing.server)
        # Some file systems can't tell names apart by case.
        taken = any(path.stem.lower() == stem.lower() for path in files)
        files[folder / f"{stem}{suffix(listing.server) if taken else ''}.json"] = listing
    for path in files:
        if path.exists() and not _is_catalogue(path):
            raise TooltareError(f"{path} exists and is not a catalogue. Save into another folder.")
    for path, listing in files.items():
        catalogue = {
            "server": listing.server,
            "source": f"tooltare {VERSION} audit",
            "license": None,
            "instructions": listing.instructions or None,
            "tools": listing.tools,
        }
        try:
            write_atomic(path, json.dumps(catalogue).encode() + b"\n")
        except OSError as error:
            raise TooltareError(f"Can't write {path}: {error.strerror}.") from error
    return list(files)


def _is_catalogue(path: Path) -> bool:
    try:
        return {"server", "source", "tools"} <= as_object(json.loads(read_bytes(path))).keys()
    except ValueError:
        return False
