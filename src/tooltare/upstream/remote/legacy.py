"""Streamable HTTP with sessions: `initialize` opens one, a GET stream listens to it, and DELETE ends it."""

import asyncio
import re
from contextlib import suppress

from tooltare.protocol.channel import Broken, Receiver
from tooltare.protocol.messages import METHOD_NOT_FOUND, Json, Message, encode, parsed, table
from tooltare.upstream.remote.endpoint import Answer, Endpoint, Headers
from tooltare.upstream.remote.events import TooLarge
from tooltare.upstream.remote.faults import Declined, Dropped, Forgotten
from tooltare.upstream.remote.replies import Stream

# A server drops what it would send on a GET stream that isn't open yet. Some don't answer the GET until they have
# something to say, so the first request waits no longer than this.
LISTEN_SECONDS = 0.5
MAX_RESUME_FAILURES = 3
MAX_BACKOFF_SECONDS = 30
_SESSION = "mcp-session-id"
_FORGOTTEN = "has forgotten our session"
_PING = {"jsonrpc": "2.0", "id": "session-check", "method": "ping"}


class Legacy:
    def __init__(self, endpoint: Endpoint, receiver: Receiver) -> None:
        self._endpoint, self._receiver = endpoint, receiver
        self._headers: dict[str, str | bytes] = {}
        self._listener: asyncio.Task[None] | None = None
        self._listening = asyncio.Event()

    async def initialize(self, message: Json) -> tuple[int, Message]:
        """The status and the reply, which the caller delivers."""
        async with self._endpoint.open("POST", {}, encode(message)) as answer:
            if answer.ok and answer.headers.get(_SESSION):
                self._headers[_SESSION] = answer.headers[_SESSION]
            stream = Stream(self._receiver, message["id"])
            reply = await self._first_reply(stream, answer)
        reply = reply or await self._resume(stream)
        version = parsed(reply.result or {}).get("protocolVersion")
        if isinstance(version, str) and re.fullmatch(r"[!-~]+", version):
            self._headers["mcp-protocol-version"] = version
        return answer.status, reply

    async def request(self, message: Json) -> None:
        stream = Stream(self._receiver, message["id"])
        async with self._endpoint.open("POST", self._headers, encode(message)) as answer:
            if await self._is_forgotten(answer):
                raise Forgotten(_FORGOTTEN)
            if reply := await self._first_reply(stream, answer):
                self._receiver.received(reply)
                return
        self._receiver.received(await self._resume(stream))

    async def tell(self, message: Json) -> None:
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
    async def _first_reply(stream: Stream, answer: Answer) -> Message | None:
        with suppress(Dropped):
            return await stream.reply(answer)
        return None

    async def _resume(self, stream: Stream) -> Message:
        """Ask for the rest of a request's stream. The request itself is never sent again."""
        failures = 0
        while stream.reader.last_id and failures < MAX_RESUME_FAILURES:
            await asyncio.sleep(stream.reader.retry)
            failures += 1
            try:
                async with self._endpoint.open("GET", self._resuming(stream)) as answer:
                    if answer.ok and answer.streams:
                        failures = 0
                        if reply := await stream.read(answer):
                            return reply
                    elif not _may_pass(answer.status):
                        break
            except TooLarge:
                raise
            except Broken:
                continue
        raise Dropped

    async def _listen(self) -> None:
        stream = Stream(self._receiver)
        has_opened, wait = False, 0.0
        while True:
            try:
                async with self._endpoint.open("GET", self._resuming(stream)) as answer:
                    self._listening.set()
                    if answer.ok and answer.streams:
                        has_opened, wait = True, 0.0
                        await stream.read(answer)
                    # A server that has no GET stream may well answer 404.
                    elif has_opened and await self._is_forgotten(answer):
                        self._receiver.closed(Broken(_FORGOTTEN))
                        return
                    elif not _may_pass(answer.status):
                        if not stream.reader.last_id:
                            return
                        stream.reader.last_id = b""  # its events have expired, so listen from now on
            except TooLarge:
                stream.reader.last_id = b""
            except Broken:
                self._listening.set()
            wait = max(stream.reader.retry, min(2 * wait, MAX_BACKOFF_SECONDS))
            await asyncio.sleep(wait)

    def _resuming(self, stream: Stream) -> Headers:
        return self._headers | ({"last-event-id": stream.reader.last_id} if stream.reader.last_id else {})

    async def _is_forgotten(self, answer: Answer) -> bool:
        """The specification says 404, many servers say 400, and either may be about the request alone. A ping tells."""
        if _SESSION not in self._headers or answer.status not in (400, 404):
            return False
        try:
            async with self._endpoint.open("POST", self._headers, encode(_PING)) as check:
                if check.status != answer.status:
                    return False
                with suppress(Declined):
                    reply = await Stream(self._receiver, _PING["id"]).reply(check)
                    return not reply or table(reply.error).get("code") != METHOD_NOT_FOUND
                return True
        except Broken:
            return False


def _may_pass(status: int) -> bool:
    """Whether asking again later could help. 409 means that the server has yet to notice our last stream's end."""
    return status in (408, 409, 429) or (status >= 500 and status != 501)
