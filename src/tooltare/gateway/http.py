"""One long-running gateway for many clients, and who may use it: from which host and origin, with which token."""

import asyncio
import hashlib
import os
import secrets
import shlex
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from filelock import FileLock

from tooltare import paths
from tooltare.config.load import choose_lane
from tooltare.config.variables import expand
from tooltare.errors import RequestRejectedError, StateUnavailableError, TooltareError
from tooltare.files import private_dir, read_text, write_atomic
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.own_process import on_stop_signal
from tooltare.gateway.protocol.http import HttpEndpoint, json_response, rejection
from tooltare.gateway.protocol.messages import MAX_CLIENT_BYTES
from tooltare.gateway.runtime import Runtime
from tooltare.gateway.scope import Scope
from tooltare.gateway.service import GatewayService
from tooltare.network import is_loopback, listen_address, url_of
from tooltare.settings import HttpSettings, Mode

MIN_TOKEN_CHARS = 16
# Service managers wait 10 s or more between SIGTERM and SIGKILL, and the servers need some of that to end.
DRAIN_SECONDS = 7
REFRESH_SECONDS = 3600
BACKLOG = 1024


@dataclass(frozen=True)
class Grant:
    """What an access token allows."""

    owner: str  # whose servers, result handles and placeholders these are
    lane: str | None = None  # the only lane it may use


ANYONE = Grant("http")


def token_file() -> Path:
    return paths.state_dir() / "http-token"


class AccessTokens:
    """The tokens that are let in: the user's own, made on first use, and those of `[http.tokens]`."""

    def __init__(self, settings: HttpSettings) -> None:
        self._grants: dict[bytes, Grant] = {}
        self._add(_own_token(), str(token_file()), None)
        for name, entry in settings.tokens.items():
            self._add(expand(entry.token, os.environ), f"[http.tokens.{name}]", entry.lane)

    def grant(self, authorization: str) -> Grant | None:
        scheme, _, token = authorization.partition(" ")
        return self._grants.get(_digest(token)) if scheme.lower() == "bearer" else None

    def _add(self, token: str, place: str, lane: str | None) -> None:
        if len(token.strip()) < MIN_TOKEN_CHARS:
            raise TooltareError(f"The token in {place} is under {MIN_TOKEN_CHARS} characters. Use a long random one.")
        if (digest := _digest(token)) in self._grants:
            raise TooltareError(f"The token in {place} is used twice. Give each entry its own.")
        self._grants[digest] = Grant(f"http-{hashlib.sha256(digest).hexdigest()[:32]}", lane)


class AllowedHosts:
    """Checks the Host and Origin headers, against DNS rebinding.

    A web page can make its own host name point here, but it can't send an IP address or this machine's name as Host.
    """

    def __init__(self, settings: HttpSettings, bound: str, *, loopback: bool) -> None:
        own = ["localhost", bound] + ([] if loopback else [socket.gethostname()])
        self._names = {_hostname(name) for name in (*own, *settings.allowed_hosts)} - {""}
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}

    def fault(self, host: str, origin: str | None) -> str | None:
        name = _hostname(host)
        if name not in self._names and not _is_address(name):
            return "This Host is not allowed. Add it to `allowed_hosts` under [http]."
        allowed = {*self._origins, f"http://{host.lower()}", f"https://{host.lower()}"}
        if origin is not None and origin.lower() not in allowed:
            return "This Origin is not allowed. Add it to `allowed_origins` under [http]."
        return None


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so the time that a look-up takes says nothing of any token."""
    return hashlib.sha256(token.strip().encode(errors="replace")).digest()


def _own_token() -> str:
    file = token_file()
    try:
        if not file.exists():
            with FileLock(private_dir(file.parent) / "http-token.lock", mode=0o600):
                if not file.exists():
                    write_atomic(file, secrets.token_urlsafe(32).encode())
    except OSError as error:
        raise TooltareError(f"Can't write the access token to {file}: {error.strerror}.") from error
    return read_text(file)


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
        self._hosts = AllowedHosts(self._settings.http, self._host, loopback=is_loopback(self._host))
        self._tokens = AccessTokens(self._settings.http) if needs_token else None
        self._default_lane = Scope.chosen(self._settings, lane).lane
        self._known_lane = lru_cache(256)(lambda name: choose_lane(self._settings, name))  # warns once for each
        self._endpoints: dict[tuple[Grant, str | None], HttpEndpoint] = {}
        self._gateways: list[Gateway] = []
        self._stopping = asyncio.Event()

    async def serve(self, say: Callable[[str], None]) -> None:
        application = web.Application(client_max_size=MAX_CLIENT_BYTES)
        application.router.add_get("/healthz", self._health)
        application.router.add_get("/readyz", self._readiness)
        for path in ("/mcp", "/mcp/", "/mcp/{lane}", "/mcp/{lane}/"):
            application.router.add_route("*", path, self._mcp)
        runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            on_stop_signal(self._stopping.set)
            site = web.TCPSite(runner, self._host, self._port, backlog=BACKLOG)
            try:
                await site.start()
            except OSError as error:
                raise TooltareError(f"Can't listen on {self._host}:{self._port}: {error.strerror}.") from error
            say(self._how_to_connect(url_of(self._host, runner.addresses[0][1])))
            await self._refresh_until_stopped()
            if self._runtime.state.is_shared:  # a balancer can safely send a refused connection to another replica
                await site.stop()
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
            header = f'"Authorization: Bearer $(cat {shlex.quote(str(token_file()))})"'
            lines += ["Clients must send the token. For example:"]
            lines += [f"  claude mcp add --transport http tooltare {root}/mcp --header {header}"]
        return "\n".join(lines)

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(status=503, text="stopping\n") if self._stopping.is_set() else web.Response(text="ok\n")

    async def _readiness(self, request: web.Request) -> web.Response:
        """Anyone may ask, but only a client with a token is told of addresses and paths."""
        problems = ["The gateway is stopping."] if self._stopping.is_set() else []
        try:
            await asyncio.to_thread(self._runtime.state.check)
        except StateUnavailableError as error:
            store = "Redis" if self._runtime.state.is_shared else "The state folder"
            is_trusted = self._tokens is None or self._tokens.grant(request.headers.get("Authorization", ""))
            cause = str(error) if is_trusted else f"{store} can't be used (send a token to see why)."
            problems.append(f"{cause} Calls go on, but long results pass whole.")
        return json_response({"ready": not problems, "problems": problems}, 503 if problems else 200)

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
            return ANYONE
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
