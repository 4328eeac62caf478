"""What the advisor is told about each client, from its files and its servers' tool lists."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from tooltare.audit.audit import Audit, ClientBill, client_bills
from tooltare.audit.inventory import take_inventory
from tooltare.audit.own_cuts import with_own_cuts
from tooltare.clients.base import TerminalClient
from tooltare.clients.config.reader import read_config
from tooltare.clients.context import PromptSources
from tooltare.clients.labels import LISTING, Item
from tooltare.clients.registry import all_clients
from tooltare.gateway.upstream.probe import cached_probes
from tooltare.launch.launcher import model_of
from tooltare.measure.advisor import Saving, Situation
from tooltare.measure.client_costs import ClientCosts
from tooltare.models.model import model_named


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
