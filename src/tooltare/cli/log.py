from argparse import ArgumentParser, Namespace

from tooltare.cli import options
from tooltare.errors import TooltareError
from tooltare.text import printable


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", nargs="?", help="print only this script: its id, or `last`")
    parser.add_argument("--last", "-n", type=int, default=30, metavar="N", help="how many entries (default: 30)")
    options.add_json(parser)


def run(args: Namespace) -> int:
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
