"""`tooltare report`, `log` and `forget`: show or delete what was recorded."""

import math
import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from tooltare.cli import options
from tooltare.errors import TooltareError
from tooltare.text import printable

REPORT_FILTERS = ("client", "lane", "project", "session", "since", "until")


def report_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--client", help="only this client's sessions")
    parser.add_argument("--lane", help="only this lane's sessions; `none` for those without one")
    parser.add_argument("--project", type=Path, metavar="DIR", help="only sessions in this folder or below it")
    parser.add_argument("--session", metavar="ID", help="only the session whose id starts so")
    parser.add_argument("--since", metavar="WHEN", help="from this date, time or age, such as 2027-01-31 or 7d")
    parser.add_argument("--until", metavar="WHEN", help="up to the end of this date, or to this time or age")
    sides = "two lanes, or two periods written FROM..TO, side by side"
    parser.add_argument("--compare", nargs=2, default=(), metavar=("A", "B"), help=sides)
    parser.add_argument("--ceiling", type=options.positive, metavar="N", help="the context window, if not the model's")
    parser.add_argument("--all", action="store_true", help="show every table in full")
    options.add_json(parser)
    options.add_html(parser)


def run_report(args: Namespace) -> int:
    from tooltare.cli.output import show_json
    from tooltare.config.load import load_settings, user_settings
    from tooltare.history.selection import Selection, moment
    from tooltare.history.summary import summarise
    from tooltare.proxy.record.retention import expire
    from tooltare.report.summary import page_of

    selection = Selection(
        client=args.client,
        lane=args.lane,
        project=args.project and args.project.expanduser().resolve(),
        session=args.session,
        since=moment(args.since) if args.since else 0,
        until=moment(args.until, end=True) if args.until else math.inf,
    )
    settings = user_settings()
    expire(settings.history.keep_days)
    with suppress(TooltareError):  # a project's config only adds its lanes here, so a faulty one stops no report
        settings = load_settings()
    summary = summarise(selection, args.compare, args.ceiling, settings)
    page = page_of(summary, {name: str(value) for name in REPORT_FILTERS if (value := getattr(args, name))})
    if args.html:
        from tooltare.report.html import write_page

        write_page(args.html, page)
    if args.json:
        show_json(summary.to_json())
    else:
        from tooltare.report.terminal import print_page

        print_page(page, everything=args.all)
    return 0


def log_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", nargs="?", help="print only this script: its id, or `last`")
    parser.add_argument("--last", "-n", type=int, default=30, metavar="N", help="how many entries (default: 30)")
    options.add_json(parser)


def run_log(args: Namespace) -> int:
    import sys

    from tooltare.cli.output import progress, show, show_json
    from tooltare.report.gateway import log_lines
    from tooltare.store.calls import read_entries, read_script
    from tooltare.store.database import open_store

    if args.last < 1:
        raise TooltareError("--last must be 1 or more.")
    with open_store() as store:
        calls = [] if args.script else read_entries(store, min(args.last, sys.maxsize))
        script = read_script(store, None if args.script == "last" else printable(args.script)) if args.script else None
    if args.script and script is None:
        raise TooltareError(f"The log has no script {args.script!r}. `tooltare log` lists the recent ones.")
    if args.json:
        show_json(script or {"calls": calls})
    elif script and not sys.stdout.isatty():
        sys.stdout.buffer.write((script.code or "").encode())  # unescaped, so that it runs as it did
    elif script:
        show(script.code or "")
    elif calls:
        show("\n".join(log_lines(calls)))
    else:
        progress("The log is empty.")
    return 0


def forget_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--before", metavar="WHEN", help="only what is older than this date, time or age, such as 30d")
    options.add_yes(parser)


def run_forget(args: Namespace) -> int:
    from tooltare.cli.output import confirm, progress, show
    from tooltare.history.selection import moment
    from tooltare.proxy.record.retention import forget
    from tooltare.text import plural

    before = moment(args.before) if args.before else math.inf
    which = f"from before {args.before}" if args.before else "with all stored results and learned shapes"
    if not (
        args.yes or confirm(f"Delete recorded turns, kept bodies and the gateway's log {which}? There is no undo.")
    ):
        progress("Nothing was deleted.")
        return 0
    gone = forget(before=before)
    counts = [plural(gone.turns, "turn"), plural(gone.bodies, "body file"), plural(gone.calls, "logged call")]
    if not args.before:
        counts.append(plural(_forget_stored(), "stored result"))
    show(f"Deleted {', '.join(counts)}. The clients' own transcripts are untouched.")
    return 0


def _forget_stored() -> int:
    """Delete what gateways have stored, here and in Redis. Counts the results."""
    from tooltare.config.load import load_settings
    from tooltare.config.variables import expand
    from tooltare.store.state import LocalState, delete_stored, open_state

    count = delete_stored(LocalState())  # first, since a config that can't be read must not keep anything on disk
    url = expand(load_settings().store.url or "", os.environ)
    return count + (delete_stored(open_state(url)) if url else 0)
