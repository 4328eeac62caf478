"""How long a server that keeps failing is left alone."""

import time

from tooltare.protocol.channel import Broken

FIRST_SECONDS = 0.25
LONGEST_SECONDS = 30
# A call sits out a pause this short. A longer one is the model's to know of.
PATIENCE_SECONDS = 2


class Backoff:
    """The first failure costs no pause. Each one in a row after it doubles the pause."""

    def __init__(self, *, remote: bool) -> None:
        # Trying a remote server costs one request, and a login in another terminal must take effect at once.
        self._longest = PATIENCE_SECONDS if remote else LONGEST_SECONDS
        self._next_pause = 0.0
        self._until = 0.0

    @property
    def remaining(self) -> float:
        return max(0, self._until - time.monotonic())

    def failed(self) -> None:
        self._until = time.monotonic() + self._next_pause
        self._next_pause = min(2 * self._next_pause or FIRST_SECONDS, self._longest)

    def reset(self) -> None:
        self._next_pause = self._until = 0

    def check(self, cause: str | None) -> None:
        if self.remaining > PATIENCE_SECONDS:
            raise Broken(f"keeps failing, and can be tried again in {self.remaining:.0f} s. It {cause}")
