"""The error that a user is meant to read."""

from collections.abc import Awaitable, Callable


class TooltareError(Exception):
    """Bad usage or input. Its message is one line that names the cause and the remedy."""


class UpstreamError(Exception):
    """A request got no reply, and may have run. The message is a clause that says why, such as "exited with code 3"."""


class NotSentError(UpstreamError):
    """The server provably did not act on the request, so it may be sent again on a new connection."""


class LoginRequired(UpstreamError):
    """Only the user can mend this, such as by logging in. `mended` returns once they may have."""

    def __init__(self, message: str, mended: Callable[[], Awaitable[None]]) -> None:
        super().__init__(message)
        self.mended = mended
