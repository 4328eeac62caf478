"""`tooltare forget`: delete recorded data."""

import math
from argparse import ArgumentParser, Namespace

from tooltare.cli import options
from tooltare.errors import TooltareError


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--before", metavar="WHEN", help="only what is older than this date, time or age, such as 30d")
    options.add_yes(parser)


def run(args: Namespace) -> int:
    from tooltare.cli.output import confirm, progress, show
    from tooltare.gateway.results.store import forget_results
    from tooltare.history.selection import moment
    from tooltare.proxy.record.retention import forget
    from tooltare.text import plural

    before = moment(args.before) if args.before else math.inf
    which = f"from before {args.before}" if args.before else "and the stored results, all of them"
    if not (
        args.yes or confirm(f"Delete recorded turns, kept bodies and the gateway's log {which}? There is no undo.")
    ):
        progress("Nothing was deleted.")
        return 0
    gone = forget(before=before)
    counts = [plural(gone.turns, "turn"), plural(gone.bodies, "body file"), plural(gone.calls, "logged call")]
    if not args.before:
        try:
            counts.append(plural(forget_results(), "stored result"))
        except OSError as error:
            raise TooltareError(f"Can't delete the stored result {error.filename}: {error.strerror}.") from error
    show(f"Deleted {', '.join(counts)}. The clients' own transcripts are untouched.")
    return 0
