"""What the advisor is told about each client, from its files and its servers' tool lists."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tooltare.audit.audit import Audit, ClientBill, client_bills
from tooltare.audit.inventory import take_inventory
from tooltare.clients.base import Client, TerminalClient
from tooltare.clients.config.globs import matches
from tooltare.clients.config.reader import read_config
from tooltare.clients.context import PromptSources
from tooltare.clients.labels import LISTING, Item
from tooltare.clients.launch.lane_filter import kept_builtins
from tooltare.clients.registry import all_clients
from tooltare.config.load import load_settings
from tooltare.edits.splitting import split_saving
from tooltare.errors import TooltareError
from tooltare.gateway.upstream.probe import cached_probes
from tooltare.launch.launcher import model_of
from tooltare.measure.advisor import Saving, Situation
from tooltare.measure.client_costs import ClientCosts
from tooltare.models.model import Model, model_named
from tooltare.redact import hidden
from tooltare.settings import Lane, Settings
from tooltare.tools.rules import Rules

_OF_SERVERS = ("mcp_tools", "deferred_listing")


def situations_of_audit(audit: Audit, ceiling: int | None, config: Path | None) -> list[Situation]:
    """One for each client that is in use here, or else one for whatever agent uses the audited servers."""
    found = [] if config else _of_clients(audit.clients, ceiling)
    if audit.clients or not audit.total_tokens:
        return found
    items = [
        Item("mcp_tools", server.name, tool.name, tool.tokens) for server in audit.servers for tool in server.tools
    ]
    serve = shlex.join(["tooltare", "serve", *(["--config", str(config)] if config else [])])
    gateway = Saving("gateway", audit.total_tokens - audit.gateway_tokens, command=serve)
    return found or [Situation(None, audit.model, items, audit.ceiling, savings=[gateway])]


def situations_at_a_glance() -> list[Situation]:
    """From the clients' files and from cached tool lists. Nothing is started."""
    inventory = take_inventory()
    return _of_clients(client_bills(inventory, cached_probes(inventory.settings.servers)), None)


def _of_clients(bills: Sequence[ClientBill], ceiling: int | None) -> list[Situation]:
    by_name = {bill.name: bill for bill in bills}
    every = (client.prompt_sources(read_config(client)) for client in all_clients())
    in_use = (sources for sources in every if sources.in_use() or sources.client.name in by_name)
    return [situation_of_client(sources, by_name.get(sources.client.name), ceiling) for sources in in_use]


def situation_of_client(sources: PromptSources, bill: ClientBill | None, ceiling: int | None) -> Situation:
    client, configured = sources.client, model_of([sources.client.name])
    model = model_named(bill.model) if bill else ClientCosts.of(sources).model
    items = [
        *(
            Item("instructions", str(file.path), file.path.name, model.count(file.text))
            for file in sources.instructions()
        ),
        *(
            Item("skills" if item.kind == "skill" else "agents", client.name, item.name, model.count(item.entry))
            for item in sources.listed()
            if not (item.hidden or sources.hides(item))
        ),
        *(bill.items if bill else ()),
    ]
    if isinstance(client, TerminalClient):
        items.append(Item("builtin_tools", client.name, LISTING, client.optional_tool_tokens))
    situation = Situation(
        client,
        model.name,
        items,
        ceiling or configured.ceiling or model.ceiling,
        local=bool(configured.small_or_local),
        savings=[Saving("gateway", bill.sent_tokens - bill.gateway_tokens if bill and not bill.unlisted else 0)],
        options=("--ceiling", str(ceiling)) if ceiling else (),
        partial=True,
        unlisted=bill.unlisted if bill else 0,
    )
    return with_own_cuts(situation, sources, model, None)


def with_own_cuts(situation: Situation, sources: PromptSources, model: Model, config: Path | None) -> Situation:
    """Add what the doctor can do with no history, and what the user's own lanes would save."""
    given = {saving.cut for saving in situation.savings}
    lanes = {} if "lane" in given else readable_settings(config).lanes
    found = [*_split_savings(sources, model), *_lane_savings(situation, sources.client, lanes, config)]
    return replace(situation, savings=(*situation.savings, *found))


def readable_settings(config: Path | None) -> Settings:
    """A broken `tooltare.toml` must not stop a measurement that doesn't need it."""
    with suppress(TooltareError):
        return load_settings(config)
    return Settings()


def _split_savings(sources: PromptSources, model: Model) -> Iterator[Saving]:
    home = sources.client.home()
    own = (f for f in sources.instructions() if sources.in_project(f.path) or (home and f.path.is_relative_to(home)))
    if saved := {file.path: tokens for file in own if (tokens := split_saving(file.text, model.count))}:
        name = max(saved, key=lambda path: saved[path]).name
        command = "tooltare doctor --fix --only long-file"
        yield Saving("doctor", sum(saved.values()), f"makes {name}'s sections load on demand", command)


def _lane_savings(
    situation: Situation, client: Client, lanes: Mapping[str, Lane], config: Path | None
) -> Iterator[Saving]:
    """Only the lane that saves most is offered, since which one suits a task is the user's to say."""
    if isinstance(client, TerminalClient) and lanes:
        with suppress(TooltareError):
            saved = {name: _outside_lane(lane, client, situation.items) for name, lane in lanes.items()}
            best = max(saved, key=lambda name: saved[name])
            yield lane_saving(best, saved[best], situation.command or [client.name], config)


def lane_saving(lane: str, tokens: int, command: Sequence[str], config: Path | None) -> Saving:
    words = ["tooltare", "run", "--lane", lane, *(["--config", str(config)] if config else []), "--", *command]
    return Saving("lane", tokens, "keeps only that lane's tools and skills", shlex.join(hidden(words)))


def _outside_lane(lane: Lane, client: TerminalClient, items: Sequence[Item]) -> int:
    tools, pins = Rules(("*",) if lane.tools is None else lane.tools), Rules(lane.pin)
    builtins = {*kept_builtins(lane.builtins or (), client.builtin_groups), client.skill_tool, client.search_tool}

    def is_cut(item: Item) -> bool:
        if item.category in _OF_SERVERS and item.source != client.name:
            if item.name == LISTING:
                return not (tools.may_match(item.source, item.source) or pins.may_match(item.source, item.source))
            return not (tools.matches(item.source, item.name) or pins.matches(item.source, item.name))
        if item.category == "skills" and lane.skills is not None:
            return item.name != LISTING and not any(matches(pattern, item.name) for pattern in lane.skills)
        return item.category == "builtin_tools" and lane.builtins is not None and item.name not in {*builtins, LISTING}

    return sum(item.tokens for item in items if is_cut(item))
