"""Long loops that share a process with the gateway's event loop."""

import time
from collections.abc import Iterable, Iterator

from tooltare.errors import TooltareError

# A busy thread keeps the interpreter's lock for 5 ms at a time, and a relayed call needs it a dozen times.
ITEMS_PER_TURN = 8


class Pace:
    def __init__(self) -> None:
        self.stopped = False

    def over[T](self, items: Iterable[T], per_turn: int = ITEMS_PER_TURN) -> Iterator[T]:
        """`items`, giving way to other threads as it goes, and giving up once stopped."""
        for count, item in enumerate(items, 1):
            if count % per_turn == 0:
                if self.stopped:
                    raise TooltareError("Search has been shut down.")
                time.sleep(0)
            yield item
