"""`code` on a call tool: the sandbox runs it, with the gate as its only way out."""

import os
import time
from collections.abc import Awaitable, Callable

from tooltare.gateway import builtins
from tooltare.gateway.gate import CallContext, Gate, Route
from tooltare.gateway.log import SessionLog
from tooltare.gateway.protocol.exchange import Caller, SubrequestCaller
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.registry import LIST_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.results.results import Results
from tooltare.gateway.runtime import Runtime
from tooltare.jsondata import JsonObject
from tooltare.store.calls import Call, Outcome
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Risk

_FAILURES: dict[str | None, Outcome] = {None: "ok", "refused": "refused", "failed": "tool_error"}


class Scripts:
    """Runs a model's script, and logs it."""

    def __init__(self, registry: ToolRegistry, gate: Gate, results: Results, runtime: Runtime) -> None:
        self._registry, self._gate, self._results, self._runtime = registry, gate, results, runtime
        self._catalogs: tuple[Catalog, Catalog] | None = None

    @property
    def catalog(self) -> Catalog:
        """The lane's tools and the built-in ones."""
        lane = self._registry.catalog
        if self._catalogs is None or self._catalogs[0] is not lane:
            self._catalogs = (lane, Catalog([*lane.tools, *builtins.CATALOG.tools], lane.instructions))
        return self._catalogs[1]

    async def run(self, code: str, ceiling: Risk, caller: Caller, log: SessionLog) -> ToolResult:
        script, began, size, shown = os.urandom(4).hex(), time.time(), 0, 0
        outcome: Outcome = "cancelled"
        subrequests = SubrequestCaller(caller)

        async def call(name: str, arguments: JsonObject) -> ToolResult:
            return await self._gate.call(CallContext(name, arguments, ceiling, Route.SCRIPT, subrequests, log, script))

        try:
            if self._runtime.settings.scripts.enabled:
                result, outcome = await self._execute(code, ceiling, call)
            else:
                refusal = "Scripts are turned off in the user's config. Call each tool by `name` and `args`."
                result, outcome = ToolResult.saying(refusal, is_error=True), "refused"
            size = result.text_size
            result = await self._gate.present(result, None, shorten=True)
            shown = result.text_size
            return result
        finally:
            figures = (time.time() - began, len(code.encode(errors="replace")), size, shown)
            log.add(Call(log.id, began, "script", "", ceiling.call_tool, outcome, *figures, script, code))

    async def _execute(
        self, code: str, ceiling: Risk, call: Callable[[str, JsonObject], Awaitable[ToolResult]]
    ) -> tuple[ToolResult, Outcome]:
        mentioned, literals, called = self._registry.mentioned_in(code), self._results.literals(code), False

        async def note_call(name: str, arguments: JsonObject) -> ToolResult:
            nonlocal called
            called = True
            return await call(name, arguments)

        # A script is checked against its servers' live lists, since a cached one may be from before an upgrade.
        await self._registry.relist([one for one in mentioned if not one.running], LIST_WAIT_SECONDS, for_call=True)
        await self._registry.settle(LIST_WAIT_SECONDS, mentioned)
        ran = await self._runtime.sandbox.run(code, self.catalog, ceiling, note_call, literals=literals)
        if ran.failure and await self._registry.relist(mentioned, 0) and not called:
            ran = await self._runtime.sandbox.run(code, self.catalog, ceiling, call, literals=literals)
        result = ran.result
        if ran.failure and (absent := self._registry.missing(mentioned)):
            notes = {"type": "text", "text": " ".join(f"{line}." for line in absent)}
            result = result.replace(content=[*result.content, notes])
        return result, _FAILURES[ran.failure]
