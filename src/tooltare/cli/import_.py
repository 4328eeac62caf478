"""`tooltare import`"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli.options import add_yes
from tooltare.cli.output import progress, show
from tooltare.cli.review import agreed, surveyed
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.gateway.upstream.probe import ProbeResult
    from tooltare.install.importing import Import


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="a client's MCP file (default: find them all)"
    )
    add_yes(parser)


def run(args: Namespace) -> int:
    from tooltare.config.load import applies
    from tooltare.edits.journal import apply
    from tooltare.install.importing import found_in_files, found_on_machine, plan_import

    found, problems = (found_in_files(args.files), []) if args.files else found_on_machine()
    for problem in problems:
        progress(f"tooltare: {problem}")
    plan = plan_import(found)
    names = {outcome.name for outcome in plan.outcomes}
    here = {n: s for n, s in plan.settings.servers.items() if n in names and (args.files or applies(s, Path.cwd()))}
    _show_servers(plan, surveyed({name: server for name, server in here.items() if server.enabled}, cached=True))
    _show_left_out(plan)
    if plan.change.before == plan.change.after:
        show(
            f"Nothing new for {plan.change.path}."
            if found
            else "Found no MCP servers. Name a client's file to import it."
        )
    elif agreed([plan.change], f"Write {plan.change.path}?", args.yes):
        apply("import", [plan.change])
        show(
            f"Imported {plural(sum(outcome.new for outcome in plan.outcomes), 'server')}. `tooltare undo` reverts this."
        )
        show("No client was changed: `tooltare install CLIENT` puts the gateway in.")
    else:
        return 1
    return 2 if problems else 0


def _show_servers(plan: "Import", surveys: list["ProbeResult"]) -> None:
    from tooltare.launch.eligibility import failure
    from tooltare.report.terminal import console, plain, table
    from tooltare.tools.catalog import Catalog
    from tooltare.tools.rules import Rules
    from tooltare.tools.tool import Risk

    denied = Rules(plan.settings.deny)
    tools = Catalog.of([survey.listing for survey in surveys if survey.listing], plan.settings).tools
    kinds = [(t.server, "denied" if denied.matches(t.server, t.name, t.id) else t.risk.label) for t in tools]
    columns = [*(risk.label for risk in Risk), "denied"]
    counts, totals = Counter(kinds), Counter(kind for _, kind in kinds)
    listed = {survey.name for survey in surveys if survey.listing}
    grid = table("Server", "From", *(f">{column.title()}" for column in columns))
    for name in dict.fromkeys(outcome.name for outcome in plan.outcomes if outcome.name):
        origins = (
            (o.entry.file.name if o.entry.scope == "named" else o.setup.client.title)
            + (f" (as {o.entry.name})" if o.entry.name != name else "")
            for o in plan.outcomes
            if o.name == name
        )
        figures = (plain(counts[name, column] if name in listed else "-") for column in columns)
        grid.add_row(plain(name), plain(", ".join(dict.fromkeys(origins))), *figures)
    if grid.row_count:
        grid.add_row(plain("Total", "bold"), "", *(plain(totals[column], "bold") for column in columns))
        console().print(grid, "")
    if totals["destructive"]:
        show("A tool without annotations counts as destructive. `[risk]` in tooltare.toml overrides that.")
    for survey in surveys:
        if survey.error:
            show(f"{survey.name} {failure(survey)}.")


def _show_left_out(plan: "Import") -> None:
    from tooltare.clients.setup.protection import protecting

    lines = []
    for outcome in plan.outcomes:
        entry, client = outcome.entry, outcome.setup.client
        if outcome.name is None:
            lines.append(f"{entry.name} in {entry.file}: {outcome.reason}")
        elif rule := protecting(outcome.setup, entry.name, ()):
            lines.append(f"{rule}: it holds only in {client.title}, where `install` leaves {entry.name} in place")
    if lines:
        show("\nNot carried over:\n" + "\n".join(f"  {line}" for line in dict.fromkeys(lines)))
    show("")
