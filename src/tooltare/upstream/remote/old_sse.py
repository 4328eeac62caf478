"""The HTTP+SSE transport of 2024-11-05: one GET stream carries every reply, and names the address to POST to."""

import asyncio

import httpx2

from tooltare.protocol.channel import Broken, Receiver
from tooltare.protocol.messages import Json, encode
from tooltare.upstream.remote.address import origin, stays_home, web_url
from tooltare.upstream.remote.endpoint import Endpoint
from tooltare.upstream.remote.events import Event
from tooltare.upstream.remote.faults import Declined, Dropped, Forgotten
from tooltare.upstream.remote.replies import Stream

# The address is the stream's first event, so a stream that stays silent is some other kind.
ENDPOINT_SECONDS = 10


class NotOldSse(Broken):
    def __init__(self, what: object) -> None:
        super().__init__(f'{what}, so it does not speak `transport = "sse"`')


class OldSse:
    def __init__(self, endpoint: Endpoint, receiver: Receiver) -> None:
        self._endpoint, self._receiver = endpoint, receiver
        self._inbox: asyncio.Future[httpx2.URL] = asyncio.get_running_loop().create_future()
        self._listener = asyncio.create_task(self._listen())

    async def connect(self) -> None:
        try:
            await asyncio.wait_for(self._inbox, ENDPOINT_SECONDS)
        except TimeoutError:
            raise NotOldSse("named no address for messages") from None

    async def request(self, message: Json) -> None:
        async with self._endpoint.open("POST", {}, encode(message), self._inbox.result()) as answer:
            if answer.status == 404:
                raise Forgotten("has forgotten our session")
            if not answer.ok:
                raise Declined(answer.status)

    tell = request

    async def close(self) -> None:
        self._listener.cancel()
        await asyncio.wait([self._listener])

    async def _listen(self) -> None:
        fault: Broken = Dropped()
        try:
            async with self._endpoint.open("GET", {}) as answer:
                if not (answer.ok and answer.streams):
                    raise NotOldSse(f"answered a GET with HTTP {answer.status} and no event stream")
                await Stream(self._receiver).read(answer, self._heard)
        except Broken as error:
            fault = error
        if not self._inbox.done():
            self._inbox.set_exception(
                NotOldSse("named no address for messages") if isinstance(fault, Dropped) else fault
            )
        elif not self._inbox.cancelled():
            self._receiver.closed(Broken(str(fault)))

    def _heard(self, event: Event) -> None:
        if event.name != b"endpoint" or self._inbox.done():
            return
        url = web_url(event.data.decode(errors="replace"), self._endpoint.url)
        if url is None or not stays_home(self._endpoint.url, url):
            where = origin(url) if url else "an invalid address"
            raise Broken(f"wants its messages sent to {where}, which is not the origin of its `url`")
        self._inbox.set_result(url)
