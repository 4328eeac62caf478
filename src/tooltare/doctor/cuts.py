"""Taking blocks out of an instruction file."""

from collections.abc import Sequence

from tooltare.clients.context import Instructions
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import shown
from tooltare.edits.change import Change
from tooltare.errors import TooltareError
from tooltare.markdown import Block, without


def saving(exam: CheckContext, file: Instructions, removed: Sequence[Block]) -> int:
    rest = without(file.text, removed)
    # The client's own heading for a file goes when nothing is left of it.
    whole = 0 if rest.strip() else exam.prices.seen("instructions", source=str(file.path))
    return whole or exam.count(file.text) - exam.count(rest)


def cutting(file: Instructions, removed: Sequence[Block]) -> list[Change]:
    def edit(text: str) -> str:
        if text != file.text:
            raise TooltareError(f"{shown(file.path)} changed meanwhile. Run the command again.")
        return without(text, removed)

    return [Change.of(file.path, edit)]
