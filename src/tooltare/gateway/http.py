"""One long-running gateway for many clients: `/mcp`, `/mcp/<lane>` and `/healthz`."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from aiohttp import web

from tooltare.config.load import choose_lane
from tooltare.errors import RequestRejectedError, TooltareError
from tooltare.gateway import access
from tooltare.gateway.access import Grant
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.protocol.http import HttpEndpoint, json_response, rejection
from tooltare.gateway.protocol.messages import MAX_CLIENT_BYTES
from tooltare.gateway.runtime import Runtime, on_stop_signal
from tooltare.gateway.scope import Scope
from tooltare.gateway.service import GatewayService
from tooltare.network import is_loopback, listen_address, url_of
from tooltare.settings import Mode

# Service managers wait 10 s or more between SIGTERM and SIGKILL, and the servers need some of that to end.
DRAIN_SECONDS = 7
REFRESH_SECONDS = 3600
BACKLOG = 1024


class HttpServer:
    """Checks who is asking, and hands each request to the gateway of its owner and lane."""

    def __init__(
        self, runtime: Runtime, address: str, lane: str | None, mode: Mode | None, *, prefix: bool, needs_token: bool
    ) -> None:
        self._runtime, self._settings, self._mode, self._prefix = runtime, runtime.settings, mode, prefix
        self._host, self._port = listen_address(address)
        if not needs_token and not is_loopback(self._host):
            raise TooltareError("--no-auth is only allowed on loopback. Drop it, or listen on 127.0.0.1.")
        if not needs_token and self._settings.http.tokens:
            raise TooltareError("--no-auth would let anyone past the lanes of [http.tokens]. Drop one or the other.")
        self._hosts = access.AllowedHosts(self._settings.http, self._host, loopback=is_loopback(self._host))
        self._tokens = access.AccessTokens(self._settings.http) if needs_token else None
        self._default_lane = Scope.chosen(self._settings, lane).lane
        self._known_lane = lru_cache(256)(lambda name: choose_lane(self._settings, name))  # warns once for each
        self._endpoints: dict[tuple[Grant, str | None], HttpEndpoint] = {}
        self._gateways: list[Gateway] = []
        self._stopping = asyncio.Event()

    async def serve(self, say: Callable[[str], None]) -> None:
        application = web.Application(client_max_size=MAX_CLIENT_BYTES)
        application.router.add_get("/healthz", self._health)
        for path in ("/mcp", "/mcp/", "/mcp/{lane}", "/mcp/{lane}/"):
            application.router.add_route("*", path, self._mcp)
        runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            on_stop_signal(self._stopping.set)
            try:
                await web.TCPSite(runner, self._host, self._port, backlog=BACKLOG).start()
            except OSError as error:
                raise TooltareError(f"Can't listen on {self._host}:{self._port}: {error.strerror}.") from error
            say(self._how_to_connect(url_of(self._host, runner.addresses[0][1])))
            await self._refresh_until_stopped()
            await asyncio.gather(*(endpoint.close(DRAIN_SECONDS) for endpoint in self._endpoints.values()))
        finally:
            await runner.cleanup()
            for gateway in self._gateways:
                gateway.stop_warming()
            await self._runtime.close()

    async def _refresh_until_stopped(self) -> None:
        """This process may run for weeks, and a server that nobody calls would keep its first list."""
        while not self._stopping.is_set():
            for gateway in self._gateways:
                gateway.registry.refresh()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), REFRESH_SECONDS)

    def _how_to_connect(self, root: str) -> str:
        lines = [f"Serving {root}/mcp", *(f"        {root}/mcp/{lane}" for lane in self._settings.lanes)]
        if self._tokens:
            header = f'"Authorization: Bearer $(cat {shlex.quote(str(access.token_file()))})"'
            lines += ["Clients must send the token. For example:"]
            lines += [f"  claude mcp add --transport http tooltare {root}/mcp --header {header}"]
        return "\n".join(lines)

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(status=503, text="stopping\n") if self._stopping.is_set() else web.Response(text="ok\n")

    async def _mcp(self, request: web.Request) -> web.StreamResponse:
        try:
            if fault := self._hosts.fault(request.headers.get("Host", ""), request.headers.get("Origin")):
                raise rejection(403, fault)
            grant = self._grant(request)
            if self._stopping.is_set():
                raise rejection(503, "The server is shutting down. The request was not run.")
            return await self._endpoint(grant, request.match_info.get("lane")).handle(request)
        except RequestRejectedError as refused:
            response = json_response(refused.reply, refused.status)
            if refused.status == 401:
                response.headers["WWW-Authenticate"] = 'Bearer realm="tooltare"'
            return response

    def _grant(self, request: web.Request) -> Grant:
        if self._tokens is None:
            return access.ANYONE
        if grant := self._tokens.grant(request.headers.get("Authorization", "")):
            return grant
        raise rejection(401, "Send `Authorization: Bearer TOKEN`. The gateway said where the token is as it started.")

    def _endpoint(self, grant: Grant, asked: str | None) -> HttpEndpoint:
        confined = grant.lane is not None
        if confined and (asked not in (None, grant.lane) or grant.lane not in self._settings.lanes):
            raise rejection(403, f"This token is confined to the lane {grant.lane!r}, which is not served here.")
        lane = grant.lane if confined else self._known_lane(asked) if asked else self._default_lane
        if (grant, lane) not in self._endpoints:
            scope = Scope(self._settings, lane, self._mode, prefix=self._prefix, confined=confined)
            gateway = Gateway(scope, runtime=self._runtime, owner=grant.owner)
            self._gateways.append(gateway)
            self._endpoints[grant, lane] = HttpEndpoint(lambda: GatewayService(gateway, only_client=False))
        return self._endpoints[grant, lane]
