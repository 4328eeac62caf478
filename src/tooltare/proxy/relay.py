"""The relay. Bodies pass byte for byte, and nothing here parses, decompresses or retries one."""

import base64
import logging
import os
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import aiohttp
import truststore
from aiohttp import hdrs, web
from multidict import CIMultiDict, CIMultiDictProxy

from tooltare.errors import TooltareError
from tooltare.network import environment_proxy, is_loopback
from tooltare.proxy.address import ModelServer
from tooltare.proxy.record import exchange
from tooltare.proxy.record.exchange import MAX_BODY_BYTES, Body, CapturedExchange

# Only connecting is timed: a local model may think for an hour, and the client has its own limit.
CONNECT_SECONDS = 30
# How long open streams may run on once the proxy is told to stop.
SHUTDOWN_SECONDS = 2
# Login tokens and routers' metadata outgrow aiohttp's 8 KB.
MAX_HEADER_BYTES = 2**17
# Large enough that reading a long request never has to pause.
BUFFER_BYTES = 2**20

_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding")
) | {"upgrade", "host", "expect"}
_ADDED_BY_AIOHTTP = (hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.USER_AGENT, hdrs.CONTENT_TYPE)
# aiohttp's report of a malformed request quotes it, key and all, on a terminal that may be the client's.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class _Copy:
    """A copy of a body that is streamed through, up to `MAX_BODY_BYTES`."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.size = 0
        self.encoding = ""

    async def of(self, stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        while chunk := await stream.readany():
            self.size += len(chunk)
            if self.size <= MAX_BODY_BYTES:
                self.chunks.append(chunk)
            yield chunk

    def body(self) -> Body:
        return Body(b"".join(self.chunks), self.encoding)


class _Relay:
    """The handler that forwards each request to the model server and streams its reply back."""

    def __init__(
        self, upstream: ModelServer, session: aiohttp.ClientSession, keep: Callable[[CapturedExchange], None]
    ) -> None:
        self._upstream, self._session, self._keep = upstream, session, keep

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        if refusal := _refusal(request):
            return refusal
        if request.headers.get(hdrs.EXPECT, "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        started, sent, received = time.time(), _Copy(), _Copy()
        sent.encoding = request.headers.get(hdrs.CONTENT_ENCODING, "")
        status = 0
        try:
            try:
                reply = await self._send(request, sent)
            except (aiohttp.ClientError, TimeoutError) as error:
                # Only a connection error is quoted. The others hold the URL, which may hold a key.
                cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
                return _error(status := 502, f"no reply from {self._upstream}: {cause}")
            async with reply:
                status, received.encoding = reply.status, reply.headers.get(hdrs.CONTENT_ENCODING, "")
                return await _stream(request, reply, received)
        finally:
            # Also when the client hung up: the provider has billed the turn all the same.
            if request.method == hdrs.METH_POST and 0 < sent.size <= MAX_BODY_BYTES:
                self._keep(_exchange(request, started, sent, status, received))

    async def _send(self, request: web.BaseRequest, copy: _Copy) -> aiohttp.ClientResponse:
        headers, url = _end_to_end(request.headers), self._upstream.url
        if url.user:
            login = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            headers.setdefault(hdrs.AUTHORIZATION, f"Basic {login}")
        return await self._session.request(
            request.method,
            self._upstream.target(request.rel_url.raw_path, request.rel_url.raw_query_string),
            headers=headers,
            data=copy.of(request.content) if request.body_exists else None,
            allow_redirects=False,
        )


def _refusal(request: web.BaseRequest) -> web.Response | None:
    # The upstream is given its own name as the host, so it can't make this check against DNS rebinding itself.
    host = request.url.host or ""
    if not (is_loopback(host) or host == "host.docker.internal"):
        return _error(403, "the Host header must name this machine")
    if request.headers.get(hdrs.UPGRADE, "").lower() == "websocket":
        return _error(426, "WebSocket is not recorded, so use HTTP")  # Codex falls back at once on this status
    return None


async def _stream(request: web.BaseRequest, reply: aiohttp.ClientResponse, copy: _Copy) -> web.StreamResponse:
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=_end_to_end(reply.headers))
    try:
        await response.prepare(request)
        async for chunk in copy.of(reply.content):
            await response.write(chunk)
        await response.write_eof()
    except (aiohttp.ClientError, ConnectionError):
        # A reply that was cut short must not reach the client as a whole one.
        if request.transport:
            request.transport.close()
    return response


def _end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    dropped = _HOP_BY_HOP | {name.strip() for name in headers.get(hdrs.CONNECTION, "").lower().split(",")}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def _exchange(request: web.BaseRequest, started: float, sent: _Copy, status: int, received: _Copy) -> CapturedExchange:
    def values(names: tuple[str, ...]) -> list[str]:
        return [value.encode(errors="replace").decode() for value in map(request.headers.get, names) if value]

    return CapturedExchange(
        time=started,
        path=request.rel_url.raw_path,
        session=next(iter(values(exchange.SESSION_HEADERS)), ""),
        agent=next(iter(values(exchange.AGENT_HEADERS)), ""),
        keys=(*(value.rpartition(" ")[2] for value in values(exchange.KEY_HEADERS)), request.query.get("key", "")),
        request=sent.body(),
        status=status,
        reply=received.body(),
    )


def _error(status: int, message: str) -> web.Response:
    """An error reply in a shape that the SDKs of all the providers show to their user."""
    detail = {"type": "api_error", "code": status, "message": f"tooltare record: {message}."}
    return web.json_response({"type": "error", "error": detail}, status=status)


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


@asynccontextmanager
async def relaying(
    upstream: ModelServer, listener: socket.socket, keep: Callable[[CapturedExchange], None]
) -> AsyncIterator[None]:
    """Serve until the block ends. `keep` gets each POST after its reply, and must not block."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=_tls(upstream)),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        # aiohttp's own look-up of the proxy would add logins from `.netrc` too.
        proxy=environment_proxy(upstream.url.scheme, upstream.url.host or ""),
        skip_auto_headers=_ADDED_BY_AIOHTTP,
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
    ) as session:
        server = web.Server(
            _Relay(upstream, session, keep),
            handler_cancellation=True,  # a client that hangs up stops the model too
            auto_decompress=False,
            access_log=None,
            logger=_SILENT,
            read_bufsize=BUFFER_BYTES,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_SECONDS)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()
