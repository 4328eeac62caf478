"""Streamable HTTP towards clients. Access has been checked before a request gets here.

A modern request stands alone. A legacy session has an id, and at most one stream for what belongs to no request.
"""

import asyncio
import os
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Protocol

from aiohttp import web
from mcp.shared import inbound

from tooltare.errors import InvalidMessageError, RequestRejectedError, RpcError
from tooltare.gateway.protocol import eras, messages
from tooltare.gateway.protocol.exchange import SuspendedExchanges
from tooltare.gateway.protocol.messages import MAX_CLIENT_BYTES, OVERLOADED, Message, RequestId, Send, encode
from tooltare.gateway.protocol.session import MAX_IN_FLIGHT, ClientSession, Service
from tooltare.jsondata import JsonObject, as_object

# Proxies and clients drop a connection that is silent for 30 to 60 s.
KEEPALIVE_SECONDS = 15
# A client that has stopped reading loses notifications past this many, and never a reply.
MAX_UNREAD = 10_000
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
# Few clients end their session. Past this many, the longest unused is forgotten, and its client opens a new one.
MAX_SESSIONS = 2048
SESSION_HEADER = "Mcp-Session-Id"
MAX_CLIENT_NAMES = 256
_MODERN_STATUS = {messages.METHOD_NOT_FOUND: 404} | dict.fromkeys(eras.MODERN_ERRORS, 400)


class Outbox:
    """The messages for one HTTP response: a plain JSON reply if that is all there is, else an event stream."""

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


class HttpSession:
    def __init__(self, service: Service, suspended: SuspendedExchanges) -> None:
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


class _HttpSessions:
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


class HttpService(Service, Protocol):
    async def input_schema(self, name: str) -> JsonObject | None:
        """A listed tool's schema, which says what its `Mcp-Param-*` headers must hold."""


def rejection(status: int, message: str, request_id: RequestId | None = None) -> RequestRejectedError:
    code = OVERLOADED if status in (429, 503) else messages.INVALID_REQUEST
    return RequestRejectedError(status, RpcError(code, message), request_id)


def json_response(message: JsonObject, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=encode(message), status=status, content_type="application/json", headers=headers)


class HttpEndpoint:
    """One MCP URL, with its legacy sessions and suspended questions."""

    def __init__(self, new_service: Callable[[], HttpService]) -> None:
        self._new_service = new_service
        # Modern requests have no session, so those of one client name share a service.
        self._modern_service = lru_cache(MAX_CLIENT_NAMES)(lambda _name: new_service())
        self._sessions, self._suspended = _HttpSessions(), SuspendedExchanges()
        self._modern: set[ClientSession] = set()
        self._in_flight = 0

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Raises RequestRejectedError."""
        if request.method == "POST":
            return await self._post(request)
        if request.method not in ("GET", "DELETE") or SESSION_HEADER not in request.headers:
            return web.Response(status=405, headers={"Allow": "POST"})
        session = self._session_of(request, None)
        if request.method == "DELETE":
            self._sessions.remove(session)
            return web.Response()
        if session.stream:
            session.stream.end()
        stream = session.stream = Outbox()
        try:
            return await stream.stream(request, {})
        finally:
            if session.stream is stream:
                session.stream = None

    async def close(self, seconds: float) -> None:
        """Give the requests in flight this long, then cancel the rest."""
        legacy = list(self._sessions.by_id.values())
        sessions = [*self._modern, *(entry.session for entry in legacy)]
        await asyncio.gather(*(session.drain(seconds) for session in sessions))
        for session in sessions:
            session.abort(RpcError(OVERLOADED, "The server is shutting down. The request may have run."))
        for entry in legacy:
            self._sessions.remove(entry)
        self._suspended.clear()

    async def _post(self, request: web.Request) -> web.StreamResponse:
        message = await _read(request)
        version = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
        modern = eras.VERSION in as_object((message.params or {}).get("_meta")) or version not in (None, *eras.LEGACY)
        if message.method is None or message.id is None:
            if not modern:
                self._session_of(request, None).session.receive(message)
            return web.Response(status=202)
        if self._in_flight >= MAX_IN_FLIGHT:
            raise rejection(429, f"{MAX_IN_FLIGHT} requests are in flight, which is the limit.", message.id)
        self._in_flight += 1
        try:
            return await (self._modern_request(request, message) if modern else self._legacy_request(request, message))
        finally:
            self._in_flight -= 1

    async def _modern_request(self, request: web.Request, message: Message) -> web.StreamResponse:
        params = message.params or {}
        headers = {name.lower(): value for name, value in request.headers.items()}
        pairs = request.headers.items()
        if len(headers) < len(pairs) and (twice := inbound.find_duplicated_routing_header(pairs)):
            error = RpcError(eras.HEADER_MISMATCH, f"The {twice} header is given twice.")
            raise RequestRejectedError(400, error, message.id)
        body = {"method": message.method, "params": params}
        _accept(inbound.classify_inbound_request(body, headers=headers), message)
        service = self._modern_service(str(as_object(params["_meta"].get(eras.CLIENT_INFO)).get("name"))[:200])
        if message.method == "tools/call" and (schema := await service.input_schema(str(params.get("name")))):
            arguments = as_object(params.get("arguments"))
            _accept(inbound.validate_mcp_param_headers(schema, arguments, request.headers), message)
        outbox = Outbox()
        session = ClientSession(service, outbox.send, self._suspended)
        self._modern.add(session)
        try:
            session.receive(message)
            if reply := await outbox.sole_reply():
                return json_response(reply, _MODERN_STATUS.get(as_object(reply.get("error")).get("code", 0), 200))
            return await outbox.stream(request, {})
        finally:
            self._modern.remove(session)
            session.close()  # in this era, a closed stream is the cancellation

    async def _legacy_request(self, request: web.Request, message: Message) -> web.StreamResponse:
        headers = {}
        if message.method == "initialize":
            session = HttpSession(self._new_service(), self._suspended)
            try:
                self._sessions.add(session)
            except RpcError as error:
                raise RequestRejectedError(503, error, message.id) from None
            headers[SESSION_HEADER] = session.id
        else:
            session = self._session_of(request, message.id)
        outbox = Outbox(overflow=session.send)
        session.session.receive(message, outbox.send)
        exchange = None if message.id is None else session.session.in_flight.get(message.id)
        if not outbox.ended and exchange and exchange.task:
            exchange.task.add_done_callback(outbox.end)  # a cancelled request has no reply to end its stream
        try:
            if reply := await outbox.sole_reply():
                return json_response(reply, headers=headers)
            return await outbox.stream(request, headers)
        finally:
            outbox.end()

    def _session_of(self, request: web.Request, request_id: RequestId | None) -> HttpSession:
        if SESSION_HEADER not in request.headers:
            raise rejection(400, f"Send `initialize` first, then its {SESSION_HEADER} header.", request_id)
        if not (session := self._sessions.find(request.headers[SESSION_HEADER])):
            raise rejection(404, "This session has ended. Send `initialize` again.", request_id)
        return session


async def _read(request: web.Request) -> Message:
    if request.content_type != "application/json":
        raise rejection(415, "Send Content-Type: application/json.")
    try:
        if (request.content_length or 0) > MAX_CLIENT_BYTES:
            raise RequestRejectedError(413, messages.too_large(MAX_CLIENT_BYTES))
        message = messages.decode_from_client(await request.read())
    except web.HTTPRequestEntityTooLarge:
        raise RequestRejectedError(413, messages.too_large(MAX_CLIENT_BYTES)) from None
    except InvalidMessageError as fault:
        raise RequestRejectedError(400, fault, fault.request_id) from None
    if message.method is None and message.result is None and message.error is None:
        raise rejection(400, "A message needs a method, a result or an error.", message.id)
    return message


def _accept(verdict: object, message: Message) -> None:
    if isinstance(verdict, inbound.InboundLadderRejection):
        raise RequestRejectedError(400, RpcError(verdict.code, verdict.message, verdict.data), message.id)
