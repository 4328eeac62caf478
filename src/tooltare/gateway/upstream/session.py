"""One run of one server: from its start to its end, over one connection."""

import asyncio
import importlib
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from tooltare.errors import RpcError, UpstreamError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.connection import NOBODY, Channel, Connection, Handshake, negotiate
from tooltare.gateway.protocol.exchange import Caller, cannot_answer
from tooltare.gateway.protocol.messages import parsed
from tooltare.gateway.protocol.result import Fields
from tooltare.gateway.protocol.session import Listener
from tooltare.gateway.upstream.client_context import ClientContext, Roots
from tooltare.gateway.upstream.manifest import LISTS
from tooltare.gateway.upstream.process import ServerProcess, command_of
from tooltare.jsondata import JsonObject, as_object
from tooltare.redact import ServerSecrets
from tooltare.settings import Server
from tooltare.version import VERSION

# The largest catalogues have thousands of entries, in pages of at least ten.
MAX_PAGES = 5000
# For requests that only set something up, and that a server answers at once or never.
SETUP_SECONDS = 5
RELISTEN_SECONDS = 5
# Marks a change that the server did not announce, and that clients hear of only if the list differs.
UNSURE = "unsure"

type _OnLost = Callable[[ServerSession], None]


class ServerSession:
    """Opens the connection, sends requests and lists, and answers the server's questions."""

    handshake: Handshake

    def __init__(
        self, name: str, server: Server, context: ClientContext, on_change: Listener, on_lost: _OnLost
    ) -> None:
        self._name, self.server, self._context = name, server, context
        self._on_change, self._on_lost = on_change, on_lost
        self.info: JsonObject = {"name": "tooltare", "version": VERSION}
        self.intercepts = context.fixed_roots is not None and bool(server.command or context.fixed_roots)
        self.secrets = ServerSecrets(server, os.environ)
        self.connection = Connection(self)
        self._channel: Channel | None = None
        self._roots = Roots(context, fixed=self.intercepts, announce=self.roots_changed)
        self._log_level: str | None = None
        self._subscribed: frozenset[str] = frozenset()
        self._listening: asyncio.Task[None] | None = None

    async def open(self, *, modern_first: bool) -> Handshake:
        if is_remote := bool(self.server.url):
            remote = await asyncio.to_thread(importlib.import_module, "tooltare.gateway.upstream.remote.channel")
            channel = remote.open_channel(self._name, self.server, self.secrets, self.connection)
            self.connection.channel = self._channel = channel
        else:
            process = ServerProcess(command_of(self.server, os.environ), self.secrets, self.connection)
            self.connection.channel = self._channel = process
            await process.start()
        hello = {"protocolVersion": eras.LEGACY[0], "capabilities": self._context.capabilities, "clientInfo": self.info}
        self.handshake = await negotiate(self.connection, hello, modern_first=modern_first, remote=is_remote)
        return self.handshake

    @property
    def stderr_tail(self) -> str:
        return self._channel.stderr.stderr_tail if isinstance(self._channel, ServerProcess) else ""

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
        request = partial(self.connection.request, method, caller=caller)
        if tracer := self._context.tracer:
            return await tracer.send(self._name, self.server, method, params, request, modern=self.connection.modern)
        return await request(params)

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
        elif as_object(self.handshake.capabilities.get("resources")).get("subscribe"):
            for uri in self._subscribed ^ before:
                await self._set_up("resources/subscribe" if uri in uris else "resources/unsubscribe", {"uri": uri})

    def roots_changed(self) -> None:
        if not self.connection.modern and "roots" in self._context.capabilities:
            self.connection.notify("notifications/roots/list_changed")

    def capabilities(self, caller: Caller) -> JsonObject:
        offered = self._context.capabilities if caller is NOBODY else caller.peer.capabilities
        if not self.intercepts:
            return offered
        others = {name: value for name, value in offered.items() if name != "roots"}
        return others | ({"roots": {}} if self._context.fixed_roots else {})

    async def answer(self, question: JsonObject, caller: Caller | None) -> JsonObject:
        if question.get("method") == "roots/list":
            return await self._roots.answer(caller, modern=self.connection.modern)
        if caller and caller.peer.can_answer(question):
            return await caller.ask(question)
        if question.get("method") == "elicitation/create":
            return {"action": "decline"}
        raise cannot_answer(question)

    def hide_secrets[T](self, value: T) -> T:
        return self.secrets.hide(value)

    def notified(self, method: str, params: JsonObject) -> None:
        if method == "notifications/message":
            self._context.client.log(params)
        elif method in eras.LIST_CHANGES or method == eras.RESOURCE_UPDATED:
            self._on_change(method, {key: value for key, value in params.items() if key != "_meta"})
        elif method == "notifications/elicitation/complete":
            self._context.client.tell(method, params)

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
        offers = {kind: as_object(offer) for kind, offer in self.handshake.capabilities.items()}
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
        covered = self._log_level and eras.loud_enough(level, self._log_level)
        if "logging" in self.handshake.capabilities and not covered:
            self._log_level = level
            await self._set_up("logging/setLevel", {"level": level})

    async def _set_up(self, method: str, params: JsonObject) -> None:
        with suppress(RpcError, UpstreamError, TimeoutError):
            await asyncio.wait_for(self.connection.request(method, params), SETUP_SECONDS)
