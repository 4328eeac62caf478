"""Reaching a server: its URL and headers, the proxy and certificates to use, and why a connection failed.

Failures are put in our own words, because a library's message or a server's may quote the request.
"""

import asyncio
import base64
import functools
import os
import re
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx2

from tooltare.errors import ConnectionDroppedError, NotListeningError, NotSentError, TooltareError, UpstreamError
from tooltare.files import read_text
from tooltare.network import environment_proxy, with_scheme
from tooltare.settings import Server

_HEADER_NAME = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_HOST = re.compile(rb"[\w.:-]+")
_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# Node and uvicorn close an idle connection after 5 s. A request that crosses that close can't be told from one that
# ran, so we let go first. The gateway has its own limit on calls in flight.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=4)
# A quiet stream is probed each minute, so that a router doesn't drop it and a dead one is noticed.
_PROBES = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), 60)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE")
    if hasattr(socket, name)
]
# Raised before any byte of the request has left.
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
# After the handshake, httpx2 lets a TLS error through as it is.
NETWORK_ERRORS = (httpx2.RequestError, OSError)


@dataclass(frozen=True, repr=False)
class ServerAddress:
    """A server's URL and headers, checked before anything is sent."""

    url: httpx2.URL  # its user and password have become the `authorization` header
    headers: dict[str, str]  # with names in lower case

    @classmethod
    def of(cls, server: Server) -> Self:
        url = web_url(server.url or "")
        if url is None:
            raise UpstreamError("has a `url` that is not an http or https address: write it as https://example.com/mcp")
        headers = {}
        if url.userinfo:
            headers["authorization"] = "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        for name, value in server.headers.items():
            if not _HEADER_NAME.fullmatch(name.strip()):
                raise UpstreamError('has an invalid name in its `headers`: write each as Name = "value"')
            if _CONTROLS.search(value.strip()):
                raise UpstreamError(f"has a line break or a control character in its {name.strip()} header: remove it")
            if value.strip():
                headers[name.strip().lower()] = value.strip()
        return cls(url.copy_with(userinfo=b"", fragment=None), headers)

    @property
    def has_credentials(self) -> bool:
        """Whether the user's own `Authorization` is sent, which leaves no place for a login."""
        return "authorization" in self.headers


def web_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL | None:
    try:
        url = base.join(text.strip()) if base else httpx2.URL(text.strip())
        usable = url.scheme in ("http", "https") and _HOST.fullmatch(url.raw_host) and 0 <= (url.port or 0) < 2**16
    except (httpx2.InvalidURL, ValueError):
        return None
    return url if usable else None


def origin(url: httpx2.URL) -> str:
    """All of a URL that may be shown: its path and query can hold a key."""
    return f"{url.scheme}://{url.netloc.decode()}"


def is_same_origin(start: httpx2.URL, target: httpx2.URL) -> bool:
    """Whether what was meant for `start` may go to `target`: the same origin, or its https twin."""
    upgraded = target.scheme == "https" and start.port is None and target.netloc == start.netloc
    return upgraded or origin(target) == origin(start)


class ConnectionPools(httpx2.AsyncBaseTransport):
    """The connections to one server and to its login service, each through the right proxy."""

    def __init__(self, server: Server) -> None:
        self._proxy = server.proxy
        self._authorities = _read_authorities(Path(server.ca_file).expanduser()) if server.ca_file else ""
        self._pools: dict[str, httpx2.AsyncHTTPTransport] = {}

    def proxy_for(self, url: httpx2.URL) -> httpx2.URL | None:
        if self._proxy is None:
            text, setting = environment_proxy(url.scheme, url.host), "a proxy in the environment"
        else:
            text, setting = self._proxy and with_scheme(self._proxy), "a `proxy`"
        proxy = web_url(text) if text else None
        if text and not proxy:
            advice = 'set `proxy` to one, or to "" for none'
            raise UpstreamError(f"has {setting} that is not an http or https address: {advice}")
        return proxy

    def describe(self, url: httpx2.URL) -> str:
        proxy = self.proxy_for(url)
        return origin(url) + (f" through the proxy {origin(proxy)}" if proxy else "")

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        key = origin(request.url)
        if key not in self._pools:
            try:
                self._pools.setdefault(key, await asyncio.to_thread(self._pool, request.url))
            except (OSError, UpstreamError) as error:
                raise httpx2.ConnectError("No route") from error
        return await self._pools[key].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in list(self._pools.values()):
            await pool.aclose()

    def _pool(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        # Loading the system's certificates takes tens of milliseconds, which plain HTTP is spared.
        trust = _trust(self._authorities) if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxy = None
        if via := self.proxy_for(url):
            proxy = httpx2.Proxy(via, ssl_context=_trust(self._authorities) if via.scheme == "https" else None)
        return httpx2.AsyncHTTPTransport(verify=trust, proxy=proxy, limits=_LIMITS, socket_options=_PROBES)


@functools.cache
def _trust(authorities: str) -> ssl.SSLContext:
    """The system's authorities stay trusted, since a private server often has a public login."""
    context = httpx2.create_ssl_context()
    if authorities:
        context.load_verify_locations(cadata=authorities)
    return context


def _read_authorities(path: Path) -> str:
    try:
        # OpenSSL takes only ASCII, and a bundle's comments name authorities in their own languages.
        text = read_text(path).encode("ascii", "ignore").decode()
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (TooltareError, ssl.SSLError, ValueError) as error:
        problem = "holds no PEM certificate" if path.is_file() else "is not a file"
        advice = "name a file of certificates in PEM form"
        raise UpstreamError(f"has a `ca_file`, {path}, that {problem}: {advice}") from error
    return text


def network_fault(error: Exception, where: str) -> UpstreamError:
    if not isinstance(error, _UNSENT):
        return ConnectionDroppedError()
    refused = any(isinstance(cause, ConnectionRefusedError) for cause in _causes(error))
    return (NotListeningError if refused else NotSentError)(f"can't be reached at {where}: {reason_of(error)}")


def reason_of(error: BaseException) -> str:
    """Why a connection could not be made."""
    for cause in _causes(error):
        match cause:
            case ssl.SSLCertVerificationError():
                why = str(getattr(cause, "verify_message", "") or cause).rstrip(".")
                return f"its certificate was rejected ({why}); for a private authority, set `ca_file`"
            case ssl.SSLError():
                return "the TLS handshake failed; check that it speaks https"
            case ConnectionRefusedError():
                return "connection refused"
            case socket.gaierror():
                return "the host name was not found"
            case httpx2.TimeoutException():
                return "the connection timed out"
            case httpx2.ProxyError():
                return f"the proxy refused ({str(cause)[:60]})"
            case FileNotFoundError():
                return "the certificates that $SSL_CERT_FILE names are missing"
            case OSError(errno=int(code)):
                return os.strerror(code).lower()
    return "the connection failed"


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _causes(member)
    elif cause := error.__cause__ or error.__context__:
        yield from _causes(cause)
