"""`tooltare import` and `trust`: decide which servers tooltare knows and may start."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli.options import add_yes
from tooltare.cli.output import agreed, confirmed, probed, progress, show
from tooltare.errors import TooltareError
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.gateway.upstream.probe import ProbeResult
    from tooltare.install.importing import ImportPlan


def import_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="a client's MCP file (default: find them all)"
    )
    add_yes(parser)


def run_import(args: Namespace) -> int:
    from tooltare.config.load import applies
    from tooltare.edits.journal import apply
    from tooltare.install.importing import found_in_files, found_on_machine, plan_import

    found, problems = (found_in_files(args.files), []) if args.files else found_on_machine()
    for problem in problems:
        progress(f"tooltare: {problem}")
    plan = plan_import(found)
    names = {outcome.name for outcome in plan.outcomes}
    here = {n: s for n, s in plan.settings.servers.items() if n in names and (args.files or applies(s, Path.cwd()))}
    enabled = {name: server for name, server in here.items() if server.enabled}
    _show_servers(plan, probed(enabled, cached=True, remember=True))
    _show_left_out(plan)
    if not plan.changes:
        nothing = "Found no MCP servers. Name a client's file to import it."
        show(f"Nothing new for {plan.change.path}." if found else nothing)
    elif agreed(plan.changes, f"Write {plan.change.path}?", args.yes):
        apply("import", plan.changes, imported=plan.origins)
        added = sum(outcome.new for outcome in plan.outcomes)
        show(f"Imported {plural(added, 'server')}. `tooltare undo` reverts this.")
        show("No client was changed: `tooltare install CLIENT` puts the gateway in.")
    else:
        return 1
    return 2 if problems else 0


def _show_servers(plan: "ImportPlan", probes: list["ProbeResult"]) -> None:
    from tooltare.launch.eligibility import failure
    from tooltare.report.terminal import console, plain, table
    from tooltare.tools.catalog import Catalog
    from tooltare.tools.rules import Rules
    from tooltare.tools.tool import Risk

    denied = Rules(plan.settings.deny)
    tools = Catalog.of([probe.listing for probe in probes if probe.listing], plan.settings).tools
    kinds = [(t.server, "denied" if denied.matches(t.server, t.name, t.id) else t.risk.label) for t in tools]
    columns = [*(risk.label for risk in Risk), "denied"]
    counts, totals = Counter(kinds), Counter(kind for _, kind in kinds)
    listed = {probe.name for probe in probes if probe.listing}
    grid = table("Server", "From", *(f">{column.title()}" for column in columns))
    for name in dict.fromkeys(outcome.name for outcome in plan.outcomes if outcome.name):
        origins = (
            (o.entry.file.name if o.entry.scope == "named" else o.config.client.title)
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
    for probe in probes:
        if probe.error:
            show(f"{probe.name} {failure(probe)}.")


def _show_left_out(plan: "ImportPlan") -> None:
    from tooltare.clients.config.protection import protecting_rule

    lines = []
    for outcome in plan.outcomes:
        entry, client = outcome.entry, outcome.config.client
        if outcome.name is None:
            lines.append(f"{entry.name} in {entry.file}: {outcome.reason}")
        elif rule := protecting_rule(outcome.config, entry.name, ()):
            lines.append(f"{rule}: it holds only in {client.title}, where `install` leaves {entry.name} in place")
    if lines:
        show("\nNot carried over:\n" + "\n".join(f"  {line}" for line in dict.fromkeys(lines)))
    show("")


def trust_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="a project or one of its files (default: .)"
    )
    parser.add_argument("--revoke", action="store_true", help="withdraw the trust")
    add_yes(parser)


def run_trust(args: Namespace) -> int:
    from tooltare.config.trust import project_files
    from tooltare.store.trust import is_trusted, record_trust, revoke_trust

    found = [project_files(path) for path in args.paths or [Path.cwd()]]
    files = {file.path: file for each, _ in found for file in each}.values()
    if args.revoke:
        show(f"Withdrew the trust in {plural(sum(revoke_trust(file.path) for file in files), 'file')}.")
        return 0
    if problems := [problem for _, each in found for problem in each]:
        raise TooltareError(problems[0])
    waiting = [file for file in files if not is_trusted(file.path, file.content)]
    if not waiting:
        show("All of this project's files are trusted." if files else "This project has no servers or hooks to trust.")
        return 0
    for file in waiting:
        show("\n  ".join((str(file.path), *file.starts)))
    if not confirmed("Let tooltare start these?", args.yes or not sys.stdin.isatty()):
        return 1
    for file in waiting:
        record_trust(file.path, file.content)
    progress(f"Trusted {plural(len(waiting), 'file')}, until the content changes or you run `tooltare trust --revoke`.")
    return 0
