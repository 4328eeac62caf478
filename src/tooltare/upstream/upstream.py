"""One configured server, kept available: started when needed, restarted after a crash, and stopped."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property

from msgspec.structs import replace

from tooltare.config.settings import Server
from tooltare.config.variables import expand_server
from tooltare.errors import TooltareError
from tooltare.protocol import eras
from tooltare.protocol.caller import Caller
from tooltare.protocol.channel import Broken, NeedsUser, NeverRan
from tooltare.protocol.messages import Json
from tooltare.protocol.result import Fields
from tooltare.upstream.audience import Audience
from tooltare.upstream.backoff import Backoff
from tooltare.upstream.card import LISTS, Card, card_file
from tooltare.upstream.link import UNSURE, Link
from tooltare.upstream.lists import Lists
from tooltare.upstream.starting import start
from tooltare.upstream.tasks import Tasks

FAILED = "failed"

# Gets `FAILED`, `NEW_CARD` and the server's change notifications.
type Watcher = Callable[[Upstream, str, Json], None]


class Upstream:
    def __init__(self, name: str, server: Server, audience: Audience, watcher: Watcher = lambda *_: None) -> None:
        self.name, self.settings, self._audience, self._watcher = name, server, audience, watcher
        self.error: str | None = None  # why it last failed, until it runs again
        self.needs_user = False  # whether it is waiting for a login
        self.started_at = 0.0  # when the last start began
        self.starting: dict[bool, asyncio.Task[Link | Broken]] = {}
        self._links: dict[bool, Link] = {}
        self._work, self._closing = Tasks(), Tasks()
        self.lists = Lists(
            cache(lambda: card_file(name, self._expanded, audience.owner)),  # the working folder may be deleted later
            lambda: next(iter(self._links.values()), None),
            self._work,
            lambda event: watcher(self, event, {}),
        )
        self._subscriptions: Counter[str] = Counter()
        self._backoff = Backoff(remote=server.url is not None)
        self._in_use = 0
        self._used = self._closed = False
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def card(self) -> Card | None:
        """The live lists once the server has run, and until then those on disk."""
        return self.lists.card

    @property
    def running(self) -> bool:
        return bool(self._links)

    def look(self) -> None:
        """Start it in the background for its lists. One that had a card is stopped again, unless it is called."""
        if not (self._links or self.starting or self._backoff.remaining or self._closed):
            self._start_for(self._audience.client)

    async def ready(self, caller: Caller) -> Link:
        """A connection whose tool list is in `card`. Raises Broken."""
        self._used = True
        slot = self._slot(caller)
        if (link := self._links.get(slot)) is None:
            if self._closed:
                raise Broken("was stopped")
            if slot not in self.starting:
                self._backoff.check(self.error)
                self._start_for(caller)
            outcome = await asyncio.shield(self.starting[slot])
            if isinstance(outcome, Broken):
                raise Broken(str(outcome))
            link = outcome
        if self.lists.fetching:
            await self.lists.fetched("tools")
        return link

    async def request(self, link: Link, method: str, params: Json, caller: Caller) -> Fields:
        self._in_use += 1
        try:
            if self.settings.call_timeout is None:
                result = await link.request(method, params, caller)
            else:
                result = await asyncio.wait_for(link.request(method, params, caller), self.settings.call_timeout)
        except TimeoutError:
            raise Broken(f"did not answer within its call_timeout of {self.settings.call_timeout:g} s") from None
        finally:
            self._in_use -= 1
            if self.settings.idle_timeout:
                self._stop_when_idle(self.settings.idle_timeout)
        self._backoff.reset()
        return result

    async def ask(self, method: str, params: Json, caller: Caller) -> Fields:
        """One request, on a new connection if the present one turns out to be dead before it ran."""
        try:
            return await self.request(await self.ready(caller), method, params, caller)
        except NeverRan:
            return await self.request(await self.ready(caller), method, params, caller)

    async def subscribe(self, uri: str) -> None:
        """Hear of a resource's updates, across restarts too, until as many `unsubscribe` calls."""
        await self.ready(self._audience.client)
        self._subscriptions[uri] += 1
        try:
            if following := self._follow():
                await asyncio.wait([following])
        except asyncio.CancelledError:
            self.unsubscribe(uri)
            raise

    def unsubscribe(self, uri: str) -> None:
        self._subscriptions -= Counter([uri])
        self._follow()

    def roots_changed(self) -> None:
        for link in self._links.values():
            link.roots_changed()

    async def close(self) -> None:
        self._closed = True
        await self._work.cancel()
        self._stop()
        await self._closing.finish()

    @cached_property
    def _expanded(self) -> Server:
        return expand_server(self.settings, os.environ)

    def _slot(self, caller: Caller) -> bool:
        """A process is started once. A remote server gets a connection for each era that clients use."""
        return caller.peer.modern and self.settings.url is not None

    def _start_for(self, caller: Caller) -> None:
        self.started_at, slot = time.monotonic(), self._slot(caller)
        self.starting[slot] = self._work.spawn(self._start(slot, modern=caller.peer.modern))

    async def _start(self, slot: bool, *, modern: bool) -> Link | Broken:
        known = self.card
        skips_probe = bool(known and known.fresh and known.legacy_only)
        try:
            await asyncio.sleep(self._backoff.remaining)
            link, card = await start(self._new_link, self._dispose, modern_first=modern and not skips_probe)
        except Broken as error:
            self._failed(error)
            return Broken(self.error)
        finally:
            del self.starting[slot]
        self.error, self._links[slot] = None, link
        self.lists.started(replace(card, legacy_only=card.legacy_only or skips_probe))
        self._follow()
        if link.connection.fault:  # it ended right after its list
            self._lost(link)
        elif known and not self._used:
            self._work.spawn(self._stop_unless_used())
        elif self.settings.idle_timeout:
            self._stop_when_idle(self.settings.idle_timeout)
        return link

    def _new_link(self) -> Link:
        try:
            return Link(self.name, self._expanded, self._audience, self._changed, self._lost)
        except TooltareError as error:
            raise Broken(f"can't start: {error}") from error

    def _follow(self) -> asyncio.Task[None] | None:
        """A server may announce a list change in one era only. A resource's updates are wanted just once."""
        links = list(self._links.values())
        for link in links[1:]:
            self._work.spawn(link.follow(()))
        return self._work.spawn(links[0].follow(set(self._subscriptions))) if links else None

    def _changed(self, method: str, params: Json) -> None:
        if method in eras.LIST_CHANGES:
            self.lists.changed(method, announce=UNSURE not in params)
        else:
            self._watcher(self, method, params)

    def _lost(self, link: Link) -> None:
        for slot in [slot for slot, live in self._links.items() if live is link]:
            del self._links[slot]
            self._failed(link.connection.fault)
            self._dispose(link)
            self._follow()

    def _failed(self, error: Broken | None) -> None:
        self.error = str(error).rstrip(".")
        self._backoff.failed()
        self._watcher(self, FAILED, {})
        if isinstance(error, NeedsUser) and not self.needs_user:
            self.needs_user = True
            self._work.spawn(self._look_when_mended(error))

    async def _look_when_mended(self, error: NeedsUser) -> None:
        """Nothing waits for a server that has failed, and a client that has none of its tools would never call it."""
        await error.mended()
        self.needs_user, self.error = False, None
        self._backoff.reset()
        self.look()

    def _dispose(self, link: Link) -> None:
        self._closing.spawn(link.close())

    def _stop(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        while self._links:
            self._dispose(self._links.popitem()[1])

    async def _stop_unless_used(self) -> None:
        await self.lists.fetched(*LISTS)
        if not self._used:
            self._stop()

    def _stop_when_idle(self, seconds: float) -> None:
        def stop() -> None:
            if not self._in_use and not self._subscriptions:
                self._stop()

        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(seconds, stop)
