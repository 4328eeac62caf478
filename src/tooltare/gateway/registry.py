"""The tools in a gateway's scope, as its servers list them now."""

import asyncio
import re
import time
from collections.abc import Collection, Iterable
from functools import cached_property

from tooltare.gateway.listing import definitions, direct_names, login_placeholder_name
from tooltare.gateway.saved_tools import SavedTools
from tooltare.gateway.scope import Scope
from tooltare.gateway.upstream.probe import listing_of
from tooltare.gateway.upstream.upstream import Upstream, UpstreamPool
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
    """Builds the catalog and the tool list from the servers' manifests, and rebuilds them when a manifest changes."""

    def __init__(self, scope: Scope, pool: UpstreamPool) -> None:
        self._scope, self._aliases = scope, scope.server_aliases
        self.upstreams = {name: pool.upstreams[name] for name in scope.server_aliases}
        self.saved = SavedTools(scope)
        self._built: dict[str, tuple[object, list[Tool], list[Tool]]] = {}
        self._spellings = {word: name for name, alias in scope.server_aliases.items() for word in (alias, name)}

    def changed(self) -> None:
        for name in ("catalog", "direct", "definitions"):
            vars(self).pop(name, None)

    def reload_saved(self) -> None:
        """Take up a saved script that has been added, edited or trusted."""
        if self.saved.reload():
            self.changed()

    @cached_property
    def catalog(self) -> Catalog:
        """The tools that the scope admits."""
        manifests = {name: upstream.manifest for name, upstream in self.upstreams.items() if upstream.manifest}
        tools = [tool for name in manifests for tool in self._tools(name)[1]]
        self.saved.reload()
        tools += self.saved.tools(tools)
        return Catalog(tools, {self._aliases[name]: manifest.instructions for name, manifest in manifests.items()})

    @cached_property
    def direct(self) -> dict[str, Tool]:
        return direct_names(self._scope, self.catalog.tools if self.listed_servers else ())

    @cached_property
    def definitions(self) -> list[JsonObject]:
        return definitions(self._scope, self.direct)

    @property
    def awaiting_login(self) -> dict[str, Upstream]:
        """In direct mode, the servers whose tools are unknown until a login, by their placeholder tools' names."""
        direct = self._scope.mode == "direct"
        waiting = (u for u in self.upstreams.values() if direct and u.needs_login and not u.manifest)
        return {login_placeholder_name(self._aliases[upstream.name]): upstream for upstream in waiting}

    @cached_property
    def listed_servers(self) -> list[Upstream]:
        """The servers that may have tools listed directly."""
        scope = self._scope  # a pinned saved script is listed only once the servers that it uses have listed
        return [upstream for name, upstream in self.upstreams.items() if scope.may_list(name) or scope.pins_saved]

    async def listed(self, name: str) -> Tool | None:
        """The tool that is listed directly under this name. Waits briefly for servers that are still starting."""
        if name not in self.direct:
            await self.settle(LIST_WAIT_SECONDS, self.listed_servers)
        return self.direct.get(name)

    async def await_servers_of(self, saved_tool: str) -> None:
        """A saved script is a tool only once its servers have listed, so a call to it waits as a call to them would."""
        self.reload_saved()
        used = self.saved.servers_of(saved_tool)
        if unknown := [u for name, u in self.upstreams.items() if self._aliases[name] in used and not u.manifest]:
            await self.settle(max(upstream.settings.start_timeout for upstream in unknown), unknown)

    def everything(self) -> dict[str, list[Tool]]:
        """All the tools of each server whose list is known, admitted or not."""
        return {name: self._tools(name)[0] for name, upstream in self.upstreams.items() if upstream.manifest}

    def named_by(self, name: str) -> Upstream | None:
        """The server that a tool's name starts with."""
        words = [word for word in self._spellings if name.startswith(tuple(word + cut for cut in SEPARATORS))]
        return self.upstreams[self._spellings[max(words, key=len)]] if words else None

    def mentioned_in(self, text: str) -> list[Upstream]:
        words = set(re.findall(r"\w+", text))
        words |= {tool.module for word in re.findall(r"await\s+(\w+)\(", text) for tool in self.catalog.resolve(word)}
        return [self.upstreams[name] for name, alias in self._aliases.items() if alias in words]

    def refresh(self) -> None:
        """Start the servers whose lists are missing or old."""
        for upstream in self.upstreams.values():
            if not (upstream.manifest and upstream.manifest.fresh):
                upstream.prefetch()

    async def settle(self, seconds: float, upstreams: Iterable[Upstream] | None = None) -> None:
        """Wait briefly for first lists, and for changes that servers have announced."""
        upstreams = list(self.upstreams.values() if upstreams is None else upstreams)
        if unknown := [upstream for upstream in upstreams if not upstream.manifest]:
            for upstream in unknown:
                upstream.prefetch()
            # One that has failed before is tried again, but nothing waits for it twice.
            if first := [upstream for upstream in unknown if upstream.starting and not upstream.error]:
                left = max(upstream.started_at for upstream in first) + seconds - time.monotonic()
                await asyncio.wait([task for u in first for task in u.starting.values()], timeout=max(left, 0))
        if changing := [task for upstream in upstreams if (task := upstream.lists.fetching.get("tools"))]:
            await asyncio.wait(changing, timeout=CHANGE_WAIT_SECONDS)

    async def relist(self, upstreams: Collection[Upstream], seconds: float, *, for_call: bool = False) -> bool:
        """Have these servers list again, in case of an upgrade, and tell whether that changed any tool."""
        before = self.catalog.tools
        if pending := [task for upstream in upstreams for task in upstream.relist(for_call=for_call)]:
            starting = [upstream.started_at + seconds - time.monotonic() for upstream in upstreams if upstream.starting]
            listing = CHANGE_WAIT_SECONDS if any(upstream.running for upstream in upstreams) else 0
            await asyncio.wait(pending, timeout=max([listing, *starting]))
        return self.catalog.tools != before

    def missing(self, upstreams: Iterable[Upstream] | None = None) -> list[str]:
        """One line on each server whose tools are unknown: its fault, and the last line that it printed."""
        lines = []
        for upstream in self.upstreams.values() if upstreams is None else upstreams:
            if not upstream.manifest:
                first, *rest = (upstream.error or "is still starting").splitlines()
                lines.append(" ".join(["Server", self._aliases[upstream.name], first, *map(str.strip, rest[-1:])]))
        return lines

    def _tools(self, name: str) -> tuple[list[Tool], list[Tool]]:
        upstream = self.upstreams[name]
        facts = (upstream.manifest.tools, upstream.manifest.changes) if upstream.manifest else None
        built = self._built.get(name)
        if built is None or built[0] != facts:  # quick, since a tuple compares its items by identity first
            listing = listing_of(upstream)
            tools = tools_of(listing, self._aliases[name], self._scope.settings) if listing else []
            built = (facts, tools, list(filter(self._scope.admits, tools)))
        self._built[name] = (facts, *built[1:])
        return built[1:]
