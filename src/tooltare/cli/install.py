"""`tooltare install`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tooltare.cli.options import add_yes
from tooltare.cli.output import show
from tooltare.cli.review import agreed, surveyed
from tooltare.clients.registry import CLIENTS, client_named
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.adopt.install import Install, Prospect


def arguments(parser: ArgumentParser) -> None:
    names = ", ".join(client.name for client in CLIENTS if client.name != "mcpproxy")
    parser.add_argument("client", metavar="CLIENT", help=names)
    parser.add_argument(
        "--mode", choices=("search", "direct"), help="default: direct for a small tool set, else search"
    )
    parser.add_argument("--lane", help="serve this client only that lane's tools")
    add_yes(parser)


def run(args: Namespace) -> int:
    from tooltare.adopt.install import plan_install, prospect_of
    from tooltare.adopt.journal import apply
    from tooltare.measure.pricing import price_tools, tools_basis
    from tooltare.tokens.models import model_named

    client = client_named(args.client)
    prospect = prospect_of(client, args.lane)
    surveys = surveyed(prospect.servers, cached=False)
    model = model_named()
    plan = plan_install(prospect, surveys, lambda tools: sum(price_tools(tools, model)), args.mode, args.lane)
    _show_servers(prospect, plan)
    if not plan.served:
        show(f"There is no server to put behind the gateway, so {client.title} is left as it is.")
        return 0
    _show_cost(prospect, plan, f"{tools_basis(model)} for {model.name}")
    if not plan.changes:
        show(f"The gateway is already installed in {client.title}.")
        return 0
    if not agreed(plan.changes, f"Install the gateway in {client.title}?", args.yes):
        return 1
    apply(f"install {client.name}", plan.changes, client=client.name, moved=plan.moved)
    show(f"Installed. Restart {client.title} to use it. `tooltare uninstall {client.name}` restores its entries.")
    if plan.moved:
        show("Approvals that you gave the old entries are not copied, so the client may ask again.")
    return 0


def _show_servers(prospect: "Prospect", plan: "Install") -> None:
    if plan.moved:
        show(f"Moving behind the gateway: {', '.join(plan.moved.values())}")
    if others := [name for name in plan.served if name not in plan.moved and name not in prospect.moved]:
        show(f"Also served, from tooltare.toml: {', '.join(others)}")
    if plan.staying:
        show("Left in place, and out of this gateway's reach:")
    for entry, reason in plan.staying:
        show(f"  {entry.name}: {reason}.")
    for name, rule in plan.unseen:
        show(f"{name} is already behind the gateway, which refuses the tools that {rule} matches.")
        show(f"To use them again, run `tooltare uninstall {prospect.setup.client.name}` and install anew.")


def _show_cost(prospect: "Prospect", plan: "Install", basis: str) -> None:
    tools, direct = plural(plan.tools, "tool"), f"{plan.direct_tokens:,} tokens"
    if plan.mode == "direct":
        show(
            f"\nDirect mode: {tools} stay listed, at {direct} ({basis}). That saves nothing over listing them yourself."
        )
    else:
        show(f"\nSearch mode: {plan.search_tokens:,} tokens, where listing {tools} takes {direct} ({basis}).")
    dialect, title = prospect.setup.dialect, prospect.setup.client.title
    if dialect.defers:
        show(f"{title} normally defers MCP schemas by itself, which leaves little or nothing to gain on the prompt.")
    if plan.mode == "direct" and dialect.tool_cap and plan.tools > dialect.tool_cap:
        show(f"{title} takes at most {dialect.tool_cap} tools. Use search mode or a lane.")
    show("")
