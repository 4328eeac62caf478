"""`tooltare doctor`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING

from tooltare.cli.options import add_config, add_json, add_sessions
from tooltare.cli.output import confirm, progress, show, show_changes, show_json
from tooltare.errors import TooltareError
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.doctor.finding import Finding
    from tooltare.edits.change import Change


def doctor_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--fix", action="store_true", help="show each fix as a diff, ask, and measure it")
    parser.add_argument("--time-hooks", action="store_true", help="run your hooks with a sample event, after asking")
    parser.add_argument(
        "--yes", "-y", action="store_true", help="don't ask; make only the fixes that need no judgement"
    )
    add_sessions(parser)
    add_config(parser)
    add_json(parser)


def run_doctor(args: Namespace) -> int:
    from tooltare.clients.registry import client_named
    from tooltare.doctor.run import DoctorRun

    if args.yes and not (args.fix or args.time_hooks):
        raise TooltareError("--yes answers the questions of --fix or --time-hooks. Add one of them.")
    if sys.stderr.isatty():
        progress("Reading sessions and listing servers...")
    run = DoctorRun(args.days, args.client and client_named(args.client), args.config)
    if args.time_hooks:
        from tooltare.doctor.checks.slow_hook import time_hooks

        configs = [run.sources(client).config for client in run.clients]
        run.timed_hooks |= time_hooks(configs, lambda question: args.yes or confirm(question), progress)
    findings = run.findings()
    report: dict[str, object] = {"findings": [finding.to_json() for finding in findings]}
    if not args.json:
        from tooltare.doctor.view import print_findings

        print_findings(run, findings)
    if args.fix:
        from tooltare.doctor.fixing import Fixer
        from tooltare.doctor.view import print_fix_reports

        with redirect_stdout(sys.stderr) if args.json else nullcontext():
            fixer = Fixer(run, partial(_decide, args.yes), progress, unattended=args.yes)
            report["treatments"] = reports = list(fixer.run())
            print_fix_reports(reports)
    if args.json:
        show_json(report)
    return 0


def _decide(yes: bool, finding: "Finding", changes: list["Change"]) -> bool:
    show(f"\n{finding.subject} ({finding.check}, {plural(finding.tokens, 'token')}): {finding.evidence}")
    show_changes(changes)
    sys.stdout.flush()
    return yes or confirm("Make this change?")
