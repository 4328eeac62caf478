"""The `Channel` to a remote server. Each message is one task, on the transport that the server turned out to speak."""

import asyncio
import logging
from contextlib import suppress

from tooltare.errors import HttpStatusError, NotListeningError, SessionLostError, UpstreamError, WrongTransportError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.connection import Channel, Receiver
from tooltare.gateway.protocol.messages import METHOD_NOT_FOUND, Message, RequestId
from tooltare.gateway.upstream.remote.endpoint import RemoteEndpoint
from tooltare.gateway.upstream.remote.transports import LegacyTransport, ModernTransport, OldSseTransport
from tooltare.jsondata import JsonObject, as_object
from tooltare.redact import ServerSecrets
from tooltare.settings import Server
from tooltare.tasks import Tasks

log = logging.getLogger(__name__)

# When a server has restarted, the requests that were sent together get this long to learn that they never ran.
SETTLE_SECONDS = 2.0
# For the last notifications, and again for ending the session. A server also ends it by itself in time.
GOODBYE_SECONDS = 1.0
# What a server answers to an era or a transport that it doesn't speak.
_UNSPOKEN = (400, 404, 405)
# A busy or absent server says nothing of its era.
_BUSY = (408, 429, 502, 503, 504)


def open_channel(name: str, server: Server, secrets: ServerSecrets, receiver: Receiver) -> Channel:
    """Nothing is sent until the first message. Raises UpstreamError for bad settings."""
    return _RemoteChannel(name, server, secrets, receiver)


class _RemoteChannel:
    def __init__(self, name: str, server: Server, secrets: ServerSecrets, receiver: Receiver) -> None:
        self._name, self._transport, self._receiver = name, server.transport, receiver
        self._endpoint = RemoteEndpoint(name, server, secrets)
        self._modern = ModernTransport(name, self._endpoint, receiver)
        self._session: LegacyTransport | OldSseTransport | None = None
        self._initialized: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self._requests: dict[RequestId, asyncio.Task[None]] = {}
        self._turned_away: dict[RequestId, UpstreamError] = {}
        self._closed = False

    def send(self, message: JsonObject) -> None:
        method = message.get("method")
        if method and "id" in message:
            if self._closed:
                self._receiver.failed(message["id"], NotListeningError("was disconnected"))
                return
            request_id = message["id"]
            self._requests[request_id] = task = self._tasks.spawn(self._request(message))
            task.add_done_callback(lambda _: self._requests.pop(request_id, None))
            return
        # Closing its stream is all it takes to cancel a modern request.
        if method == "notifications/cancelled" and (open_ := self._requests.get(message["params"]["requestId"])):
            open_.cancel()
        if self._session and not self._closed:
            task = self._tasks.spawn(self._tell(self._session, message))
            if method == "notifications/initialized":
                self._initialized = task

    async def close(self) -> None:
        self._closed = True
        for task in self._requests.values():
            task.cancel()
        # The timeout cancels what is left and waits for it. A task that is refreshing a login ends only once the new
        # token is stored.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tasks.finish(), GOODBYE_SECONDS)
        await self._end_session()
        await self._endpoint.close()

    async def _request(self, message: JsonObject) -> None:
        try:
            await self._carry(message)
        except (SessionLostError, NotListeningError) as error:
            await self._start_over(message["id"], error)
        except UpstreamError as error:
            self._receiver.failed(message["id"], error)
        except Exception as error:  # a request must never be left waiting
            self._receiver.failed(message["id"], UpstreamError(f"could not be asked ({type(error).__name__})"))

    async def _carry(self, message: JsonObject) -> None:
        if message["method"] == "initialize":
            await self._initialize(message)
        elif message["method"] == "server/discover":
            await self._discover(message)
        elif self._session is None or eras.VERSION in as_object(as_object(message.get("params")).get("_meta")):
            await self._modern.request(message)
        else:
            # Each message has its own connection, so a request could overtake the end of the handshake.
            if self._initialized and not self._initialized.done():
                await asyncio.wait([self._initialized])
            await self._session.request(message)

    async def _tell(self, session: LegacyTransport | OldSseTransport, message: JsonObject) -> None:
        try:
            await session.tell(message)
        except UpstreamError as error:  # the next request meets the same fault, and has someone to report it to
            log.debug("%s %s", self._name, error)

    async def _discover(self, message: JsonObject) -> None:
        if self._transport == "sse":
            self._decline(message, "it speaks the old SSE transport")
            return
        try:
            await self._modern.request(message)
        except HttpStatusError as error:
            if error.status in _BUSY:
                raise
            self._decline(message, f"it {error}")

    async def _initialize(self, message: JsonObject) -> None:
        if self._transport == "sse":
            await self._initialize_old_sse(message)
            return
        self._session = legacy = LegacyTransport(self._endpoint, self._receiver)
        try:
            status, reply = await legacy.initialize(message)
        except HttpStatusError as error:
            if error.status not in _UNSPOKEN:
                raise
            status, reply = error.status, _refusal(message, f"it {error}")
        is_modern = as_object(reply.error).get("code") in eras.MODERN_ERRORS
        if status in _UNSPOKEN and self._transport is None and not is_modern:
            with suppress(WrongTransportError):
                await self._initialize_old_sse(message)
                return
        if reply.error:
            await self._end_session()
        self._receiver.received(reply)

    async def _initialize_old_sse(self, message: JsonObject) -> None:
        self._session = old = OldSseTransport(self._endpoint, self._receiver)
        await old.connect()
        await old.request(message)

    def _decline(self, message: JsonObject, why: str) -> None:
        self._receiver.received(_refusal(message, why))

    async def _start_over(self, request_id: RequestId, error: UpstreamError) -> None:
        """Have the owner open a new channel. Closing fails what is open as "may have run", so let it settle first."""
        self._requests.pop(request_id, None)
        self._turned_away[request_id] = error
        if self._requests:
            await asyncio.wait(self._requests.values(), timeout=SETTLE_SECONDS)
        while self._turned_away:
            self._receiver.failed(*self._turned_away.popitem())
        # A server that is shutting down refuses new connections while it finishes the calls that it has.
        if isinstance(error, SessionLostError) or not self._requests:
            self._receiver.closed(UpstreamError(str(error)))

    async def _end_session(self) -> None:
        session, self._session = self._session, None
        if session:
            with suppress(UpstreamError, TimeoutError):
                await asyncio.wait_for(session.close(), GOODBYE_SECONDS)


def _refusal(request: JsonObject, why: str) -> Message:
    """An error reply, on which the handshake tries the other era."""
    return Message(id=request["id"], error={"code": METHOD_NOT_FOUND, "message": why})
