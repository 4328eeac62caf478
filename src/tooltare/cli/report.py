"""`tooltare report`: summarise recorded sessions, transcripts and the gateway's log."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tooltare.cli import counting, options

FILTERS = ("client", "lane", "project", "session", "since", "until")


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--client", help="only this client's sessions")
    parser.add_argument("--lane", help="only this lane's sessions; `none` for those without one")
    parser.add_argument("--project", type=Path, metavar="DIR", help="only sessions in this folder or below it")
    parser.add_argument("--session", metavar="ID", help="only the session whose id starts so")
    parser.add_argument("--since", metavar="WHEN", help="from this date, time or age, such as 2027-01-31 or 7d")
    parser.add_argument("--until", metavar="WHEN", help="up to the end of this date, or to this time or age")
    sides = "two lanes, or two periods written FROM..TO, side by side"
    parser.add_argument("--compare", nargs=2, default=(), metavar=("A", "B"), help=sides)
    parser.add_argument("--ceiling", type=counting.positive, metavar="N", help="the context window, if not the model's")
    parser.add_argument("--all", action="store_true", help="show every row")
    options.add_json(parser)
    options.add_html(parser)


def run(args: Namespace) -> int:
    from tooltare.cli.output import show_json
    from tooltare.config.load import user_settings
    from tooltare.history.selection import Selection, moment
    from tooltare.history.summary import summarise
    from tooltare.proxy.record.retention import expire
    from tooltare.report.summary_page import page_of

    selection = Selection(
        client=args.client,
        lane=args.lane,
        project=args.project and args.project.expanduser().resolve(),
        session=args.session,
        since=moment(args.since) if args.since else 0,
        until=moment(args.until, end=True) if args.until else math.inf,
    )
    expire(user_settings().history.keep_days)
    summary = summarise(selection, args.compare, args.ceiling)
    page = page_of(summary, {name: str(value) for name in FILTERS if (value := getattr(args, name))})
    if args.html:
        from tooltare.report.html import write_page

        write_page(args.html, page)
    if args.json:
        show_json(summary.to_json())
    else:
        from tooltare.report.terminal import print_page

        print_page(page, everything=args.all)
    return 0
