"""One lane of one owner's servers, as the tools that a model sees."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from tooltare.errors import TooltareError
from tooltare.gateway import arguments as checks
from tooltare.gateway import listing
from tooltare.gateway.builtins import Builtins
from tooltare.gateway.gate import CallContext, Gate, Route
from tooltare.gateway.learning import Learning
from tooltare.gateway.log import SessionLog, ToolList
from tooltare.gateway.own_process import release_free_memory
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.connection import NOBODY
from tooltare.gateway.protocol.exchange import Caller, no_open_question
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.protocol.session import Listener
from tooltare.gateway.registry import LIST_WAIT_SECONDS, SEARCH_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.resources import ResourcesAndPrompts
from tooltare.gateway.results.results import Results
from tooltare.gateway.results.shared_vault import SharedVault
from tooltare.gateway.retrieval import Retrieval
from tooltare.gateway.runtime import Runtime
from tooltare.gateway.scope import Scope
from tooltare.gateway.scripts import Scripts
from tooltare.gateway.upstream.manifest import LISTS, NEW_MANIFEST
from tooltare.gateway.upstream.upstream import FAILED, Upstream
from tooltare.jsondata import JsonObject
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Risk, Tool

logger = logging.getLogger(__name__)

# Starting servers takes the cores that a client's first tool list needs, so that list goes first.
HEAD_START_SECONDS = 0.05
# In effect no limit: each start ends by its own `start_timeout`.
ALL_STARTS_SECONDS = 86400
TIDY_SECONDS = 25  # two rounds free the memory of a stored result within a minute of its last page


class ListChanges:
    """Tells clients that a list has changed: when a server says so, or when it differs from the one they were given."""

    def __init__(self, current: Callable[[str], list[JsonObject]]) -> None:
        self._current = current
        self.listeners: set[Listener] = set()
        self._given: dict[str, list[JsonObject]] = {}
        self._stale: set[str] = set()  # lists whose change was announced, and that nobody has asked for since
        self._due: set[str] = set()
        self._listing = 0
        self._check: asyncio.Handle | None = None

    @contextmanager
    def listing(self) -> Iterator[None]:
        """Compare nothing while a client lists, or a list that differs every time would loop for ever."""
        self._listing += 1
        try:
            yield
        finally:
            self._listing -= 1
            self.compare()

    def give(self, kind: str) -> list[JsonObject]:
        self._given[kind] = self._current(kind)
        self._stale.discard(kind)
        return self._given[kind]

    def given(self, kind: str) -> list[JsonObject]:
        """The list that was last given out."""
        return self._given.get(kind, [])

    def announce(self, method: str) -> None:
        self._due.add(method)
        self.compare()

    def compare(self) -> None:
        if self._check is None:
            self._check = asyncio.get_running_loop().call_soon(self._flush)

    def publish(self, method: str, params: JsonObject) -> None:
        for listener in list(self.listeners):
            listener(method, params)

    def _flush(self) -> None:
        self._check = None
        for kind in () if self._listing else self._given.keys() - self._stale:
            try:
                same = self._current(kind) == self._given[kind]
            except TooltareError:  # the client learns the cause when it lists
                same = False
            if not same:
                self._stale.add(kind)
                self._due.add(f"notifications/{LISTS[kind][1]}/list_changed")
        due, self._due = self._due, set()
        for method in sorted(due):
            self.publish(method, {})


class Gateway:
    """Lists tools, and routes each call to search, a script or the gate.

    `async with` closes the `Runtime`. If gateways share one, skip `async with` and close the `Runtime` yourself.
    """

    def __init__(self, scope: Scope, *, runtime: Runtime | None = None, owner: str = "") -> None:
        self.scope = scope
        self.runtime = runtime or Runtime(scope.settings)
        self.pool = self.runtime.pool(owner)
        self.registry = ToolRegistry(scope, self.pool)
        self.results = Results(
            scope.results,
            scope.settings.privacy,
            owner,
            scripts=scope.settings.scripts.enabled,
            state=self.runtime.state,
        )
        self.shared_vault = None
        if scope.settings.privacy.mask and self.runtime.state.is_shared:
            self.shared_vault = SharedVault(self.results.vault, self.runtime.state, owner, scope.results.keep_hours)
        self.runtime.before_closing.append(lambda: asyncio.to_thread(self.results.flush))
        self.resources = ResourcesAndPrompts(scope, self.registry)
        self.learning = Learning(self.runtime, owner)
        self.retrieval = Retrieval(scope, self.registry, self.results, self.runtime, self.learning)
        builtins = Builtins(self.results, self.resources)
        self.gate = Gate(
            scope, self.registry, self.results, builtins, self.learning, self.retrieval, self.runtime.trial
        )
        self.scripts = Scripts(self.registry, self.gate, self.results, self.runtime, self.learning, self.retrieval)
        self.changes = ListChanges(self._current)
        self.pool.watchers.append(self._changed)
        self._warming: asyncio.Task[None] | None = None
        self._logged: tuple[list[JsonObject], ToolList, ToolList] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop_warming()
        await self.runtime.close()

    def session_log(self, client: str) -> SessionLog:
        return SessionLog(self.runtime.log, client, self.scope.lane, self.scope.mode)

    def warm(self) -> asyncio.Task[None]:
        """In the background: list the servers that need it, report idle patterns, and get search ready."""
        if self._warming is None:
            self._warming = asyncio.create_task(self._warm())
            self.runtime.background.spawn(self._keep_tidy())
        return self._warming

    def stop_warming(self) -> None:
        if self._warming:
            self._warming.cancel()

    async def catalog(self) -> Catalog:
        """The tools in scope, once every server has listed or failed."""
        await self.registry.settle(ALL_STARTS_SECONDS)
        return self.registry.catalog

    async def list_tools(self) -> list[JsonObject]:
        with self.changes.listing():
            await self.registry.settle(LIST_WAIT_SECONDS, self.registry.listed_servers)
            return self.changes.give("tools")

    async def call_tool(
        self, name: str, sent: JsonObject, log: SessionLog, caller: Caller = NOBODY, *, for_model: bool = True
    ) -> ToolResult:
        """Call one of the listed tools."""
        if self.scope.mode == "search" and (ceiling := listing.CALL_TOOLS.get(name)) is not None:
            return await self.call_through(ceiling, sent, log, caller, for_model=for_model)
        if self.scope.mode == "search" and name == listing.RETRIEVE:
            query = sent.get("query")
            if not isinstance(query, str):
                return _mistake("Give `query`: a task, a server's name or a tool's name.")
            return ToolResult.saying((await self.retrieval.answer(query, log)).text)
        tool = await self.registry.listed(name) or self._respelled(name)
        if tool is None:
            return await self._unknown(name, sent)
        return await self.gate.call(CallContext(tool.id, sent, tool.risk, Route.LISTED, caller, log))

    async def call_through(
        self, ceiling: Risk, sent: JsonObject, log: SessionLog, caller: Caller = NOBODY, *, for_model: bool = True
    ) -> ToolResult:
        """What a call tool does: `name` and `args`, or `code`."""
        name, code = sent.get("name"), sent.get("code")
        if name and code:
            return _mistake("Give either `name` with `args`, or `code`. Nothing was run.")
        if name and isinstance(name, str):
            return await self.gate.call(CallContext(name, sent, ceiling, Route.CALL_TOOL, caller, log))
        if code and isinstance(code, str):
            if caller.retry:
                raise no_open_question()
            return await self.scripts.run(code, ceiling, caller, log, for_model=for_model)
        if inner := checks.inner_call(sent):
            return await self.call_through(ceiling, inner, log, caller, for_model=for_model)
        return _mistake("Give `name` (server.tool) with `args`, or `code`. Find names with retrieve_tools.")

    def unmatched(self) -> list[str]:
        return list(self.scope.unmatched(self.registry.everything(), self.runtime.derived_rules))

    def log_list(self, listed: list[JsonObject], log: SessionLog) -> None:
        """Log the tool list sent and the full upstream list, so that `report` can compute savings.

        This happens once the servers have listed, or when the gateway ends.
        """
        if self.runtime.logged:
            self.warm().add_done_callback(lambda _: log.listed(*self._as_logged(listed)))

    def _as_logged(self, listed: list[JsonObject]) -> tuple[ToolList, ToolList]:
        if self._logged is None or self._logged[0] is not listed:
            self._logged = (listed, ToolList.of(listed), ToolList.of(self._served()))
        return self._logged[1:]

    def _served(self) -> list[JsonObject]:
        """The definitions that a client would get from the servers themselves, as far as they are known."""
        manifests = ((name, self.pool.upstreams[name].manifest) for name in self.scope.all_aliases)
        return [
            entry | {"name": f"{server}__{entry.get('name')}"}
            for server, manifest in manifests
            for entry in (manifest.lists.get("tools", ()) if manifest else ())
            if not self.scope.deny.matches(server, str(entry.get("name")))
        ]

    def _respelled(self, name: str) -> Tool | None:
        found = self.registry.catalog.resolve(name)
        return found[0] if len(found) == 1 and self.scope.lists(found[0]) else None

    async def _unknown(self, name: str, sent: JsonObject) -> ToolResult:
        """Answer with an error result, as the SDK's servers do: a client may hide a protocol error from the model."""
        if waiting := self.registry.awaiting_login.get(name):
            return _mistake(f"{self.registry.missing([waiting])[0]}. Only the user can do that, in their own terminal.")
        if self.scope.mode == "search":
            await self.registry.settle(SEARCH_WAIT_SECONDS)
        found = self.registry.catalog.resolve(name)
        hint = f" Send it as `name` to {found[0].risk.call_tool}." if len(found) == 1 else ""
        upstream = self.registry.named_by(name)
        absent = "".join(f" {line}." for line in self.registry.missing([upstream] if upstream else []))
        if not found and self.scope.mode == "search" and (guesses := await self.retrieval.guesses(name, list(sent))):
            absent += f" Send one of these as `name` to call_tool_<risk>:\n{guesses}"
        elif not found:
            listed = {tool: listed_name for listed_name, tool in self.registry.direct.items()}
            nearest = [listed[tool] for tool in self.registry.catalog.nearest(name) if tool in listed]
            absent += f" The nearest: {', '.join(nearest)}." if nearest else ""
        return _mistake(self.results.mask_text(f"Unknown tool: {name[:200]}.{hint}{absent}"))

    def _current(self, kind: str) -> list[JsonObject]:
        if kind != "tools":
            return self.resources.known(kind)
        waiting = self.registry.awaiting_login.items()
        placeholders = [listing.login_placeholder(name, self.scope.server_aliases[u.name]) for name, u in waiting]
        return self.registry.definitions + placeholders if placeholders else self.registry.definitions

    async def _warm(self) -> None:
        await asyncio.sleep(HEAD_START_SECONDS)
        self.registry.refresh()
        await self.catalog()
        for line in self.unmatched():
            logger.warning("%s", line)
        if self.scope.mode == "search" and self.runtime.logged:
            self.runtime.finder.prepare(self.registry.catalog)

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(min(TIDY_SECONDS, self.scope.results.keep_hours * 3600 / 2 + 0.1))
            await asyncio.to_thread(self.results.tidy)
            await asyncio.to_thread(release_free_memory)

    def _changed(self, upstream: Upstream, event: str, params: JsonObject) -> None:
        if upstream.name not in self.registry.upstreams:
            return
        if event == NEW_MANIFEST:
            self.registry.changed()
            self.changes.compare()
        elif event == FAILED:
            self.changes.compare()
        elif event == eras.RESOURCE_UPDATED:
            self.changes.publish(event, params)
        elif event in eras.LIST_CHANGES and ("/tools/" not in event or upstream in self.registry.listed_servers):
            self.changes.announce(event)


def _mistake(message: str) -> ToolResult:
    return ToolResult.saying(message, is_error=True)
