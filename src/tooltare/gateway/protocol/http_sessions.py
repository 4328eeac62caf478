"""Legacy sessions: each has an id, and at most one stream for what belongs to no request."""

import asyncio
import os
from collections import OrderedDict, deque
from contextlib import suppress

from aiohttp import web

from tooltare.errors import RpcError
from tooltare.gateway.protocol.exchange import Suspended
from tooltare.gateway.protocol.messages import OVERLOADED, Send, encode
from tooltare.gateway.protocol.session import ClientSession, Service
from tooltare.jsondata import JsonObject

# MERGED: The messages bound for one HTTP response: a plain JSON reply if that is all there is, else an event stream.

# Proxies and clients drop a connection that is silent for 30 to 60 s.
KEEPALIVE_SECONDS = 15
# A client that has stopped reading loses notifications past this many, and never a reply.
MAX_UNREAD = 10_000
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Outbox:
    def __init__(self, overflow: Send | None = None) -> None:
        """`overflow` takes a server's own requests once this response has ended."""
        self._overflow = overflow
        self._messages: deque[JsonObject] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self.ended = False

    def send(self, message: JsonObject) -> None:
        if self.ended:
            if self._overflow and "method" in message:
                self._overflow(message)
            return
        if "id" in message or len(self._messages) < MAX_UNREAD:
            self._messages.append(message)
        self.ended = "method" not in message
        self._wake()

    def end(self, _: object = None) -> None:
        self.ended = True
        self._wake()

    async def sole_reply(self) -> JsonObject | None:
        """The reply, if it comes soon and nothing comes before it."""
        await self._wait()
        return self._messages[0] if self._messages and "method" not in self._messages[0] else None

    async def stream(self, request: web.Request, headers: dict[str, str]) -> web.StreamResponse:
        response = web.StreamResponse(headers=_STREAM_HEADERS | headers)
        with suppress(ConnectionError):
            await response.prepare(request)
            while True:
                if not self._messages:
                    await response.write(b":\n\n")
                while self._messages:
                    await response.write(b"event: message\ndata: %b\n\n" % encode(self._messages.popleft()))
                if self.ended:
                    break
                await self._wait()
        return response

    async def _wait(self) -> None:
        if not (self._messages or self.ended):
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = loop.call_later(KEEPALIVE_SECONDS, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


# Few clients end their session. Past this many, the longest unused is forgotten, and its client opens a new one.
MAX_SESSIONS = 2048


class HttpSession:
    def __init__(self, service: Service, suspended: Suspended) -> None:
        self.id = os.urandom(16).hex()
        self.session = ClientSession(service, self.send, suspended)
        self.stream: Outbox | None = None

    def send(self, message: JsonObject) -> None:
        if self.stream:
            self.stream.send(message)

    def close(self) -> None:
        self.session.close()
        if self.stream:
            self.stream.end()


class Sessions:
    def __init__(self) -> None:
        self.by_id: OrderedDict[str, HttpSession] = OrderedDict()

    def add(self, session: HttpSession) -> None:
        if len(self.by_id) >= MAX_SESSIONS:
            idle = next((old for old in self.by_id.values() if not old.session.in_flight and not old.stream), None)
            if idle is None:
                raise RpcError(OVERLOADED, f"{MAX_SESSIONS} sessions are active, which is the limit.")
            self.remove(idle)
        self.by_id[session.id] = session

    def find(self, session_id: str) -> HttpSession | None:
        if session_id in self.by_id:
            self.by_id.move_to_end(session_id)
        return self.by_id.get(session_id)

    def remove(self, session: HttpSession) -> None:
        self.by_id.pop(session.id, None)
        session.close()
