"""`tooltare doctor`"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from tooltare.cli.main import INTERRUPTED
from tooltare.cli.options import add_config, add_json, add_sessions
from tooltare.cli.output import confirm, progress, show, show_changes, show_json
from tooltare.errors import TooltareError

if TYPE_CHECKING:
    from tooltare.doctor.finding import Finding
    from tooltare.doctor.fixing import Fixer
    from tooltare.doctor.run import DoctorRun


def doctor_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="show every finding in full")
    parser.add_argument("--fix", action="store_true", help="choose fixes from a checklist, make them, and measure them")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="with --fix, take these checks or subjects")
    parser.add_argument("--diff", action="store_true", help="with --fix, show the diff of each fix first")
    parser.add_argument("--time-hooks", action="store_true", help="run your hooks with a sample event, after asking")
    parser.add_argument("--yes", "-y", action="store_true", help="don't ask; make the fixes that need no judgement")
    add_sessions(parser)
    add_config(parser)
    add_json(parser)


def run_doctor(args: Namespace) -> int:
    from tooltare.clients.registry import client_named
    from tooltare.doctor import view
    from tooltare.doctor.checks.slow_hook import time_hooks
    from tooltare.doctor.run import DoctorRun
    from tooltare.measure.advisor import next_steps
    from tooltare.report.terminal import print_steps

    if args.yes and not (args.fix or args.time_hooks):
        raise TooltareError("--yes answers the questions of --fix or --time-hooks. Add one of them.")
    if (args.only or args.diff) and not args.fix:
        raise TooltareError(f"{'--only' if args.only else '--diff'} is about fixes. Add --fix.")
    if sys.stderr.isatty():
        progress("Reading sessions and listing servers...")
    run = DoctorRun(args.days, args.client and client_named(args.client), args.config)
    if args.time_hooks:
        configs = [run.sources(client).config for client in run.clients]
        run.timed_hooks |= time_hooks(configs, lambda question: args.yes or confirm(question), progress)
    findings = run.findings(with_optional=not args.fix)
    report: dict[str, object] = {"findings": [finding.to_json() for finding in findings if not finding.optional]}
    interrupted = False
    with redirect_stdout(sys.stderr) if args.json else nullcontext():
        if args.fix:
            from tooltare.doctor.fixing import Fixer

            fixer, left = Fixer(run, progress), []
            try:
                left = _fix(args, run, fixer, findings)
            except KeyboardInterrupt:
                interrupted = True
            report["treatments"] = reports = list(fixer.reports.values())
            view.print_fix_reports(run, reports, interrupted=interrupted)
            view.print_undecided(left)
            situations = [] if interrupted else run.situations(left, fixer.requests)
            view.print_overflows(situations)
        else:
            report["optional"] = [finding.to_json() for finding in findings if finding.optional]
            situations = run.situations(findings, {})
            if not args.json:
                view.print_findings(run, findings, situations, everything=args.all)
    steps = next_steps(*situations)
    if args.json:
        show_json(report | {"next_steps": [step.to_json() for step in steps]})
    else:
        print_steps(steps)
    return INTERRUPTED if interrupted else 0


def _fix(args: Namespace, run: "DoctorRun", fixer: "Fixer", findings: list["Finding"]) -> list["Finding"]:
    """Make the fixes that the user chooses. Gives those that `--yes` left to them."""
    from tooltare.doctor.finding import count_fixes
    from tooltare.doctor.view import print_choice

    unattended = args.yes and not args.only
    offers = fixer.offers(findings, unattended=unattended, only=args.only or ())
    if args.only:
        chosen = offers
    else:
        chosen = [finding for finding in offers if (finding.mechanical if unattended else finding.safe)]
    if not offers:
        show("There is nothing that the doctor can fix by itself.")
    elif not args.yes and sys.stdin.isatty() and sys.stdout.isatty():
        from tooltare.doctor.checklist import choose

        chosen = choose(offers, chosen, run.title, _show_diffs, diffs_first=args.diff, everything=args.all)
    elif chosen:
        print_choice(chosen, everything=args.all)
        if args.diff:
            _show_diffs(chosen)
        sys.stdout.flush()
        chosen = chosen if args.yes or confirm(f"Apply {count_fixes(len(chosen))}?") else []
    elif not args.yes:
        show("No fix is safe to tick for you. Choose in a terminal, or name them with --only.")
    fixer.apply(offers, chosen, unattended=unattended)
    return [finding for finding in offers if finding not in chosen] if unattended else []


def _show_diffs(findings: Sequence["Finding"]) -> None:
    for finding in findings:
        show(f"{finding.subject} ({finding.check}): {finding.full_evidence}")
        try:
            show_changes(finding.fix.changes() if finding.fix else [])
        except TooltareError as error:
            show(str(error))
