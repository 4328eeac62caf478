"""One lane of one principal's servers, as the tools that a model sees."""

import asyncio
import logging
from typing import Self

from tooltare.gateway import arguments as checks
from tooltare.gateway import listing
from tooltare.gateway.builtins import Builtins
from tooltare.gateway.changes import Changes
from tooltare.gateway.gate import CallContext, Gate, Route
from tooltare.gateway.log import SessionLog, ToolList
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.caller import Caller, no_open_question
from tooltare.gateway.protocol.connection import NOBODY
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.registry import LIST_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.resources import ResourcesAndPrompts
from tooltare.gateway.results.results import Results
from tooltare.gateway.retrieval import Retrieval
from tooltare.gateway.runtime import Runtime
from tooltare.gateway.scope import Scope
from tooltare.gateway.scripts import Scripts
from tooltare.gateway.upstream.lists import NEW_CARD
from tooltare.gateway.upstream.upstream import FAILED, Upstream
from tooltare.jsondata import JsonObject
from tooltare.settings import Mode, Settings
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Risk, Tool

logger = logging.getLogger(__name__)

# Starting servers takes the cores that a client's first tool list needs, so that list goes first.
HEAD_START_SECONDS = 0.05
# In effect no limit: each start ends by its own `start_timeout`.
ALL_STARTS_SECONDS = 86400


class Gateway:
    """As a context manager, it closes its runtime. Gateways that share one leave that to its maker."""

    def __init__(
        self,
        settings: Settings | Scope,
        lane: str | None = None,
        mode: Mode | None = None,
        *,
        runtime: Runtime | None = None,
        owner: str = "",
    ) -> None:
        scope = self.scope = settings if isinstance(settings, Scope) else Scope.chosen(settings, lane, mode)
        self.runtime = runtime or Runtime(scope.settings)
        self.pool = self.runtime.pool(owner)
        self.stock = ToolRegistry(scope, self.pool)
        self.results = Results(scope.results, scope.settings.privacy, owner, scripts=scope.settings.scripts.enabled)
        self.library = ResourcesAndPrompts(scope, self.stock)
        self.gate = Gate(scope, self.stock, self.results, Builtins(self.results, self.library))
        self.retrieval = Retrieval(scope, self.stock, self.results, self.runtime)
        self.scripts = Scripts(self.stock, self.gate, self.results, self.runtime)
        self.changes = Changes(self._current)
        self.pool.watchers.append(self._changed)
        self._warming: asyncio.Task[None] | None = None
        self._logged: tuple[list[JsonObject], ToolList, ToolList] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop_warming()
        await self.runtime.close()

    def visit(self, client: str) -> SessionLog:
        return SessionLog(self.runtime.log, client, self.scope.lane, self.scope.mode)

    def warm(self) -> asyncio.Task[None]:
        """In the background: list the servers that need it, report idle patterns, and get search ready."""
        if self._warming is None:
            self._warming = asyncio.create_task(self._warm())
        return self._warming

    def stop_warming(self) -> None:
        if self._warming:
            self._warming.cancel()

    async def catalog(self) -> Catalog:
        """The tools in scope, once every server has listed or failed."""
        await self.stock.settle(ALL_STARTS_SECONDS)
        return self.stock.catalog

    async def list_tools(self) -> list[JsonObject]:
        with self.changes.listing():
            await self.stock.settle(LIST_WAIT_SECONDS, self.stock.listed_servers)
            return self.changes.give("tools")

    async def call_tool(self, name: str, sent: JsonObject, visit: SessionLog, caller: Caller = NOBODY) -> ToolResult:
        """Call one of the listed tools."""
        if self.scope.mode == "search" and (ceiling := listing.CALL_TOOLS.get(name)) is not None:
            return await self.call_through(ceiling, sent, visit, caller)
        if self.scope.mode == "search" and name == listing.RETRIEVE:
            query = sent.get("query")
            if not isinstance(query, str):
                return _mistake("Give `query`: a task, a server's name or a tool's name.")
            return ToolResult.saying((await self.retrieval.answer(query, visit))[0])
        tool = await self.stock.listed(name) or self._respelled(name)
        if tool is None:
            return self._unknown(name)
        return await self.gate.call(CallContext(tool.id, sent, tool.risk, Route.LISTED, caller, visit))

    async def call_through(
        self, ceiling: Risk, sent: JsonObject, visit: SessionLog, caller: Caller = NOBODY
    ) -> ToolResult:
        """What a call tool does: `name` and `args`, or `code`."""
        name, code = sent.get("name"), sent.get("code")
        if name and code:
            return _mistake("Give either `name` with `args`, or `code`. Nothing was run.")
        if name and isinstance(name, str):
            return await self.gate.call(CallContext(name, sent, ceiling, Route.CALL_TOOL, caller, visit))
        if code and isinstance(code, str):
            if caller.retry:
                raise no_open_question()
            return await self.scripts.run(code, ceiling, caller, visit)
        if inner := checks.inner_call(sent):
            return await self.call_through(ceiling, inner, visit, caller)
        return _mistake("Give `name` (server.tool) with `args`, or `code`. Find names with retrieve_tools.")

    def unmatched(self) -> list[str]:
        return list(self.scope.unmatched(self.stock.everything(), self.runtime.derived_rules))

    def log_list(self, listed: list[JsonObject], visit: SessionLog) -> None:
        """Note what a client was given beside what it was spared, once the servers have listed or the gateway ends."""
        if self.runtime.logged:
            self.warm().add_done_callback(lambda _: visit.listed(*self._as_logged(listed)))

    def _as_logged(self, listed: list[JsonObject]) -> tuple[ToolList, ToolList]:
        if self._logged is None or self._logged[0] is not listed:
            self._logged = (listed, ToolList.of(listed), ToolList.of(self._served()))
        return self._logged[1:]

    def _served(self) -> list[JsonObject]:
        """The definitions that a client would get from the servers themselves, as far as they are known."""
        cards = ((name, self.pool.upstreams[name].card) for name in self.scope.configured)
        return [
            entry | {"name": f"{server}__{entry.get('name')}"}
            for server, card in cards
            for entry in (card.lists.get("tools", ()) if card else ())
            if not self.scope.deny.matches(server, str(entry.get("name")))
        ]

    def _respelled(self, name: str) -> Tool | None:
        found = self.stock.catalog.resolve(name)
        return found[0] if len(found) == 1 and self.scope.lists(found[0]) else None

    def _unknown(self, name: str) -> ToolResult:
        """A result, as the SDK's servers give: a client need not show a protocol error, or its advice, to the model."""
        if waiting := self.stock.locked_out.get(name):
            return _mistake(f"{self.stock.missing([waiting])[0]}. Only the user can do that, in their own terminal.")
        found = self.stock.catalog.resolve(name)
        hint = f" Send it as `name` to {found[0].risk.call_tool}." if len(found) == 1 else ""
        upstream = self.stock.named_by(name)
        absent = "".join(f" {line}." for line in self.stock.missing([upstream] if upstream else []))
        return _mistake(self.results.mask_text(f"Unknown tool: {name[:200]}.{hint}{absent}"))

    def _current(self, kind: str) -> list[JsonObject]:
        if kind != "tools":
            return self.library.known(kind)
        stand_ins = [listing.stand_in(name, self.scope.modules[u.name]) for name, u in self.stock.locked_out.items()]
        return self.stock.definitions + stand_ins if stand_ins else self.stock.definitions

    async def _warm(self) -> None:
        await asyncio.sleep(HEAD_START_SECONDS)
        self.stock.refresh()
        await self.catalog()
        for line in self.unmatched():
            logger.warning("%s", line)
        if self.scope.mode == "search" and self.runtime.logged:
            self.runtime.finder.prepare(self.stock.catalog)

    def _changed(self, upstream: Upstream, event: str, params: JsonObject) -> None:
        if upstream.name not in self.stock.upstreams:
            return
        if event == NEW_CARD:
            self.stock.changed()
            self.changes.compare()
        elif event == FAILED:
            self.changes.compare()
        elif event == eras.RESOURCE_UPDATED:
            self.changes.publish(event, params)
        elif event in eras.LIST_CHANGES and ("/tools/" not in event or upstream in self.stock.listed_servers):
            self.changes.announce(event)


def _mistake(message: str) -> ToolResult:
    return ToolResult.saying(message, is_error=True)
