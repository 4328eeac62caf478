"""What a lane's tools cost, and the lane that past sessions suggest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tooltare import paths
from tooltare.audit.inventory import client_configs, inventory_of
from tooltare.clients.config.reader import read_config
from tooltare.clients.transcripts import Session
from tooltare.config.load import load_settings
from tooltare.documents import Keys, is_toml, read_document
from tooltare.edits.change import Change
from tooltare.edits.editing import edited
from tooltare.errors import TooltareError
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.scope import Scope
from tooltare.history.suggestion import Suggestion, suggest
from tooltare.jsondata import JsonObject
from tooltare.launch.gateway import default_mode, unattended_advice
from tooltare.launch.launcher import ClientModel, client_of, model_of
from tooltare.measure.advisor import is_small_or_local
from tooltare.models.model import DEFAULT_MODEL, Basis, Model, model_named
from tooltare.models.tool_costs import price_tools, tools_basis
from tooltare.settings import Lane, Mode, Settings
from tooltare.text import did_you_mean
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.rules import union


@dataclass(frozen=True)
class PricedTool:
    name: str
    risk: str
    tokens: int


@dataclass(frozen=True)
class LaneBill:
    """A lane's MCP tools, and what they cost."""

    lane: str
    mode: Mode
    model: str
    basis: Basis
    tools: list[PricedTool]
    total_tokens: int  # of those tools, if each is sent in full
    listed_tokens: int  # of what the gateway lists in the lane's mode
    problems: list[str]


@dataclass(frozen=True)
class SuggestedLane:
    """The lane that past sessions would have needed, with its cost beside that of all tools."""

    lane: Lane
    suggestion: Suggestion
    bill: LaneBill
    all_tools: int
    all_tokens: int
    client: str  # of the latest session, for the commands that the user is shown
    advice: tuple[str, ...]  # about the lane's mode

    def to_json(self) -> JsonObject:
        found, evidence = self.suggestion, self.suggestion.evidence
        return {
            **msgspec.to_builtins(self.bill),
            "name": self.bill.lane,
            "lane": self.lane,
            "sessions": evidence.sessions,
            "days": evidence.days,
            "enough": evidence.enough,
            "calls": found.past.calls,
            "served_share": found.past.share,
            "held_out_share": found.later.share,
            "all_tokens": self.all_tokens,
            "saved_tokens": self.all_tokens - self.bill.listed_tokens,
            "deferring_clients": found.deferring,
        }


async def bill_of_lane(name: str, config: Path | None, model: Model) -> LaneBill:
    return (await _list_lane(_lane_settings(config), name, model))[0]


async def suggest_lane(
    name: str, sessions: Sequence[Session], config: Path | None, model_name: str | None
) -> SuggestedLane:
    """Without `model_name`, tools are priced for the model of the latest session."""
    settings = _lane_settings(config)
    latest = max(sessions, key=lambda session: session.started)
    model = model_named(model_name or latest.model or DEFAULT_MODEL)
    whole, catalog, unlisted = await _list_lane(settings, None, model)
    found = suggest(sessions, catalog, unlisted)
    lane, client = found.lane, client_of([latest.client or "unknown"])
    bill, _, _ = await _list_lane(replace(settings, lanes={name: lane}), name, model)
    configured = model_of([latest.client]) if client else ClientModel()
    if not configured.name.endswith(model.name):  # its address and window are another model's
        configured = ClientModel()
    small = is_small_or_local(model.name, configured.ceiling, configured.url)
    defers = bool(client and client.prompt_sources(read_config(client)).defers(model.name))
    # Direct mode needs no search and no new approval, so it is chosen wherever it costs about the same.
    if bill.mode == "search" and (small or defers or default_mode(len(bill.tools), bill.total_tokens) == "direct"):
        lane = replace(lane, mode="direct")
        bill, _, _ = await _list_lane(replace(settings, lanes={name: lane}), name, model)
    advice = []
    if small:
        fit = f"`tooltare fit -- {client.name if client else 'CLIENT'}`"
        advice.append(f"{small}, and such models fail in search mode, so the lane is direct. {fit} sends fewer tools.")
    if client and bill.mode == "search":
        advice.append(unattended_advice(read_config(client)))
    shown = client.name if client else "CLIENT"
    return SuggestedLane(lane, found, bill, len(whole.tools), whole.total_tokens, shown, tuple(filter(None, advice)))


def lane_change(name: str, lane: Lane, config: Path | None) -> Change:
    """The edit that writes a lane into the settings. A lane of the same name keeps its other keys, such as `pin`."""
    file = config.expanduser() if config else paths.config_file()
    if not is_toml(file) or (file.exists() and "mcp_servers" in read_document(file)):
        raise TooltareError(f"{file} is a client's file, which can't hold a lane. Name a tooltare.toml, or none.")
    given = msgspec.json.decode(msgspec.json.encode(lane))
    values: dict[Keys, object] = {("lanes", name, key): value for key, value in given.items()}
    return Change.of(file, lambda text: edited(text, file, values))


def _lane_settings(config: Path | None) -> Settings:
    """A lane applies to the clients' own servers as well as tooltare's, so it works before any import."""
    inventory = inventory_of(load_settings(config), client_configs(config))
    # Where two clients give one name to different servers, the inventory has renamed the second.
    named = {key for source in inventory.sources for name, key in source.keys.items() if name == key}
    servers = {name: server for name, server in inventory.settings.servers.items() if name in named}
    return replace(inventory.settings, servers=servers, deny=union(*(s.settings.deny for s in inventory.sources)))


async def _list_lane(settings: Settings, lane: str | None, model: Model) -> tuple[LaneBill, Catalog, list[str]]:
    """Start a gateway for a lane, or for every tool. The list holds the servers that gave no tools."""
    if lane is not None and lane not in settings.lanes:
        hint = did_you_mean(lane, settings.lanes) or " `tooltare lanes list` shows them."
        raise TooltareError(f"There is no lane {lane!r}.{hint}")
    async with Gateway(scope := Scope(settings, lane, confined=True)) as gateway:
        catalog, listed = await gateway.catalog(), sum(price_tools(await gateway.list_tools(), model, RESERVED_SERVER))
        unlisted = [name for name in scope.server_aliases if name not in gateway.registry.everything()]
        problems = [*gateway.registry.missing(), *gateway.unmatched()]
    if lane and settings.lanes[lane].results and scope.mode == "direct":
        problems.append("Under `run`, its [results] has no effect on a client's own servers, which pass no gateway.")
    tools = [PricedTool(t.id, t.risk.label, price_tools([t.definition], model, t.server)[0]) for t in catalog.tools]
    total = sum(tool.tokens for tool in tools)
    bill = LaneBill(lane or "", scope.mode, model.name, tools_basis(model), tools, total, listed, problems)
    return bill, catalog, unlisted
