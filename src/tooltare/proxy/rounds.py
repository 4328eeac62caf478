"""A request that the relay reads whole, and that under `fit` may take several rounds with the model server."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import aiohttp
from aiohttp import hdrs, web
from msgspec.structs import replace
from multidict import CIMultiDict

from tooltare.errors import TooltareError
from tooltare.proxy.compression import unpacked
from tooltare.proxy.forwarding import BodyCopy, Forwarder, NoReplyError, cut_off, end_to_end, error_reply
from tooltare.proxy.record import exchange
from tooltare.proxy.record.exchange import MAX_BODY_BYTES, Body, CapturedExchange, CapturedRound

if TYPE_CHECKING:
    from tooltare.proxy.fit.fitter import Fitter
    from tooltare.proxy.fit.turn import Turn

# Gets the request as the client sent it, and one exchange as the model server had it. False withholds the reply.
type Inspect = Callable[[Body, CapturedExchange], bool]

_BETAS = "anthropic-beta"
# These describe the bytes of one body, and are wrong for any other.
_OF_THE_BODY = (hdrs.CONTENT_LENGTH, hdrs.CONTENT_ENCODING, "Content-MD5", "Content-Digest")


class _Withheld(Exception):
    """The inspection did not let a reply through."""


def captured(request: web.BaseRequest, started: float, sent: Body, status: int, reply: Body) -> CapturedExchange:
    def values(names: tuple[str, ...]) -> list[str]:
        return [value.encode(errors="replace").decode() for value in map(request.headers.get, names) if value]

    return CapturedExchange(
        time=started,
        path=request.rel_url.raw_path,
        session=next(iter(values(exchange.SESSION_HEADERS)), ""),
        agent=next(iter(values(exchange.AGENT_HEADERS)), ""),
        traceparent=next(iter(values(("traceparent",))), ""),
        keys=(*(value.rpartition(" ")[2] for value in values(exchange.KEY_HEADERS)), request.query.get("key", "")),
        request=sent,
        status=status,
        reply=reply,
    )


class Rounds:
    """Carries one request of the client. It is sent again only when the turn says so, never after a lost reply."""

    def __init__(
        self,
        request: web.BaseRequest,
        forwarder: Forwarder,
        keep: Callable[[CapturedExchange], None],
        inspect: Inspect | None,
    ) -> None:
        self._request, self._forwarder, self._keep, self._inspect = request, forwarder, keep, inspect
        self._started = time.time()
        self._turn: Turn | None = None
        self._original = self._sent = Body(b"")
        self._status, self._received = 0, BodyCopy()
        self._hidden: list[CapturedRound] = []
        self._response: web.StreamResponse | None = None  # the client's stream, once it is open
        self._first_headers: CIMultiDict[str] | None = None  # of the whole reply that a reminder follows

    async def run(self, fitter: "Fitter | None") -> web.StreamResponse:
        data = await self._request.content.read()
        self._original = self._sent = Body(data, self._request.headers.get(hdrs.CONTENT_ENCODING, ""))
        if fitter and len(data) <= MAX_BODY_BYTES:
            self._turn = await asyncio.to_thread(self._begin, fitter)
        try:
            while self._turn and self._turn.question:
                await self._ask(self._turn, self._turn.question)
            while (
                response := await (self._remind() if self._turn and self._turn.reminding else self._round())
            ) is None:
                pass
            return response
        except NoReplyError as error:
            self._status = 502
            self._is_allowed(502)
            return await self._fail(502, str(error))
        except _Withheld:
            return await self._fail(400, "the reply was withheld")
        except (aiohttp.ClientError, ConnectionError) as error:
            if isinstance(error, aiohttp.ClientPayloadError):  # the model server broke off
                self._is_allowed(502)
            cut_off(self._request)
            return self._response or web.Response(status=502)
        finally:
            # Also when the client hung up: the provider has billed the turn all the same.
            if 0 < len(data) <= MAX_BODY_BYTES:
                self._keep(self._exchange())

    def _begin(self, fitter: "Fitter") -> "Turn | None":
        if self._request.headers.get(hdrs.AUTHORIZATION, "").startswith("AWS4"):
            fitter.say_once("fit sent a request as it came, because its body is signed.")
            return None
        try:
            body = unpacked(self._original)
        except TooltareError:
            fitter.say_once("fit sent a request as it came, because it can't be unpacked.")
            return None
        betas = ",".join(self._request.headers.getall(_BETAS, ()))
        return fitter.begin(body, self._request.path, self._exchange().keys[0], betas)

    async def _round(self) -> web.StreamResponse | None:
        """Ask the model server once. None if it is to be asked again."""
        turn = self._turn
        self._sent = Body(turn.body) if turn and turn.rewritten else self._original
        self._status, self._received = 0, BodyCopy()
        async with await self._forwarder.send(self._request, self._headers(), _whole(self._sent.data)) as reply:
            self._status, self._received = reply.status, BodyCopy(reply.headers)
            chunks = self._received.of(reply.content)
            if self._inspect or not _streams(reply) or (turn and turn.edits_reply and self._received.encoding):
                return await self._read_reply(reply, b"".join([chunk async for chunk in chunks]))
            assert turn
            return await self._streamed_reply(turn, reply, chunks)

    async def _ask(self, turn: "Turn", question: bytes) -> None:
        """Put a question to the model. The turn goes on whatever becomes of it."""
        answer = b""
        with suppress(NoReplyError, aiohttp.ClientError):
            await self._send_whole(question)
            answer = self._readable()
        self._hide_unused()
        self._status, self._received = 0, BodyCopy()
        await asyncio.to_thread(turn.told, answer)

    async def _send_whole(self, body: bytes) -> tuple[aiohttp.ClientResponse, bytes]:
        """Send a request of ours, and read its reply to the end."""
        self._sent, self._status, self._received = Body(body), 0, BodyCopy()
        async with await self._forwarder.send(self._request, self._headers(), _whole(body)) as reply:
            self._status, self._received = reply.status, BodyCopy(reply.headers)
            return reply, b"".join([chunk async for chunk in self._received.of(reply.content)])

    async def _remind(self) -> web.StreamResponse | None:
        """Send the turn's reminder. Unless its reply is taken, the reply before it stands, whatever went wrong."""
        turn = self._turn
        assert turn
        first = self._sent, self._status, self._received
        try:
            with suppress(NoReplyError, aiohttp.ClientError):
                reply, data = await self._send_whole(turn.body)
                if reply.status < 300:
                    await asyncio.to_thread(turn.takes, self._readable())
        finally:
            if turn.reminding:  # also when the client has hung up, so that the turn is recorded as it stands
                self._hidden.pop()
                self._hide_unused()
                self._sent, self._status, self._received = first
        if not turn.reminding:
            return await self._read_reply(reply, data)
        if self._response is None:
            return web.Response(status=self._status, headers=self._first_headers, body=turn.first_reply())
        await self._response.write_eof(turn.first_reply())
        return self._response

    async def _read_reply(self, reply: aiohttp.ClientResponse, data: bytes) -> web.StreamResponse | None:
        """Go on with a reply that has been read to its end."""
        turn = self._turn
        if not self._is_allowed(reply.status):
            raise _Withheld
        # Some servers send events under another content type.
        if turn and (_streams(reply) or (reply.status < 300 and data.startswith((b"data:", b"event:")))):
            return await self._streamed_reply(turn, reply, _whole(self._readable() if turn.edits_reply else data))
        return await self._whole_reply(reply, data)

    async def _whole_reply(self, reply: aiohttp.ClientResponse, data: bytes) -> web.StreamResponse | None:
        turn, headers = self._turn, end_to_end(reply.headers, hdrs.CONTENT_LENGTH)
        if turn and reply.status >= 400 and await asyncio.to_thread(turn.refused, reply.status, self._readable()):
            return None
        if turn and self._response:
            await self._response.write_eof(turn.stream_error(reply.status, self._readable()))
            return self._response
        if turn and reply.status < 300:
            readable = self._readable()
            if (answer := await asyncio.to_thread(turn.answered, readable)) is None:
                self._first_headers = end_to_end(reply.headers, *_OF_THE_BODY)
                self._hide()
                return None
            if answer is not readable:
                data, headers = answer, end_to_end(reply.headers, *_OF_THE_BODY)
        return web.Response(status=reply.status, reason=reply.reason, headers=headers, body=data)

    async def _streamed_reply(
        self, turn: "Turn", reply: aiohttp.ClientResponse, chunks: AsyncIterator[bytes]
    ) -> web.StreamResponse | None:
        packed = bool(self._received.encoding) and not turn.edits_reply
        if self._response is None:
            headers = end_to_end(reply.headers, *(_OF_THE_BODY if turn.edits_reply else ()))
            self._response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
            await self._response.prepare(self._request)
        forward = b""
        async for chunk in chunks:
            forward = chunk if packed else turn.feed(chunk)
            if turn.complete:  # a client may hang up at the last event, so the turn is ended before it gets that
                break
            if forward:
                await self._response.write(forward)
            forward = b""
        if packed:
            turn.feed(self._readable())
        edited = turn.edits_reply
        last = await asyncio.to_thread(turn.end_of_stream)
        await self._response.write(forward + (last or b""))
        if last is None:
            self._hide()
            return None
        async for chunk in chunks:
            if not edited:
                await self._response.write(chunk)
        await self._response.write_eof()
        return self._response

    async def _fail(self, status: int, message: str) -> web.StreamResponse:
        error = error_reply(status, message)
        if not (self._response and self._turn):
            return error
        await self._response.write_eof(self._turn.stream_error(status, (error.text or "").encode()))
        return self._response

    def _headers(self) -> CIMultiDict[str]:
        turn, headers = self._turn, end_to_end(self._request.headers, hdrs.CONTENT_LENGTH)
        if turn and turn.rewritten:
            headers = end_to_end(self._request.headers, *_OF_THE_BODY, "Idempotency-Key")
            betas = ",".join(headers.getall(_BETAS, ()))
            if missing := [beta for beta in turn.betas if beta not in betas]:
                headers[_BETAS] = ",".join(filter(None, (betas, *missing)))
        if turn and turn.edits_reply:
            headers[hdrs.ACCEPT_ENCODING] = "identity"
        headers[hdrs.CONTENT_LENGTH] = str(len(self._sent.data))
        return headers

    def _hide(self) -> None:
        self._hidden.append(CapturedRound(self._sent, self._received.body()))

    def _hide_unused(self) -> None:
        """Count the latest request, whose reply the client will not get, if the server answered it."""
        if 200 <= self._status < 300:
            self._is_allowed(self._status, unused=True)
            self._hide()

    def _readable(self) -> bytes:
        try:
            return unpacked(self._received.body())
        except TooltareError:
            return b""

    def _is_allowed(self, status: int, *, unused: bool = False) -> bool:
        try:
            return not self._inspect or self._inspect(
                self._original, replace(self._exchange(), status=status, unused=unused)
            )
        except Exception:  # an inspection guards against harm, so it fails closed
            return False

    def _exchange(self) -> CapturedExchange:
        found = captured(self._request, self._started, self._sent, self._status, self._received.body())
        if self._turn is None:
            return found
        return replace(found, original=self._original, rounds=tuple(self._hidden), ceiling=self._turn.ceiling)


def _streams(reply: aiohttp.ClientResponse) -> bool:
    return reply.status < 300 and reply.content_type == "text/event-stream"


async def _whole(data: bytes) -> AsyncIterator[bytes]:
    yield data
