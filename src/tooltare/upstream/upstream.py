"""One configured server, kept available: started when needed, listed, restarted after a crash, and stopped."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from tooltare.config.settings import Server
from tooltare.config.variables import expand_server
from tooltare.errors import TooltareError
from tooltare.protocol import eras
from tooltare.protocol.caller import Caller
from tooltare.protocol.channel import Broken, NeedsUser, NeverRan
from tooltare.protocol.messages import METHOD_NOT_FOUND, Json, RpcError
from tooltare.protocol.result import Fields
from tooltare.upstream.audience import Audience
from tooltare.upstream.backoff import Backoff
from tooltare.upstream.card import LISTS, Card, card_file, read_card, write_card
from tooltare.upstream.link import UNSURE, Link

# A running server lists at once. One that doesn't keeps the list it had.
RELIST_SECONDS = 10


class Upstream:
    """`on_change` gets the server's change notifications once its card is up to date, and these two events."""

    CARD = "card"
    FAILED = "failed"

    def __init__(
        self, name: str, server: Server, audience: Audience, on_change: Callable[["Upstream", str, Json], None]
    ) -> None:
        self.name, self.settings, self._audience, self._on_change = name, server, audience, on_change
        self.error: str | None = None  # why the last start failed
        self.started_at = 0.0  # when the last start began
        self.starting: dict[bool, asyncio.Task[Link | Broken]] = {}
        self._subscriptions: Counter[str] = Counter()
        self._links: dict[bool, Link] = {}
        self._relisting: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._backoff = Backoff(remote=server.url is not None)
        self._in_use = 0
        self._used = False
        self._idle_timer: asyncio.TimerHandle | None = None
        self._awaiting_user = False

    @cached_property
    def card(self) -> Card | None:
        """The live lists once the server has run, and until then those on disk."""
        try:
            return read_card(card_file(self.name, self._expanded))
        except TooltareError:
            return None

    @property
    def running(self) -> bool:
        return bool(self._links)

    def look(self) -> None:
        """Start it in the background for its lists. One that had a card is stopped again, unless it is called."""
        if not (self._links or self.starting or self._backoff.remaining):
            self._start_in_background(self._slot(self._audience.client), modern=self._audience.client.peer.modern)

    async def ready(self, caller: Caller) -> Link:
        """A connection whose tool list is in `card`. Raises Broken."""
        self._used = True
        slot = self._slot(caller)
        if (link := self._links.get(slot)) is None:
            if slot not in self.starting:
                self._backoff.check(self.error)
                self._start_in_background(slot, modern=caller.peer.modern)
            outcome = await asyncio.shield(self.starting[slot])
            if isinstance(outcome, Broken):
                raise Broken(str(outcome))
            link = outcome
        if self._relisting:
            await self.listed("tools")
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
        self._backoff.succeeded()
        return result

    async def ask(self, method: str, params: Json, caller: Caller) -> Fields:
        """One request, on a new connection if the present one turns out to be dead before it ran."""
        try:
            return await self.request(await self.ready(caller), method, params, caller)
        except NeverRan:
            return await self.request(await self.ready(caller), method, params, caller)

    def relist(self, kind: str, announce: str | None = None) -> None:
        if self._links:
            self._relisting[kind] = self._spawn(self._relist(kind, self._relisting.get(kind), announce))

    async def listed(self, *kinds: str, seconds: float = RELIST_SECONDS) -> None:
        """Wait for the lists of these kinds that are being fetched."""
        if pending := [self._relisting[kind] for kind in kinds if kind in self._relisting]:
            await asyncio.wait(pending, timeout=seconds)

    async def subscribe(self, uri: str) -> None:
        """Hear of a resource's updates, across restarts too, until as many `unsubscribe` calls."""
        await self.ready(self._audience.client)
        self._subscriptions[uri] += 1
        if following := self._follow():
            await asyncio.wait([following])

    def unsubscribe(self, uri: str) -> None:
        self._subscriptions -= Counter([uri])
        self._follow()

    def roots_changed(self) -> None:
        for link in self._links.values():
            link.roots_changed()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._stop()
        await asyncio.gather(*self._closing)

    @cached_property
    def _expanded(self) -> Server:
        return expand_server(self.settings, os.environ)

    def _follow(self) -> asyncio.Task[None] | None:
        """A server may announce a list change in one era only. A resource's updates are wanted just once."""
        links = list(self._links.values())
        for link in links[1:]:
            self._spawn(link.follow(()))
        return self._spawn(links[0].follow(set(self._subscriptions))) if links else None

    def _slot(self, caller: Caller) -> bool:
        """A process is started once. A remote server gets a connection for each era that clients use."""
        return caller.peer.modern and self.settings.url is not None

    def _spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _start_in_background(self, slot: bool, *, modern: bool) -> None:
        self.started_at = time.monotonic()
        self.starting[slot] = self._spawn(self._start(slot, modern=modern))

    async def _start(self, slot: bool, *, modern: bool) -> Link | Broken:
        known = self.card
        skips_probe = bool(known and known.fresh and known.legacy_only)
        try:
            await asyncio.sleep(self._backoff.remaining)
            link, card = await self._connect(modern_first=modern and not skips_probe)
        except (Broken, TooltareError) as error:
            self.error = str(error).rstrip(".")
            self._backoff.failed()
            self._on_change(self, self.FAILED, {})
            if isinstance(error, NeedsUser) and not self._awaiting_user:
                self._awaiting_user = True
                self._spawn(self._look_when_mended(error))
            return Broken(self.error)
        finally:
            del self.starting[slot]
        self.error, self._links[slot] = None, link
        others = {kind: entries for kind, entries in (known.lists if known else {}).items() if kind in card.kinds}
        self._keep(
            msgspec.structs.replace(card, lists=others | card.lists, legacy_only=card.legacy_only or skips_probe)
        )
        for kind in card.kinds:
            if kind != "tools":
                self.relist(kind)
        self._follow()
        if known and not self._used:
            self._spawn(self._stop_unless_used())
        elif self.settings.idle_timeout:
            self._stop_when_idle(self.settings.idle_timeout)
        return link

    async def _look_when_mended(self, error: NeedsUser) -> None:
        """Nothing waits for a server that has failed, and a client that has none of its tools would never call it."""
        await error.mended()
        self._awaiting_user, self.error = False, None
        self._backoff = Backoff(remote=self.settings.url is not None)
        self.look()

    async def _connect(self, *, modern_first: bool) -> tuple[Link, Card]:
        try:
            server = self._expanded
        except TooltareError as error:
            raise Broken(f"can't start: {error}") from error
        link, began = Link(self.name, server, self._audience, self._changed, self._lost), time.monotonic()
        try:
            async with asyncio.timeout(server.start_timeout):
                await link.open(modern_first=modern_first)
                greeting = link.greeting
                tools = await self._first_tools(link)
        except BaseException as error:
            exited_at_probe = (
                modern_first and server.command and link.connection.fault and not hasattr(link, "greeting")
            )
            words = link.last_words
            self._dispose(link)
            if isinstance(error, TimeoutError):
                raise Broken(f"did not start within its start_timeout of {server.start_timeout:g} s{words}") from None
            if isinstance(error, RpcError):
                raise Broken(f"could not list its tools: {error}") from error
            if isinstance(error, Broken) and exited_at_probe:  # some legacy servers exit unless `initialize` is first
                return await self._connect(modern_first=False)
            raise
        facts = (greeting.refused_probe, greeting.capabilities, greeting.instructions)
        return link, Card(time.time(), time.monotonic() - began, *facts, {"tools": tools})

    async def _first_tools(self, link: Link) -> list[Json]:
        # A server that announces nothing at all has most likely forgotten to.
        if link.greeting.capabilities and "tools" not in link.greeting.capabilities:
            return []
        try:
            return await link.list_all("tools")
        except RpcError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return []

    async def _relist(self, kind: str, earlier: asyncio.Task[None] | None, announce: str | None) -> None:
        try:
            if earlier:
                await asyncio.wait([earlier])
                if self._relisting[kind] is not asyncio.current_task() and not announce:
                    return
            entries = None
            with suppress(RpcError, Broken, TimeoutError, StopIteration):
                entries = await asyncio.wait_for(next(iter(self._links.values())).list_all(kind), RELIST_SECONDS)
            if self.card:
                lists = self.card.lists | {kind: self.card.lists.get(kind, []) if entries is None else entries}
                if lists != self.card.lists:
                    self._keep(msgspec.structs.replace(self.card, lists=lists))
            if announce:
                self._on_change(self, announce, {})
        finally:
            if self._relisting.get(kind) is asyncio.current_task():
                del self._relisting[kind]

    def _keep(self, card: Card) -> None:
        self.card = card
        write_card(card_file(self.name, self._expanded), card)
        self._on_change(self, self.CARD, {})

    def _changed(self, method: str, params: Json) -> None:
        if method not in eras.LIST_CHANGES:
            self._on_change(self, method, params)
            return
        for kind, (_, capability) in LISTS.items():
            if method == f"notifications/{capability}/list_changed":
                self.relist(kind, method if kind == capability and UNSURE not in params else None)

    def _lost(self, link: Link) -> None:
        for slot in [slot for slot, live in self._links.items() if live is link]:
            del self._links[slot]
            self.error = str(link.connection.fault)
            self._backoff.failed()
            self._on_change(self, self.FAILED, {})
            self._dispose(link)
            self._follow()

    def _dispose(self, link: Link) -> None:
        task = asyncio.create_task(link.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _stop(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        while self._links:
            self._dispose(self._links.popitem()[1])

    async def _stop_unless_used(self) -> None:
        await self.listed(*LISTS)
        if not self._used:
            self._stop()

    def _stop_when_idle(self, seconds: float) -> None:
        def stop() -> None:
            if not self._in_use and not self._subscriptions:
                self._stop()

        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(seconds, stop)
