"""What a lane's tools cost, beside the same servers without it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tooltare.audit.inventory import inventory_of
from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import all_clients
from tooltare.config.load import load_settings
from tooltare.errors import TooltareError
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.scope import Scope
from tooltare.jsondata import JsonObject
from tooltare.models.model import Basis, Model
from tooltare.models.tool_costs import price_tools, tools_basis
from tooltare.settings import Lane, Mode, Settings
from tooltare.text import did_you_mean
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.rules import union
from tooltare.tools.tool import Tool


@dataclass(frozen=True)
class Served:
    """What a started gateway had."""

    mode: Mode
    catalog: Catalog
    listed: list[JsonObject]
    unlisted: list[str]  # the servers that gave no tools
    problems: list[str]


@dataclass(frozen=True)
class PricedTool:
    name: str
    risk: str
    tokens: int


@dataclass(frozen=True)
class LaneBill:
    lane: str
    mode: Mode
    model: str
    basis: Basis
    tools: list[PricedTool]
    total_tokens: int  # of those tools, if each is sent in full
    listed_tokens: int  # of what the gateway lists in the lane's mode
    problems: list[str]


def lane_settings(config: Path | None) -> Settings:
    """A lane applies to the clients' own servers as well as tooltare's, so it works before any import."""
    inventory = inventory_of(load_settings(config), [] if config else [read_config(client) for client in all_clients()])
    # Where two clients give one name to different servers, the inventory has renamed the second.
    named = {key for holder in inventory.holders for name, key in holder.keys.items() if name == key}
    servers = {name: server for name, server in inventory.settings.servers.items() if name in named}
    return replace(inventory.settings, servers=servers, deny=union(*(h.settings.deny for h in inventory.holders)))


async def serve_once(settings: Settings, lane: str | None) -> Served:
    if lane is not None and lane not in settings.lanes:
        hint = did_you_mean(lane, settings.lanes) or " `tooltare lanes list` shows them."
        raise TooltareError(f"There is no lane {lane!r}.{hint}")
    async with Gateway(Scope(settings, lane, confined=True)) as gateway:
        catalog, listed = await gateway.catalog(), await gateway.list_tools()
        everything, scope = gateway.stock.everything(), gateway.scope
        unlisted = [name for name in scope.modules if name not in everything]
        return Served(scope.mode, catalog, listed, unlisted, [*gateway.stock.missing(), *gateway.unmatched()])


def priced(tools: Iterable[Tool], model: Model) -> list[PricedTool]:
    return [PricedTool(t.id, t.risk.label, price_tools([t.definition], model, t.server)[0]) for t in tools]


def bill_of_lane(lane: str, served: Served, model: Model) -> LaneBill:
    tools = priced(served.catalog.tools, model)
    listed = sum(price_tools(served.listed, model, RESERVED_SERVER))
    total = sum(tool.tokens for tool in tools)
    return LaneBill(lane, served.mode, model.name, tools_basis(model), tools, total, listed, served.problems)


async def in_lighter_mode(settings: Settings, name: str, lane: Lane, model: Model) -> tuple[Lane, LaneBill]:
    """A few tools weigh less than the four that would search them."""

    async def bill(lane: Lane) -> LaneBill:
        return bill_of_lane(name, await serve_once(replace(settings, lanes={name: lane}), name), model)

    first = await bill(lane)
    if first.mode == "direct" or first.problems or first.total_tokens >= first.listed_tokens:
        return lane, first
    direct = replace(lane, mode="direct")
    return direct, await bill(direct)
