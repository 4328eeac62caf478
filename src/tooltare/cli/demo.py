"""`tooltare demo`: run the whole loop on the bundled sample servers."""

import os
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tooltare.cli.output import show
from tooltare.errors import TooltareError


def demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave the config and the sample data in this new folder"
    )


def run_demo(args: Namespace) -> int:
    from tooltare.demo.tour import Tour, write_config
    from tooltare.gateway.own_process import run_loop

    with tempfile.TemporaryDirectory(prefix="tooltare-demo-", ignore_cleanup_errors=True) as scratch:
        # The demo leaves nothing in the user's own state, and the user's switches don't reach it.
        os.environ.update(TOOLTARE_HOME=scratch, TOOLTARE="", TOOLTARE_LANE="")
        folder = (args.keep or Path(scratch, "samples")).absolute()
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            raise TooltareError(f"Can't create {folder}: {error.strerror}. Name a new folder.") from error
        config = write_config(folder)
        run_loop(Tour(config).run())
    if args.keep:
        show(f'\nTry it yourself: tooltare search --config "{config}" send a message')
    show(
        "\nNow weigh your own agent: `tooltare audit`, then `tooltare measure -- claude` (or codex, opencode, gemini)."
    )
    return 0
