"""The three ways in which MCP runs over HTTP, and reading the messages in a response."""

import asyncio
import base64
import importlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress

import httpx2
import msgspec

from tooltare import errors
from tooltare.errors import ConnectionDroppedError, UpstreamError, WrongTransportError
from tooltare.gateway.protocol import eras, messages
from tooltare.gateway.protocol.connection import Receiver
from tooltare.gateway.protocol.messages import MAX_SERVER_BYTES, Message, RequestId, encode
from tooltare.gateway.protocol.result import Fields, raw
from tooltare.gateway.upstream.remote.address import is_same_origin, origin, web_url
from tooltare.gateway.upstream.remote.endpoint import Headers, HttpResponse, RemoteEndpoint
from tooltare.jsondata import JsonObject, as_object
from tooltare.sse import Event, EventReader

logger = logging.getLogger(__name__)

# A server drops what it would send on a GET stream that isn't open yet. Some don't answer the GET until they have
# something to say, so the first request waits no longer than this.
LISTEN_SECONDS = 0.5
MAX_RESUME_FAILURES = 3
MAX_BACKOFF_SECONDS = 30
_SESSION = "mcp-session-id"
_FORGOTTEN = "has forgotten our session"
_PING = {"jsonrpc": "2.0", "id": "session-check", "method": "ping"}
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=\Z)[!-~]([ -~]*[!-~])?")
_ANNOTATION = re.compile(rb'"x-mcp-header"')
# The address is the stream's first event, so a stream that stays silent is some other kind.
ENDPOINT_SECONDS = 10


class _MessageStream:
    """The events that belong to one request, or to none. All but that request's reply go to the receiver."""

    def __init__(self, receiver: Receiver, request_id: RequestId | None = None) -> None:
        self._receiver, self._request_id = receiver, request_id
        self.reader = EventReader(MAX_SERVER_BYTES)

    async def read(self, response: HttpResponse, on_other: Callable[[Event], None] | None = None) -> Message | None:
        """The reply, or None if the connection ends without one. `on_other` gets the events that aren't messages."""
        self.reader.restart()
        while (events := await response.events(self.reader)) is not None:
            for event in events:
                if event.name == b"message":
                    if reply := self._take(event.data):
                        return reply
                elif on_other:
                    on_other(event)
        return None

    async def reply(self, response: HttpResponse) -> Message | None:
        """The reply in the answer to a POST. None only when that is a stream which ends without it."""
        if response.streams and response.ok:
            return await self.read(response)
        reply = await self.read(response) if response.streams else self._take(await response.body())
        if reply is None:
            raise errors.HttpStatusError(response.status)
        return reply

    def _take(self, data: bytes) -> Message | None:
        reply = None
        for part in _unbatched(data):
            try:
                message = messages.decode_from_server(part)
            except errors.InvalidMessageError as error:
                if b'"jsonrpc"' in part:  # anything else is noise, such as a heartbeat or an error page
                    self._lose(error)
                continue
            if self._is_reply(message, part):
                reply = msgspec.structs.replace(message, id=self._request_id)
            else:
                self._receiver.received(message, self._request_id)
        return reply

    def _is_reply(self, message: Message, data: bytes) -> bool:
        if self._request_id is None or message.method is not None:
            return False
        if message.error is not None:
            # A server that rejects a request unread can't give its id, and some make one up.
            return message.id == self._request_id or b'"jsonrpc"' in data
        return message.result is not None and message.id == self._request_id

    def _lose(self, error: errors.InvalidMessageError) -> None:
        if error.request_id is None:
            return
        fault = UpstreamError(f"sent a reply that can't be read. {error.message}")
        if self._request_id is None:
            self._receiver.failed(error.request_id, fault)
        elif error.request_id == self._request_id:
            raise fault


def _unbatched(data: bytes) -> list[bytes]:
    """Revision 2025-03-26 lets a server send several messages as one array."""
    if not data.startswith(b"["):
        return [data]
    try:
        return [bytes(part) for part in msgspec.json.decode(data, type=list[msgspec.Raw])]
    except (ValueError, RecursionError):
        return []


class LegacyTransport:
    """Streamable HTTP with sessions: `initialize` opens one, a GET stream listens to it, and DELETE ends it."""

    def __init__(self, endpoint: RemoteEndpoint, receiver: Receiver) -> None:
        self._endpoint, self._receiver = endpoint, receiver
        self._headers: dict[str, str | bytes] = {}
        self._listener: asyncio.Task[None] | None = None
        self._listening = asyncio.Event()

    async def initialize(self, message: JsonObject) -> tuple[int, Message]:
        """The status and the reply, which the caller delivers."""
        async with self._endpoint.open("POST", {}, encode(message)) as response:
            if response.ok and response.headers.get(_SESSION):
                self._headers[_SESSION] = response.headers[_SESSION]
            stream = _MessageStream(self._receiver, message["id"])
            reply = await self._first_reply(stream, response)
        reply = reply or await self._resume(stream)
        version = messages.parsed(reply.result or {}).get("protocolVersion")
        if isinstance(version, str) and re.fullmatch(r"[!-~]+", version):
            self._headers["mcp-protocol-version"] = version
        return response.status, reply

    async def request(self, message: JsonObject) -> None:
        stream = _MessageStream(self._receiver, message["id"])
        async with self._endpoint.open("POST", self._headers, encode(message)) as response:
            if await self._is_forgotten(response):
                raise errors.SessionLostError(_FORGOTTEN)
            if reply := await self._first_reply(stream, response):
                self._receiver.received(reply)
                return
        self._receiver.received(await self._resume(stream))

    async def tell(self, message: JsonObject) -> None:
        """Send a notification, or the answer to a server's question."""
        async with self._endpoint.open("POST", self._headers, encode(message)):
            pass
        if message.get("method") == "notifications/initialized":
            self._listener = asyncio.create_task(self._listen())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._listening.wait(), LISTEN_SECONDS)

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        if _SESSION in self._headers:
            async with self._endpoint.open("DELETE", self._headers):
                pass

    @staticmethod
    async def _first_reply(stream: _MessageStream, response: HttpResponse) -> Message | None:
        with suppress(ConnectionDroppedError):
            return await stream.reply(response)
        return None

    async def _resume(self, stream: _MessageStream) -> Message:
        """Ask for the rest of a request's stream. The request itself is never sent again."""
        failures = 0
        while stream.reader.last_id and failures < MAX_RESUME_FAILURES:
            await asyncio.sleep(stream.reader.retry)
            failures += 1
            try:
                async with self._endpoint.open("GET", self._resuming(stream)) as response:
                    if response.ok and response.streams:
                        failures = 0
                        if reply := await stream.read(response):
                            return reply
                    elif not _may_pass(response.status):
                        break
            except errors.MessageTooLargeError:
                raise
            except UpstreamError:
                continue
        raise ConnectionDroppedError

    async def _listen(self) -> None:
        stream = _MessageStream(self._receiver)
        has_opened, wait = False, 0.0
        while True:
            try:
                async with self._endpoint.open("GET", self._resuming(stream)) as response:
                    self._listening.set()
                    if response.ok and response.streams:
                        has_opened, wait = True, 0.0
                        await stream.read(response)
                    # A server that has no GET stream may well answer 404.
                    elif has_opened and await self._is_forgotten(response):
                        self._receiver.closed(UpstreamError(_FORGOTTEN))
                        return
                    elif not _may_pass(response.status):
                        if not stream.reader.last_id:
                            return
                        stream.reader.last_id = b""  # its events have expired, so listen from now on
            except errors.MessageTooLargeError:
                stream.reader.last_id = b""
            except UpstreamError:
                self._listening.set()
            wait = max(stream.reader.retry, min(2 * wait, MAX_BACKOFF_SECONDS))
            await asyncio.sleep(wait)

    def _resuming(self, stream: _MessageStream) -> Headers:
        return self._headers | ({"last-event-id": stream.reader.last_id} if stream.reader.last_id else {})

    async def _is_forgotten(self, response: HttpResponse) -> bool:
        """The specification says 404, many servers say 400, and either may be about the request alone. A ping tells."""
        if _SESSION not in self._headers or response.status not in (400, 404):
            return False
        try:
            async with self._endpoint.open("POST", self._headers, encode(_PING)) as check:
                if check.status != response.status:
                    return False
                with suppress(errors.HttpStatusError):
                    reply = await _MessageStream(self._receiver, _PING["id"]).reply(check)
                    return not reply or as_object(reply.error).get("code") != messages.METHOD_NOT_FOUND
                return True
        except UpstreamError:
            return False


def _may_pass(status: int) -> bool:
    """Whether asking again later could help. 409 means that the server has yet to notice our last stream's end."""
    return status in (408, 409, 429) or (status >= 500 and status != 501)


class ModernTransport:
    """Streamable HTTP without sessions: each request stands alone, and mirrors part of its body in headers."""

    def __init__(self, name: str, endpoint: RemoteEndpoint, receiver: Receiver) -> None:
        self._name, self._endpoint, self._receiver = name, endpoint, receiver
        # For each tool with `x-mcp-header`, the path of each mirrored argument and its header's name.
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}

    async def request(self, message: JsonObject) -> None:
        async with self._endpoint.open("POST", self._headers(message), encode(message)) as response:
            reply = await _MessageStream(self._receiver, message["id"]).reply(response)
            if reply is None:
                raise ConnectionDroppedError
            if message["method"] == "tools/list" and reply.result:
                await self._learn(reply.result)
            rejected = response.status == 400 and as_object(reply.error).get("code") == eras.HEADER_MISMATCH
            if rejected and message["method"] == "tools/call":
                # The tool's schema is not the one that we last saw. The owner lists anew before it tries again.
                self._receiver.received(Message(method="notifications/tools/list_changed"))
                raise errors.NotSentError(
                    "rejected the call's `Mcp-*` headers: check that no proxy on the way removes them"
                )
            self._receiver.received(reply)

    def _headers(self, message: JsonObject) -> dict[str, str]:
        method, params = message["method"], message["params"]
        headers = {"mcp-protocol-version": params["_meta"][eras.VERSION], "mcp-method": method}
        if not isinstance(name := params.get(_NAMED_BY.get(method)), str):
            return headers
        is_plain = _PLAIN.fullmatch(name)
        headers["mcp-name"] = name if is_plain else f"=?base64?{base64.b64encode(name.encode()).decode()}?="
        if method == "tools/call" and name in self._mirrored:
            from mcp.shared.inbound import mcp_param_headers

            mirrored = mcp_param_headers(self._mirrored[name], as_object(params.get("arguments")))
            headers |= {key.lower(): value for key, value in mirrored.items()}
        return headers

    async def _learn(self, result: Fields) -> None:
        """Note what each listed tool mirrors, and drop from `result` those whose annotations are invalid."""
        # Few servers annotate, and the SDK takes most of a second to import.
        if "tools" not in result or not (self._mirrored or _ANNOTATION.search(result["tools"])):
            return
        try:
            tools = msgspec.json.decode(result["tools"], type=list[msgspec.Raw])
        except msgspec.ValidationError:
            return
        await asyncio.to_thread(importlib.import_module, "mcp.shared.inbound")
        result["tools"] = raw([tool for tool in tools if self._accepts(as_object(msgspec.json.decode(tool)))])

    def _accepts(self, tool: JsonObject) -> bool:
        from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map

        name, schema = str(tool.get("name")), tool.get("inputSchema")
        self._mirrored.pop(name, None)
        if problem := find_invalid_x_mcp_header(schema):
            logger.warning("%s: left out the tool %r: %s.", self._name, name, problem)
            return False
        if mirrored := x_mcp_header_map(schema):
            self._mirrored[name] = mirrored
        return True


class OldSseTransport:
    """HTTP+SSE of 2024-11-05: one GET stream carries every reply, and names the address to POST to."""

    def __init__(self, endpoint: RemoteEndpoint, receiver: Receiver) -> None:
        self._endpoint, self._receiver = endpoint, receiver
        self._inbox: asyncio.Future[httpx2.URL] = asyncio.get_running_loop().create_future()
        self._listener = asyncio.create_task(self._listen())

    async def connect(self) -> None:
        try:
            await asyncio.wait_for(self._inbox, ENDPOINT_SECONDS)
        except TimeoutError:
            raise WrongTransportError("named no address for messages") from None

    async def request(self, message: JsonObject) -> None:
        async with self._endpoint.open("POST", {}, encode(message), self._inbox.result()) as response:
            if response.status == 404:
                raise errors.SessionLostError("has forgotten our session")
            if not response.ok:
                raise errors.HttpStatusError(response.status)

    tell = request

    async def close(self) -> None:
        self._listener.cancel()
        await asyncio.wait([self._listener])

    async def _listen(self) -> None:
        fault: UpstreamError = ConnectionDroppedError()
        try:
            async with self._endpoint.open("GET", {}) as response:
                if not (response.ok and response.streams):
                    raise WrongTransportError(f"answered a GET with HTTP {response.status} and no event stream")
                await _MessageStream(self._receiver).read(response, self._heard)
        except UpstreamError as error:
            fault = error
        if not self._inbox.done():
            dropped = isinstance(fault, ConnectionDroppedError)
            self._inbox.set_exception(WrongTransportError("named no address for messages") if dropped else fault)
        elif not self._inbox.cancelled():
            self._receiver.closed(UpstreamError(str(fault)))

    def _heard(self, event: Event) -> None:
        if event.name != b"endpoint" or self._inbox.done():
            return
        url = web_url(event.data.decode(errors="replace"), self._endpoint.url)
        if url is None or not is_same_origin(self._endpoint.url, url):
            where = origin(url) if url else "an invalid address"
            raise UpstreamError(f"wants its messages sent to {where}, which is not the origin of its `url`")
        self._inbox.set_result(url)
