"""The tools in a gateway's scope, as its servers list them now."""

import asyncio
import time
from collections.abc import Iterable
from functools import cached_property

from tooltare.gateway.listing import definitions, direct_names, stand_in_name
from tooltare.gateway.scope import Scope
from tooltare.gateway.upstream.probe import listing_of
from tooltare.gateway.upstream.upstream import Pool, Upstream
from tooltare.jsondata import JsonObject
from tooltare.tools.catalog import Catalog, tools_of
from tooltare.tools.names import SEPARATORS
from tooltare.tools.tool import Tool

# How long after a server's start anything waits for its first list. Clients give up on a tool list after 10 s.
SEARCH_WAIT_SECONDS = 5
LIST_WAIT_SECONDS = 8
# A running server lists at once, unless it is stuck in a call. That must not hold up a search of the others.
CHANGE_WAIT_SECONDS = 1


class ToolRegistry:
    def __init__(self, scope: Scope, pool: Pool) -> None:
        self._scope = scope
        self.upstreams = {name: pool.upstreams[name] for name in scope.modules}
        self._built: dict[str, tuple[list[JsonObject], list[Tool], list[Tool]]] = {}
        self._spellings = {word: name for name, module in scope.modules.items() for word in (module, name)}

    def changed(self) -> None:
        for name in ("catalog", "direct", "definitions"):
            vars(self).pop(name, None)

    @cached_property
    def catalog(self) -> Catalog:
        """The tools that the scope admits."""
        cards = {name: upstream.card for name, upstream in self.upstreams.items() if upstream.card}
        tools = [tool for name in cards for tool in self._tools(name)[1]]
        return Catalog(tools, {self._scope.modules[name]: card.instructions for name, card in cards.items()})

    @cached_property
    def direct(self) -> dict[str, Tool]:
        return direct_names(self._scope, self.catalog.tools if self.listed_servers else ())

    @cached_property
    def definitions(self) -> list[JsonObject]:
        return definitions(self._scope, self.direct)

    @property
    def locked_out(self) -> dict[str, Upstream]:
        """In direct mode, the servers whose tools are unknown for want of a login, by their stand-ins' names."""
        waiting = (u for u in self.upstreams.values() if u.needs_user and not u.card and self._scope.mode == "direct")
        return {stand_in_name(self._scope.modules[upstream.name]): upstream for upstream in waiting}

    @cached_property
    def listed_servers(self) -> list[Upstream]:
        """Those that may have tools listed directly."""
        return [upstream for name, upstream in self.upstreams.items() if self._scope.may_list(name)]

    async def listed(self, name: str) -> Tool | None:
        """The tool that is listed directly under this name, once the servers that could list it have had their time."""
        if name not in self.direct:
            await self.settle(LIST_WAIT_SECONDS, self.listed_servers)
        return self.direct.get(name)

    def everything(self) -> dict[str, list[Tool]]:
        """All the tools of each server whose list is known, admitted or not."""
        return {name: self._tools(name)[0] for name, upstream in self.upstreams.items() if upstream.card}

    def named_by(self, name: str) -> Upstream | None:
        """The server that a tool's name starts with."""
        words = [word for word in self._spellings if name.startswith(tuple(word + cut for cut in SEPARATORS))]
        return self.upstreams[self._spellings[max(words, key=len)]] if words else None

    def mentioned_in(self, text: str) -> list[Upstream]:
        return [self.upstreams[name] for name, module in self._scope.modules.items() if module in text]

    def refresh(self) -> None:
        """Start the servers whose lists are missing or old."""
        for upstream in self.upstreams.values():
            if not (upstream.card and upstream.card.fresh):
                upstream.look()

    async def settle(self, seconds: float, upstreams: Iterable[Upstream] | None = None) -> None:
        """Wait briefly for first lists, and for changes that servers have announced."""
        upstreams = list(self.upstreams.values() if upstreams is None else upstreams)
        if unknown := [upstream for upstream in upstreams if not upstream.card]:
            for upstream in unknown:
                upstream.look()
            # One that has failed before is tried again, but nothing waits for it twice.
            if first := [upstream for upstream in unknown if upstream.starting and not upstream.error]:
                left = max(upstream.started_at for upstream in first) + seconds - time.monotonic()
                await asyncio.wait([task for u in first for task in u.starting.values()], timeout=max(left, 0))
        if changing := [task for upstream in upstreams if (task := upstream.lists.fetching.get("tools"))]:
            await asyncio.wait(changing, timeout=CHANGE_WAIT_SECONDS)

    def missing(self, upstreams: Iterable[Upstream] | None = None) -> list[str]:
        """One line on each server whose tools are unknown: its fault, and the last line that it printed."""
        lines = []
        for upstream in self.upstreams.values() if upstreams is None else upstreams:
            if not upstream.card:
                first, *rest = (upstream.error or "is still starting").splitlines()
                lines.append(
                    " ".join(["Server", self._scope.modules[upstream.name], first, *map(str.strip, rest[-1:])])
                )
        return lines

    def _tools(self, name: str) -> tuple[list[Tool], list[Tool]]:
        upstream = self.upstreams[name]
        entries = upstream.card.lists.get("tools", []) if upstream.card else []
        built = self._built.get(name)
        if built is None or (built[0] is not entries and built[0] != entries):
            listing = listing_of(upstream)
            tools = tools_of(listing, self._scope.modules[name], self._scope.settings) if listing else []
            built = (entries, tools, list(filter(self._scope.admits, tools)))
        self._built[name] = (entries, *built[1:])
        return built[1:]
