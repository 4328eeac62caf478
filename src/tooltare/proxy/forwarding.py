"""Sending a request to the model server, once, and passing its reply on."""

import asyncio
import base64
import os
import ssl
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import override

import aiohttp
import truststore
from aiohttp import hdrs, web
from aiohttp.client_proto import ResponseHandler
from multidict import CIMultiDict, CIMultiDictProxy

from tooltare.errors import TooltareError
from tooltare.network import environment_proxy
from tooltare.proxy.address import ModelServer
from tooltare.proxy.record.exchange import MAX_BODY_BYTES, Body

# Only connecting is timed: a local model may think for an hour, and the client has its own limit.
CONNECT_SECONDS = 30
# Login tokens and routers' metadata outgrow aiohttp's 8 KB.
MAX_HEADER_BYTES = 2**17
# A body is written in parts of this size, and between them a reply that came early is noticed.
PART_BYTES = 2**18

_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding")
) | {"upgrade", "host", "expect"}
_ADDED_BY_AIOHTTP = (hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.USER_AGENT, hdrs.CONTENT_TYPE)


class NoReplyError(TooltareError):
    """The model server gave no reply. It may have acted on the request all the same."""


class BodyCopy:
    """A copy of a body that is streamed through, up to `MAX_BODY_BYTES`."""

    def __init__(self, headers: CIMultiDictProxy[str] | None = None) -> None:
        self.chunks: list[bytes] = []
        self.size = 0
        self.encoding = headers.get(hdrs.CONTENT_ENCODING, "") if headers else ""

    async def of(self, stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        while chunk := await stream.readany():
            self.size += len(chunk)
            if self.size <= MAX_BODY_BYTES:
                self.chunks.append(chunk)
            yield chunk

    def body(self) -> Body:
        return Body(b"".join(self.chunks), self.encoding)


class Forwarder:
    """The connections to one model server."""

    def __init__(self, upstream: ModelServer, session: aiohttp.ClientSession) -> None:
        self._upstream, self._session = upstream, session

    async def send(
        self, request: web.BaseRequest, headers: CIMultiDict[str], body: AsyncIterable[bytes] | None
    ) -> aiohttp.ClientResponse:
        """Send `body` to the request's own path. Raises NoReplyError."""
        url = self._upstream.url
        if url.user:
            login = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            headers.setdefault(hdrs.AUTHORIZATION, f"Basic {login}")
        target = self._upstream.target(request.rel_url.raw_path, request.rel_url.raw_query_string)
        data = None if body is None else _in_parts(body)
        try:
            return await self._session.request(
                request.method, target, headers=headers, data=data, allow_redirects=False, middlewares=[self._once]
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._no_reply(error) from None

    async def _once(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """aiohttp sends a DELETE or a PUT again when it sees one of its own errors, so it is not shown any."""
        try:
            return await send(request)
        except aiohttp.ClientError as error:
            raise self._no_reply(error) from None

    def _no_reply(self, error: Exception) -> NoReplyError:
        # Only a connection error is quoted. The others hold the URL, which may hold a key.
        cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        return NoReplyError(f"no reply from {self._upstream}: {cause}")


@asynccontextmanager
async def forwarding(upstream: ModelServer) -> AsyncIterator[Forwarder]:
    connector = aiohttp.TCPConnector(limit=0, ssl=_tls(upstream))
    handler: type[ResponseHandler] = _EarlyReplyHandler
    connector._factory = partial(handler, loop=asyncio.get_running_loop())  # aiohttp has no public way to choose it
    async with aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        # aiohttp's own look-up of the proxy would add logins from `.netrc` too.
        proxy=environment_proxy(upstream.url.scheme, upstream.url.host or ""),
        skip_auto_headers=_ADDED_BY_AIOHTTP,
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
    ) as session:
        yield Forwarder(upstream, session)


async def passed_on(
    request: web.BaseRequest, reply: aiohttp.ClientResponse, chunks: AsyncIterable[bytes]
) -> web.StreamResponse:
    """Stream a reply to the client, with its status and headers."""
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=end_to_end(reply.headers))
    try:
        await response.prepare(request)
        async for chunk in chunks:
            await response.write(chunk)
        await response.write_eof()
    except (aiohttp.ClientError, ConnectionError):
        cut_off(request)
    return response


def cut_off(request: web.BaseRequest) -> None:
    """A reply that was cut short must not reach the client as a whole one."""
    if request.transport:
        request.transport.close()


def end_to_end(headers: CIMultiDictProxy[str], *also_dropped: str) -> CIMultiDict[str]:
    named = {name.strip() for name in headers.get(hdrs.CONNECTION, "").lower().split(",")}
    dropped = _HOP_BY_HOP | named | {name.lower() for name in also_dropped}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def error_reply(status: int, message: str) -> web.Response:
    """An error in a shape that the SDKs of all the providers show to their user."""
    detail = {"type": "api_error", "code": status, "message": f"tooltare: {message}."}
    return web.json_response({"type": "error", "error": detail}, status=status)


async def _in_parts(body: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    async for chunk in body:
        for start in range(0, len(chunk), PART_BYTES):
            yield chunk[start : start + PART_BYTES]
            await asyncio.sleep(0)


class _EarlyReplyHandler(ResponseHandler):
    """A server may refuse a large request at once, and hang up. Our next write then fails, and asyncio would close
    the socket with the refusal still unread in it."""

    @override
    def connection_lost(self, exc: BaseException | None) -> None:
        if isinstance(exc, ConnectionError) and self.transport and not self.transport.get_extra_info("sslcontext"):
            with suppress(OSError), self.transport.get_extra_info("socket").dup() as unread:
                while data := unread.recv(PART_BYTES):
                    self.data_received(data)
                    exc = None
        super().connection_lost(exc)


def _tls(upstream: ModelServer) -> ssl.SSLContext | bool:
    """The system's certificates, and the extra ones that `NODE_EXTRA_CA_CERTS` gives to clients built on Node."""
    if upstream.url.scheme != "https":
        return True
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if extra := os.environ.get("NODE_EXTRA_CA_CERTS"):
        try:
            context.load_verify_locations(extra)
        except OSError as error:
            raise TooltareError(f"Can't load NODE_EXTRA_CA_CERTS ({extra}): {error.strerror}.") from error
    return context
