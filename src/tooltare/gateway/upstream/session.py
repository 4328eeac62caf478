"""One life of one server: from its start to its end, over one connection."""

import asyncio
import importlib
import os
from collections.abc import Callable, Collection
from contextlib import suppress

from tooltare.errors import RpcError, UpstreamError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.caller import Caller, cannot_answer
from tooltare.gateway.protocol.connection import (
    NOBODY,
    PROBE_SECONDS,
    REMOTE_PROBE_SECONDS,
    Channel,
    Connection,
    Handshake,
    negotiate,
)
from tooltare.gateway.protocol.messages import parsed
from tooltare.gateway.protocol.result import Fields
from tooltare.gateway.protocol.subscriptions import Listener
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.command import command_of
from tooltare.gateway.upstream.manifest import LISTS
from tooltare.gateway.upstream.process import Process
from tooltare.jsondata import JsonObject, as_object
from tooltare.settings import Server
from tooltare.version import VERSION

# MERGED: Giving one server its roots before the call that depends on them. A legacy server asks as it starts, when a
# modern client can't be asked. It is told that there are none. The next call then carries the question to the client,
# and the server is told that they have changed.

QUESTION: JsonObject = {"method": "roots/list", "params": {}}
# No reply acknowledges an answer, and servers check their new roots on disk before they use them.
APPLY_SECONDS = 0.1
ASK_SECONDS = 2


class Roots:
    def __init__(self, audience: ClientContext, *, fixed: bool, announce: Callable[[], None]) -> None:
        self._audience, self._fixed, self._announce = audience, fixed, announce
        self.unsettled = False  # whether a call must `settle` first
        self._owed = False
        self._answered = asyncio.Event()
        self._lock = asyncio.Lock()

    async def answer(self, caller: Caller | None, *, modern: bool) -> JsonObject:
        audience = self._audience
        if self._fixed:
            return {"roots": audience.fixed_roots}
        if caller and (modern or audience.learned_roots is None):
            return await caller.ask(QUESTION)
        if not audience.client.peer.can_answer(QUESTION):
            raise cannot_answer(QUESTION)
        self.unsettled = True
        try:
            if not audience.client.peer.modern:
                return await audience.client.ask(QUESTION)
            self._owed = audience.learned_roots is None
            return audience.learned_roots or {"roots": []}
        finally:
            self._answered.set()

    async def settle(self, caller: Caller) -> None:
        if self._owed and self._audience.learned_roots is None and caller.peer.can_answer(QUESTION):
            with suppress(RpcError):
                self._audience.learned_roots = await caller.ask(QUESTION)
        async with self._lock:
            if not self.unsettled:
                return
            if self._owed and self._audience.learned_roots is not None:
                self._owed = False
                self._answered.clear()
                self._announce()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), ASK_SECONDS)
            await asyncio.sleep(0 if self._owed else APPLY_SECONDS)
            self.unsettled = self._owed


# The largest catalogues have thousands of entries, in pages of at least ten.
MAX_PAGES = 5000
# For requests that only set something up, and that a server answers at once or never.
SETUP_SECONDS = 5
RELISTEN_SECONDS = 5
# Marks a change that the server did not announce, and that clients hear of only if the list differs.
UNSURE = "unsure"


class ServerSession:
    greeting: Handshake

    def __init__(
        self,
        name: str,
        server: Server,
        audience: ClientContext,
        on_change: Listener,
        on_lost: Callable[["ServerSession"], None],
    ) -> None:
        self._name, self.server, self._audience = name, server, audience
        self._on_change, self._on_lost = on_change, on_lost
        self.info: JsonObject = {"name": "tooltare", "version": VERSION}
        self.intercepts = audience.fixed_roots is not None and bool(server.command or audience.fixed_roots)
        self.connection = Connection(self)
        self._channel: Channel | None = None
        self._roots = Roots(audience, fixed=self.intercepts, announce=self.roots_changed)
        self._log_level: str | None = None
        self._subscribed: frozenset[str] = frozenset()
        self._listening: asyncio.Task[None] | None = None

    async def open(self, *, modern_first: bool) -> Handshake:
        if self.server.url:
            remote = await asyncio.to_thread(importlib.import_module, "tooltare.gateway.upstream.remote.channel")
            self.connection.channel = self._channel = remote.open_channel(self._name, self.server, self.connection)
        else:
            process = Process(command_of(self.server, os.environ), self.connection)
            self.connection.channel = self._channel = process
            await process.start()
        patience = REMOTE_PROBE_SECONDS if self.server.url else PROBE_SECONDS
        offered = self._audience.capabilities
        self.greeting = await negotiate(
            self.connection, self.info, offered, modern_first=modern_first, probe_seconds=patience
        )
        return self.greeting

    @property
    def last_words(self) -> str:
        return self._channel.stderr.last_words if isinstance(self._channel, Process) else ""

    async def close(self) -> None:
        self.connection.closed(UpstreamError("was stopped"))
        channel, self._channel = self._channel, None
        if channel:
            await channel.close()

    async def request(self, method: str, params: JsonObject, caller: Caller) -> Fields:
        if self._roots.unsettled:
            await self._roots.settle(caller)
        if caller.log_level and not self.connection.modern:
            await self._lower_log_level(caller.log_level)
        return await self.connection.request(method, params, caller)

    async def list_all(self, kind: str) -> list[JsonObject]:
        entries: list[JsonObject] = []
        params: JsonObject = {}
        cursors: set[str] = set()
        for _ in range(MAX_PAGES):
            page = await self._page(kind, params)
            cursor = page.get("nextCursor")
            if isinstance(page.get(kind), list):
                entries += (entry for entry in page[kind] if isinstance(entry, dict))
            if cursor is None or repr(cursor) in cursors:  # a cursor seen before would go round for ever
                return list({repr(entry): entry for entry in entries}.values()) if cursors else entries
            cursors.add(repr(cursor))
            params = {"cursor": cursor}
        raise UpstreamError(f"lists over {MAX_PAGES} pages of {kind}, which is the limit")

    async def follow(self, uris: Collection[str]) -> None:
        """Hear of list changes, and of updates to exactly these resources."""
        before, self._subscribed = self._subscribed, frozenset(uris)
        if self.connection.modern:
            if self._listening and self._subscribed == before:
                return
            if self._listening:
                self._listening.cancel()
            self._listening = asyncio.create_task(self._listen())
        elif as_object(self.greeting.capabilities.get("resources")).get("subscribe"):
            for uri in self._subscribed ^ before:
                await self._set_up("resources/subscribe" if uri in uris else "resources/unsubscribe", {"uri": uri})

    def roots_changed(self) -> None:
        if not self.connection.modern and "roots" in self._audience.capabilities:
            self.connection.notify("notifications/roots/list_changed")

    def capabilities(self, caller: Caller) -> JsonObject:
        offered = self._audience.capabilities if caller is NOBODY else caller.peer.capabilities
        if not self.intercepts:
            return offered
        others = {name: value for name, value in offered.items() if name != "roots"}
        return others | ({"roots": {}} if self._audience.fixed_roots else {})

    async def answer(self, question: JsonObject, caller: Caller | None) -> JsonObject:
        if question.get("method") == "roots/list":
            return await self._roots.answer(caller, modern=self.connection.modern)
        if caller and caller.peer.can_answer(question):
            return await caller.ask(question)
        if question.get("method") == "elicitation/create":
            return {"action": "decline"}
        raise cannot_answer(question)

    def notified(self, method: str, params: JsonObject) -> None:
        if method == "notifications/message":
            self._audience.client.log(params)
        elif method in eras.LIST_CHANGES or method == eras.RESOURCE_UPDATED:
            self._on_change(method, {key: value for key, value in params.items() if key != "_meta"})
        elif method == "notifications/elicitation/complete":
            self._audience.client.tell(method, params)

    def lost(self, error: UpstreamError) -> None:
        if self._listening:
            self._listening.cancel()
        self._on_lost(self)

    async def _page(self, kind: str, params: JsonObject) -> JsonObject:
        try:
            return parsed(await self.connection.request(LISTS[kind][0], params))
        except RpcError:
            if not params or params["cursor"]:
                raise
            return {}  # an empty cursor is a valid one, but this server meant the end by it

    async def _listen(self) -> None:
        offers = {kind: as_object(offer) for kind, offer in self.greeting.capabilities.items()}
        kinds = [kind for kind in ("tools", "prompts", "resources") if offers.get(kind, {}).get("listChanged")]
        wanted: JsonObject = {f"{kind}ListChanged": True for kind in kinds}
        if self._subscribed:
            wanted["resourceSubscriptions"] = sorted(self._subscribed)
        with suppress(RpcError):
            while wanted and not self.connection.fault:
                with suppress(UpstreamError):
                    await self.connection.request("subscriptions/listen", {"notifications": wanted})
                await asyncio.sleep(RELISTEN_SECONDS)
                for kind in kinds:  # a change may have fallen in the gap
                    self._on_change(f"notifications/{kind}/list_changed", {UNSURE: True})

    async def _lower_log_level(self, level: str) -> None:
        """A legacy server has one level for all its callers: the most talkative that any has asked for."""
        if "logging" in self.greeting.capabilities and not (
            self._log_level and eras.loud_enough(level, self._log_level)
        ):
            self._log_level = level
            await self._set_up("logging/setLevel", {"level": level})

    async def _set_up(self, method: str, params: JsonObject) -> None:
        with suppress(RpcError, UpstreamError, TimeoutError):
            await asyncio.wait_for(self.connection.request(method, params), SETUP_SECONDS)
