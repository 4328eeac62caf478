"""`tooltare measure`: itemise saved requests, or what a real client sends."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli import options
from tooltare.cli.output import progress, show, show_json
from tooltare.errors import TooltareError

if TYPE_CHECKING:
    from tooltare.measure.advisor import NextStep
    from tooltare.measure.choose import CountOptions, RequestSelection

USAGE = "Name a saved request (`tooltare measure FILE`) or a client (`tooltare measure -- claude`)."
MAX_PROBLEMS = 20


def measure_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] FILE...\n       %(prog)s [options] -- CLIENT [ARG...]"
    files = "a request body, JSON Lines of them, a HAR file, a transcript, a folder of these, or - for stdin"
    parser.add_argument("files", nargs="*", metavar="FILE", help=files)
    parser.add_argument("--compare", action="store_true", help="show what changed from the first FILE to the second")
    parser.add_argument("--request", type=options.positive, metavar="N", help="show this request, not the heaviest")
    parser.add_argument("--lane", help="measure the client without this lane and with it")
    parser.add_argument("--fit", action="store_true", help="show the request as it comes and as `fit` would send it")
    parser.add_argument("--hooks", action="store_true", help="test whether Claude Code's hooks fire under these flags")
    parser.add_argument("--reserve", type=options.count, metavar="N", help="tokens kept for the reply")
    options.add_counting(parser, "recount for this model")
    options.add_config(parser)
    options.add_json(parser)
    options.add_html(parser)


def run_measure(args: Namespace) -> int:
    from tooltare.audit.request_advice import fit_saving, has_task, quick_fit_saving, steps_for_request, with_fit
    from tooltare.measure.choose import CountOptions

    _check(args)
    if args.hooks:
        return _hooks(args)
    counting = CountOptions(args.model, args.tokenizer, args.ceiling, args.reserve)
    selections = _clients(args, counting) if args.client_command else _files(args, counting)
    first, last = selections[0], selections[-1]
    shown = with_fit(last, args.config) if args.fit else last
    now = first if args.lane else last  # the steps are for a user who does not use the lane yet
    is_exact = args.fit and not args.lane and has_task(now)
    fit = fit_saving(now.bill, shown.bill) if is_exact else quick_fit_saving(now, args.config)
    laned = (args.lane, last.bill) if args.lane else None
    steps = steps_for_request(now.bill, fit, laned, args.client_command, args.config)
    _show(args, shown, None if shown is first else first, steps)
    return options.check_limit(shown.bill.total_tokens, args.max_tokens)


def _check(args: Namespace) -> None:
    from tooltare.clients.registry import NAMES

    if args.client_command and (args.files or args.compare or args.request):
        raise TooltareError("Give saved requests or a client after `--`, not both.")
    if not args.client_command and (args.hooks or args.lane):
        flag = "--hooks" if args.hooks else f"--lane {args.lane}"
        raise TooltareError(f"This option starts a client. Name it: `tooltare measure {flag} -- claude`.")
    if args.files and args.files[0] in NAMES and not Path(args.files[0]).exists():
        raise TooltareError(f"A client goes after `--`: `tooltare measure -- {args.files[0]}`.")
    if args.fit and args.compare:
        raise TooltareError("--fit compares one request with itself. Leave out --compare.")
    if args.compare and len(args.files) != 2:
        raise TooltareError("--compare takes two files: `tooltare measure --compare BEFORE AFTER`.")
    if not args.client_command and not args.files and sys.stdin.isatty():
        raise TooltareError(USAGE)


def _files(args: Namespace, counting: "CountOptions") -> "list[RequestSelection]":
    from tooltare.config.convert import known_servers
    from tooltare.measure.choose import choose
    from tooltare.measure.requests import read_requests

    counting = replace(counting, servers=known_servers(args.config))
    selections = []
    for names in [[name] for name in args.files] if args.compare else [args.files or ["-"]]:
        saved = read_requests(*map(Path, names))
        for problem in saved.problems[:MAX_PROBLEMS]:
            progress(f"tooltare: {problem}")
        if len(saved.problems) > MAX_PROBLEMS:
            progress(f"tooltare: skipped {len(saved.problems) - MAX_PROBLEMS:,} more.")
        selections.append(choose(saved.requests, counting, args.request))
    return selections


def _clients(args: Namespace, counting: "CountOptions") -> "list[RequestSelection]":
    from tooltare.launch.dry_run import dry_run
    from tooltare.launch.launcher import model_of
    from tooltare.measure.choose import choose
    from tooltare.models.saved import SavedRequest

    counting = replace(counting, ceiling=counting.ceiling or model_of(args.client_command).ceiling)
    selections = []
    for lane in [None, args.lane] if args.lane else [None]:
        sent = dry_run(args.client_command, lane=lane, config=args.config, say=progress)
        title = sent.client.title if sent.client else Path(args.client_command[0]).name
        origin = f"{title}, headless" + (f", lane {sent.lane}" if sent.lane else "")
        request = SavedRequest(sent.body, sent.path, notes=sent.notes, origin=origin)
        selections.append(choose([request], replace(counting, servers=sent.servers)))
    return selections


def _hooks(args: Namespace) -> int:
    from tooltare.launch.hook_check import check_hooks

    check = check_hooks(args.client_command, say=progress)
    if args.json:
        show_json(check)
    else:
        show("\n".join(check.lines()))
    return 0


def _show(
    args: Namespace, shown: "RequestSelection", before: "RequestSelection | None", steps: "tuple[NextStep, ...]"
) -> None:
    from tooltare.measure.bill import comparison_json, on_equal_terms
    from tooltare.report.bill import bill_page

    earlier, bill = on_equal_terms(before.bill, shown.bill) if before else (None, shown.bill)
    origin = f"Before: {before.title}\nAfter:  {shown.title}" if before else shown.title
    page = bill_page(bill, before=earlier, origin=origin).ending_with(steps)
    if args.html:
        from tooltare.report.html import write_page

        write_page(args.html, page)
    if args.json:
        document = comparison_json(earlier, bill) if earlier else bill.to_json()
        show_json(
            document | {"origin": shown.title, "requests": shown.requests, "next_steps": [s.to_json() for s in steps]}
        )
        return
    from tooltare.report.terminal import print_page

    print_page(page, everything=args.all)
