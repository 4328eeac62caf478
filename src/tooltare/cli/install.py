"""`tooltare install`, `uninstall` and `undo`: edit a client's config, and revert the edit."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli.options import add_yes
from tooltare.cli.output import agreed, confirmed, probed, progress, show, show_changes
from tooltare.clients.base import TerminalClient
from tooltare.clients.registry import TERMINAL_NAMES, all_clients, client_named
from tooltare.errors import TooltareError
from tooltare.paths import find_program
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.edits.change import Change
    from tooltare.install.plan import InstallInputs, InstallPlan
    from tooltare.measure.client_costs import ClientCosts

SCREEN_LINES = 32


def install_arguments(parser: ArgumentParser) -> None:
    names = ", ".join(client.name for client in all_clients() if client.accepts_gateway)
    parser.add_argument("client", metavar="CLIENT", help=names)
    parser.add_argument(
        "--mode", choices=("search", "direct"), help="default: direct for a small tool set, else search"
    )
    parser.add_argument("--lane", help="serve this client only that lane's tools")
    parser.add_argument("--no-dry-run", action="store_true", help="don't start the client to see which tools it hides")
    add_yes(parser)


def run_install(args: Namespace) -> int:
    from tooltare.edits.journal import apply
    from tooltare.install.plan import install_inputs, plan_install, with_offered
    from tooltare.launch.gateway import unattended_advice
    from tooltare.measure.client_costs import ClientCosts

    client = client_named(args.client)
    inputs = install_inputs(client, args.lane)
    offered = _ask_client(inputs, skip=args.no_dry_run)
    if offered is not None:
        inputs = install_inputs(client, args.lane)  # a client may save its own config when it runs
    probes = probed(inputs.servers, remember=True)
    if offered is not None:
        inputs = with_offered(inputs, probes, offered)
    costs = ClientCosts.of(client.prompt_sources(inputs.config))
    plan = plan_install(inputs, probes, costs, args.mode, args.lane)
    _show_servers(inputs, plan)
    if not plan.served:
        show(f"There is no server to put behind the gateway, so {client.title} is left as it is.")
        return 0
    _show_cost(inputs, plan, costs)
    if plan.backfires:
        fit = f" `tooltare measure -- {client.name}` shows what would help." if client.name in TERMINAL_NAMES else ""
        show(f"That would make each request larger, so nothing was changed.{fit}")
        show(f"To install it anyway, for its scripts and shorter results, add `--mode {plan.mode}`.")
        return 1
    if not plan.changes:
        show(f"The gateway is already installed in {client.title}.")
        return 0
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents):
        show("This copy of tooltare is in a cache, as under `uvx`, and the entry breaks when that is cleaned.")
        show("Install it for good first, such as with `uv tool install`.\n")
    if not agreed(plan.changes, f"Install the gateway in {client.title}?", args.yes):
        return 1
    apply(
        f"install {client.name}", plan.changes, client=client.name, moved=plan.moved, imported=inputs.imported.origins
    )
    show(f"Installed. Restart {client.title} to use it. `tooltare uninstall {client.name}` restores its entries.")
    if plan.moved:
        show("Approvals that you gave the old entries are not copied, so the client may ask again.")
    if plan.mode == "search" and (advice := unattended_advice(inputs.config)):
        show(advice)
    if client.name in TERMINAL_NAMES:
        show(f"Check the cut on your tasks: `tooltare eval TASKS.toml --try none,gateway -- {client.name}`.")
    return 0


def _ask_client(inputs: "InstallInputs", *, skip: bool) -> frozenset[str] | None:
    """The tools that the client offers in a dry run, or None if there is none."""
    from tooltare.install.offered import offered_tools

    client = inputs.config.client
    if all(outcome.reason for outcome in inputs.imported.outcomes):  # no entry can move
        return None
    if not isinstance(client, TerminalClient):
        show(f"Only {client.title}'s files are read. If you switched tools off in its windows, add them to `deny`.")
        return None
    if skip or not find_program(client.name):
        cause = "" if skip else f", since `{client.name}` is not on PATH"
        show(f"Only {client.title}'s files are read{cause}. A tool that is denied anywhere else will be served.")
        return None
    progress(f"Starting {client.title} with no model, to see which tools it offers. Your hooks and servers will run.")
    try:
        return offered_tools(client)
    except TooltareError as error:
        raise TooltareError(
            f"Can't ask {client.title} which tools it offers, so its servers stay where they are. {error}\n"
            "To go by its files alone, add --no-dry-run."
        ) from error


def _show_servers(inputs: "InstallInputs", plan: "InstallPlan") -> None:
    if plan.moved:
        show(f"Moving behind the gateway: {', '.join(plan.moved.values())}")
    for name, own in plan.moved.items():
        if name != own:
            show(f"  {own} is called {name} there, as it is in tooltare.toml.")
    for entry in (entry for entry in inputs.config.entries if entry.hidden):
        title, tools = inputs.config.client.title, ", ".join(entry.hidden)
        show(f"{title} doesn't offer these tools of {entry.name}, so the gateway will refuse them: {tools}")
    if others := [name for name in plan.served if name not in plan.moved and name not in inputs.moved]:
        show(f"Also served, from tooltare.toml: {', '.join(others)}")
    if plan.staying:
        show("Left in place, and out of this gateway's reach:")
    for entry, reason in plan.staying:
        show(f"  {entry.name}: {reason}.")
    for name, rule in plan.newly_protected:
        show(f"{name} is already behind the gateway, which refuses the tools that {rule} matches.")
        show(f"To use them again, run `tooltare uninstall {inputs.config.client.name}` and install anew.")


def _show_cost(inputs: "InstallInputs", plan: "InstallPlan", costs: "ClientCosts") -> None:
    from tooltare.launch.launcher import model_of
    from tooltare.measure.advisor import is_small_or_local, small_model_advice
    from tooltare.models.tool_costs import tools_basis

    estimate, client, model = plan.estimate, inputs.config.client, costs.model
    if estimate.lost:
        show(f"tooltare.toml denies tools that {client.title} has now: {', '.join(estimate.lost)}")
    basis = f"{'estimated' if costs.defers else tools_basis(model)} for {model.name}"
    tools = plural(estimate.served_tools, "tool")
    show(f"\n{plan.mode.title()} mode serves {tools} for {estimate.after:,} tokens ({basis}).")
    if plan.moved:
        saved = estimate.before - estimate.after
        how = f", since {client.title} defers their definitions" if costs.defers else ""
        outcome = f"That saves {saved:,} in each request." if saved > 0 else "There is no saving."
        show(f"The entries that it replaces take {estimate.before:,}{how}. {outcome}")
    if (cap := client.format.tool_cap) and estimate.listed_tools > cap:
        show(f"{client.title} takes at most {cap} tools. Use search mode or a lane.")
    if plan.mode == "search" and (small := model_of([client.name]).small_or_local or is_small_or_local(model.name)):
        show(small_model_advice(small, client))
    show("")


def uninstall_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("client", metavar="CLIENT", help="as for `install`")
    add_yes(parser)


def run_uninstall(args: Namespace) -> int:
    from tooltare.edits.journal import apply
    from tooltare.install.uninstall import plan_uninstall

    client = client_named(args.client)
    changes, notes = plan_uninstall(client)
    for note in notes:
        show(note)
    if not changes:
        show(f"The gateway is not installed in {client.title}.")
        return 0
    if not agreed(changes, f"Take the gateway out of {client.title}?", args.yes):
        return 1
    apply(f"uninstall {client.name}", changes, client=client.name)
    show(f"Uninstalled. Restart {client.title} to use its own entries. tooltare.toml is unchanged.")
    return 0


def undo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--fix", metavar="NAME", help="undo only the doctor's fix that has this subject or number")
    parser.add_argument("--diff", action="store_true", help="show the diff even if it is long")
    add_yes(parser)


def run_undo(args: Namespace) -> int:
    from tooltare.edits.journal import reversal, revert
    from tooltare.edits.steps import by_command, fix_named, read_steps

    steps = read_steps()
    if not steps:
        show("There is nothing to undo.")
        return 0
    steps = [fix_named(args.fix, steps)] if args.fix else by_command(steps)[-1]
    step = steps[-1]
    one = f"the fix for {step.fix.subject} in " if args.fix and step.fix else ""
    what = f"{one}`{step.label}` of {time.strftime('%Y-%m-%d %H:%M', time.localtime(step.time))}"
    changes, _ = reversal(*steps)
    _show_reversal(changes, whole=args.diff)
    if not confirmed(f"Undo {what}?", args.yes or not sys.stdin.isatty()):
        return 1
    for note in revert(*steps):
        show(note)
    show(f"Undid {what}.")
    return 0


def _show_reversal(changes: list["Change"], *, whole: bool) -> None:
    """The diff, or a line for each file if that would not fit a screen."""
    from tooltare.edits.change import diff_lines

    if whole or sum(len(diff_lines(change)) for change in changes) <= SCREEN_LINES:
        show_changes(changes)
        return
    for change in changes[:SCREEN_LINES]:
        show(f"{'Delete' if change.after is None else 'Restore'} {change.path}")
    more = f"And {len(changes) - SCREEN_LINES} more. " if len(changes) > SCREEN_LINES else ""
    show(f"{more}--diff shows every line.")
