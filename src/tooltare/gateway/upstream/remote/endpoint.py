"""One HTTP exchange with a server: its headers, its login, its redirects, and the answer as bytes."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress

import httpx2

from tooltare.errors import ConnectionDroppedError, MessageTooLargeError, UpstreamError
from tooltare.gateway.protocol.messages import MAX_SERVER_BYTES
from tooltare.gateway.upstream.remote import address
from tooltare.gateway.upstream.remote.address import NETWORK_ERRORS, origin, web_url
from tooltare.gateway.upstream.remote.credentials import AuthChallenge, Credentials
from tooltare.redact import ServerSecrets
from tooltare.settings import Server
from tooltare.sse import Event, EventReader
from tooltare.version import VERSION

type Headers = Mapping[str, str | bytes]

# Connecting allows for one retry of a DNS query. A tool may take any time to answer.
_TIMEOUTS = {"timeout": httpx2.Timeout(None, connect=15, write=60).as_dict()}
# A stream normally ends right after its reply, and only a connection that was read to its end can be used again.
DRAIN_SECONDS = 0.25
MAX_REDIRECTS = 5
# Another process's newer token may itself be out of date by the time it is tried.
MAX_TOKENS = 3
_DEFAULTS = {"user-agent": f"tooltare/{VERSION}", "accept-encoding": "gzip"}
_POST = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
_GET = {"accept": "text/event-stream", "cache-control": "no-cache"}


class HttpResponse:
    def __init__(self, response: httpx2.Response) -> None:
        self.status, self.headers = response.status_code, response.headers
        self.ok = response.is_success
        self.streams = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        self._chunks = response.aiter_bytes()

    async def body(self) -> bytes:
        parts, size = [], 0
        while (chunk := await self._next()) is not None:
            parts.append(chunk)
            if (size := size + len(chunk)) > MAX_SERVER_BYTES:
                raise MessageTooLargeError(MAX_SERVER_BYTES)
        return b"".join(parts)

    async def events(self, reader: EventReader) -> Iterator[Event] | None:
        """The events that the next bytes complete, or None at the end of the stream."""
        chunk = await self._next()
        return None if chunk is None else reader.feed(chunk)

    async def drain(self) -> None:
        with suppress(TimeoutError, ConnectionDroppedError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while await self._next() is not None:
                    pass

    async def _next(self) -> bytes | None:
        try:
            return await anext(self._chunks, None)
        except NETWORK_ERRORS:
            raise ConnectionDroppedError from None


class RemoteEndpoint:
    """Sends HTTP requests to one server, with its headers, token and cookies, and follows safe redirects."""

    def __init__(self, name: str, server: Server, secrets: ServerSecrets) -> None:
        target = address.ServerAddress.of(server)
        self.url = target.url
        self._headers: Headers = _DEFAULTS | {key: value.encode() for key, value in target.headers.items()}
        self._route = address.ConnectionPools(server)
        self._where = self._route.describe(self.url)
        self._credentials, self._secrets = Credentials(name, server), secrets
        self._cookies = httpx2.Cookies()  # a load balancer keeps a session on one machine by them

    @asynccontextmanager
    async def open(
        self, method: str, headers: Headers, body: bytes | None = None, url: httpx2.URL | None = None
    ) -> AsyncIterator[HttpResponse]:
        """Raises NotSentError only when no connection was made."""
        headers = {**self._headers, **(_GET if body is None else _POST), **headers}
        response = await self._authorized(method, url or self.url, headers, body)
        try:
            wrapped = HttpResponse(response)
            yield wrapped
            await wrapped.drain()
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._route.aclose()

    def _add_cookies(self, request: httpx2.Request) -> None:
        """The server's cookies go beside those in the user's `headers`, and replace any of the same name."""
        if self._cookies:
            configured = request.headers.pop("cookie", "")
            self._cookies.set_cookie_header(request)
            pairs = (pair.strip() for pair in f"{configured};{request.headers.get('cookie', '')}".split(";"))
            if by_name := {pair.partition("=")[0]: pair for pair in pairs if pair}:
                request.headers["cookie"] = "; ".join(by_name.values())

    async def _authorized(self, method: str, url: httpx2.URL, headers: Headers, body: bytes | None) -> httpx2.Response:
        """A request that was turned away at the door has not run, so it is sent again with a newer token."""
        token = await self._credentials.token()
        tried = 0
        while True:
            self._secrets.add(token or "")
            bearer = {"authorization": f"Bearer {token}"} if token else {}
            response = await self._redirected(method, url, {**headers, **bearer}, body)
            rejection = AuthChallenge.of(response.status_code, response.headers.get("www-authenticate", ""))
            if rejection is None:
                return response
            await response.aclose()
            if (tried := tried + 1) == MAX_TOKENS:
                raise self._credentials.refusal(rejection)
            token = await self._credentials.replace(token, rejection)

    async def _redirected(self, method: str, url: httpx2.URL, headers: Headers, body: bytes | None) -> httpx2.Response:
        raw = [(key.encode(), value.encode() if isinstance(value, str) else value) for key, value in headers.items()]
        # 302 and 303 can mean that a POST was acted on.
        followed = (301, 302, 303, 307, 308) if body is None else (301, 307, 308)
        for _ in range(MAX_REDIRECTS + 1):
            request = httpx2.Request(method, url, headers=raw, content=body, extensions=_TIMEOUTS)
            self._add_cookies(request)
            try:
                response = await self._route.handle_async_request(request)
            except NETWORK_ERRORS as error:
                raise address.network_fault(error, self._where) from None
            if "set-cookie" in response.headers:
                response.request = request
                self._cookies.extract_cookies(response)
            if not response.has_redirect_location:
                return response
            await response.aclose()
            status, target = response.status_code, web_url(response.headers["location"], url)
            if target is None or status not in followed or not address.is_same_origin(url, target):
                where = origin(target) if target else "an invalid address"
                raise UpstreamError(f"redirects to {where} (HTTP {status}): set `url` to the final address")
            url = target
        raise UpstreamError("redirects in a loop: check its `url`")
