"""The relay. By itself it passes bodies byte for byte, and does not parse, decompress or retry one."""

import logging
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiohttp import hdrs, web

from tooltare.network import is_loopback
from tooltare.proxy.address import ModelServer
from tooltare.proxy.forwarding import (
    MAX_HEADER_BYTES,
    BodyCopy,
    Forwarder,
    NoReplyError,
    end_to_end,
    error_reply,
    forwarding,
    passed_on,
)
from tooltare.proxy.record.exchange import MAX_BODY_BYTES, CapturedExchange
from tooltare.proxy.rounds import Inspect, Rounds, captured

if TYPE_CHECKING:
    from tooltare.proxy.fit.fitter import Fitter

# How long open streams may run on once the proxy is told to stop.
SHUTDOWN_SECONDS = 2
# Large enough that reading a long request never has to pause.
BUFFER_BYTES = 2**20

# aiohttp's report of a malformed request quotes it, key and all, on a terminal that may be the client's.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


@asynccontextmanager
async def relaying(
    upstream: ModelServer,
    listener: socket.socket,
    keep: Callable[[CapturedExchange], None],
    *,
    fitter: "Fitter | None" = None,
    inspect: Inspect | None = None,
) -> AsyncIterator[None]:
    """Serve until the block ends. `keep` gets each POST after its reply, and must not block.

    `fitter` rewrites the requests to a model. `inspect` sees the whole reply to each POST before the client does.
    """
    async with forwarding(upstream) as forwarder:
        server = web.Server(
            _Relay(forwarder, keep, fitter, inspect),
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


@dataclass(frozen=True)
class _Relay:
    """The handler that forwards each request to the model server and streams its reply back."""

    forwarder: Forwarder
    keep: Callable[[CapturedExchange], None]
    fitter: "Fitter | None"
    inspect: Inspect | None

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        if refusal := _refusal(request):
            return refusal
        if request.headers.get(hdrs.EXPECT, "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        fitter = self.fitter if self.fitter and self.fitter.takes(request.path) else None
        if request.method == hdrs.METH_POST and (fitter or self.inspect):
            return await Rounds(request, self.forwarder, self.keep, self.inspect).run(fitter)
        return await self._pass_through(request)

    async def _pass_through(self, request: web.BaseRequest) -> web.StreamResponse:
        started, status, sent, received = time.time(), 0, BodyCopy(request.headers), BodyCopy()
        try:
            body = sent.of(request.content) if request.body_exists else None
            async with await self.forwarder.send(request, end_to_end(request.headers), body) as reply:
                status, received = reply.status, BodyCopy(reply.headers)
                return await passed_on(request, reply, received.of(reply.content))
        except NoReplyError as error:
            return error_reply(status := 502, str(error))
        finally:
            # Also when the client hung up: the provider has billed the turn all the same.
            if request.method == hdrs.METH_POST and 0 < sent.size <= MAX_BODY_BYTES:
                self.keep(captured(request, started, sent.body(), status, received.body()))


def _refusal(request: web.BaseRequest) -> web.Response | None:
    # The upstream is given its own name as the host, so it can't make this check against DNS rebinding itself.
    host = request.url.host or ""
    if not (is_loopback(host) or host == "host.docker.internal"):
        return error_reply(403, "the Host header must name this machine")
    if request.headers.get(hdrs.UPGRADE, "").lower() == "websocket":
        return error_reply(426, "WebSocket is not recorded, so use HTTP")  # Codex falls back at once on this status
    return None
