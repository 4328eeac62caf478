"""The seam between a `Connection` and whatever carries its messages to a server."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from tooltare.protocol.messages import Json, Message, RequestId


class Broken(Exception):
    """A request got no reply, and may have run. The message is a clause that says why, such as "exited with code 3"."""


class NeverRan(Broken):
    """The server provably did not act on the request, so it may be sent again on a new connection."""


class NeedsUser(Broken):
    """Only the user can mend this, such as by logging in. `mended` returns once they may have."""

    def __init__(self, message: str, mended: Callable[[], Awaitable[None]]) -> None:
        super().__init__(message)
        self.mended = mended


class Receiver(Protocol):
    def received(self, message: Message, related: RequestId | None = None) -> None:
        """`related` is the request on whose own stream the message came, where requests have streams."""

    def failed(self, request_id: RequestId, error: Broken) -> None:
        """One request will get no reply. The channel still works."""

    def closed(self, error: Broken) -> None:
        """The channel is no longer usable. Every request that is still open fails with this error."""


class Channel(Protocol):
    def send(self, message: Json) -> None:
        """Neither blocks nor raises: faults go to the `Receiver`. This includes `notifications/cancelled`."""

    async def close(self) -> None: ...
