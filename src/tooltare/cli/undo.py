"""`tooltare undo`"""

import sys
import time
from argparse import ArgumentParser, Namespace

from tooltare.cli.options import add_yes
from tooltare.cli.output import show
from tooltare.cli.review import agreed


def arguments(parser: ArgumentParser) -> None:
    add_yes(parser)


def run(args: Namespace) -> int:
    from tooltare.edits.journal import reversal, revert
    from tooltare.edits.steps import read_steps

    steps = read_steps()
    if not steps:
        show("There is nothing to undo.")
        return 0
    step = steps[-1]
    what = f"`{step.label}` of {time.strftime('%Y-%m-%d %H:%M', time.localtime(step.time))}"
    changes, _ = reversal(step)
    if not agreed(changes, f"Undo {what}?", args.yes or not sys.stdin.isatty()):
        return 1
    for note in revert(step):
        show(note)
    show(f"Undid {what}.")
    return 0
