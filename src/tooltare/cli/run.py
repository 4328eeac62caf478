"""`tooltare run`: start a client with only one lane's tools."""

import os
from argparse import ArgumentParser, Namespace

from tooltare.cli import options
from tooltare.errors import TooltareError

EXAMPLE = "`tooltare run --lane coding -- claude`"


def arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CLIENT [ARG...]"
    options.add_lane(parser)
    parser.add_argument("--print", action="store_true", help="show the launch, and don't start the client")
    options.add_config(parser)


def run(args: Namespace) -> int:
    import asyncio

    from tooltare.cli.output import progress, show
    from tooltare.launch.launcher import described, with_lane
    from tooltare.launch.process import attached

    if not args.client_command:
        raise TooltareError(f"Name the client after `--`, as in {EXAMPLE}.")
    if not (lane := args.lane or os.environ.get("TOOLTARE_LANE")):
        raise TooltareError(f"Name a lane, as in {EXAMPLE}. `tooltare lanes list` shows yours.")
    with with_lane(args.client_command, lane, args.config) as launch:
        for note in launch.notes:
            progress(f"tooltare: {note}")
        if args.print:
            show(described(launch))
            return 0
        return asyncio.run(attached(launch))
