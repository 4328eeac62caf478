"""`code` on a call tool: the sandbox runs it, with the gate as its only way out."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from tooltare.config.saved_scripts import SERVER as SAVED
from tooltare.gateway import builtins
from tooltare.gateway.gate import INLINE_BYTES, CallContext, Gate, Route
from tooltare.gateway.learning import Learning, Shown, shape_of_calls
from tooltare.gateway.log import SessionLog
from tooltare.gateway.protocol.exchange import Caller, SubrequestCaller
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.registry import LIST_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.results.reading import NAME
from tooltare.gateway.results.results import Results
from tooltare.gateway.retrieval import Retrieval
from tooltare.gateway.runtime import Runtime
from tooltare.jsondata import JsonObject
from tooltare.store.calls import Call, Outcome, saved_run
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.outline import QUICK_SEARCH, THOROUGH_SEARCH
from tooltare.tools.returns import has_fields, merge
from tooltare.tools.signature import type_text
from tooltare.tools.tool import Risk, Tool

if TYPE_CHECKING:
    from tooltare.gateway.sandbox.calls import Received
    from tooltare.gateway.sandbox.run import ScriptOutcome

MAX_HANDLES = 20
MAX_SAMPLED_CALLS = 32
MAX_SHAPE_CHARS = 800
# The reply to a script that worked does not wait while more than this is read, only to see if a known shape has grown.
MAX_REREAD_BYTES = 250_000

_FAILURES: dict[str | None, Outcome] = {None: "ok", "refused": "refused", "failed": "tool_error"}


class Scripts:
    """Runs a model's script, and logs it."""

    def __init__(
        self,
        registry: ToolRegistry,
        gate: Gate,
        results: Results,
        runtime: Runtime,
        learning: Learning,
        retrieval: Retrieval,
    ) -> None:
        self._learning, self._retrieval = learning, retrieval
        gate.run_saved = self._run_saved
        self._registry, self._gate, self._results, self._runtime = registry, gate, results, runtime
        self._catalogs: tuple[Catalog, Catalog] | None = None

    @property
    def catalog(self) -> Catalog:
        """The lane's tools and the built-in ones."""
        lane = self._registry.catalog
        if self._catalogs is None or self._catalogs[0] is not lane:
            self._catalogs = (lane, Catalog([*lane.tools, *builtins.CATALOG.tools], lane.instructions))
        return self._catalogs[1]

    async def run(self, code: str, ceiling: Risk, caller: Caller, log: SessionLog, *, for_model: bool) -> ToolResult:
        """Output that is not `for_model` goes to a program or a terminal, and gets no shapes appended."""
        script, began, size, shown = os.urandom(4).hex(), time.time(), 0, 0
        outcome: Outcome = "cancelled"
        advice = ""
        subrequests = SubrequestCaller(caller)

        async def call(name: str, arguments: JsonObject) -> ToolResult:
            return await self._gate.call(CallContext(name, arguments, ceiling, Route.SCRIPT, subrequests, log, script))

        log.add(Call(log.id, began, "script", "", ceiling.call_tool, "unfinished", 0, 0, 0, 0, script, code))
        try:
            if self._runtime.settings.scripts.enabled:
                ran = await self._execute(code, ceiling, call)
                result, outcome, advice = ran.result, _FAILURES[ran.failure], await self._advice(ran, log, for_model)
            else:
                refusal = "Scripts are turned off in the user's config. Call each tool by `name` and `args`."
                result, outcome = ToolResult.saying(refusal, is_error=True), "refused"
            size = result.text_size
            result = await self._gate.present(result, None, shorten=True)
            result = result.with_note(self._results.mask_text(advice))  # after shortening, which would hide it
            shown = result.text_size
            return result
        finally:
            figures = (time.time() - began, len(code.encode(errors="replace")), size, shown)
            log.add(Call(log.id, began, "script", "", ceiling.call_tool, outcome, *figures, script, code))

    async def _execute(
        self, code: str, ceiling: Risk, call: Callable[[str, JsonObject], Awaitable[ToolResult]], arguments: str = ""
    ) -> "ScriptOutcome":
        if SAVED in code:
            self._registry.reload_saved()
            await self._registry.settle(LIST_WAIT_SECONDS, None if f"{SAVED}." in code else [])
        mentioned, literals, called = self._registry.mentioned_in(code), self._results.literals(code), False

        async def note_call(name: str, arguments: JsonObject) -> ToolResult:
            nonlocal called
            called = True
            return await call(name, arguments)

        # A script is checked against its servers' live lists, since a cached one may be from before an upgrade.
        await self._registry.relist([one for one in mentioned if not one.running], LIST_WAIT_SECONDS, for_call=True)
        await self._registry.settle(LIST_WAIT_SECONDS, mentioned)
        ran = await self._runtime.sandbox.run(code, self.catalog, ceiling, note_call, literals, arguments)
        if ran.failure and await self._registry.relist(mentioned, 0) and not called:
            ran = await self._runtime.sandbox.run(code, self.catalog, ceiling, call, literals, arguments)
        absent = self._registry.missing(mentioned) if ran.failure else []
        return replace(ran, result=ran.result.with_note(" ".join(f"{line}." for line in absent)))

    async def _run_saved(self, tool: Tool, arguments: JsonObject, context: CallContext) -> ToolResult:
        """A saved script runs under its own risk class, whatever the ceiling of its caller."""
        subrequests = SubrequestCaller(context.caller)
        script = context.script or saved_run(context.log.id, context.began)

        async def call(name: str, sent: JsonObject) -> ToolResult:
            inner = CallContext(name, sent, tool.risk, Route.SCRIPT, subrequests, context.log, script)
            return await self._gate.call(inner)

        code = self._registry.saved.functions[tool.name].code
        return (await self._execute(code, tool.risk, call, msgspec.json.encode(arguments).decode())).result

    async def _advice(self, ran: "ScriptOutcome", log: SessionLog, for_model: bool) -> str:
        """What saves the model a call: tools that a wrong name may have meant, handles, and shapes that are new."""
        lines = []
        if ran.unknown and (guesses := await self._retrieval.guesses(ran.unknown.tool, ran.unknown.keywords)):
            new = [line for line in guesses.splitlines() if f"\n{line.partition('(')[0]}(" not in ran.result.text]
            lines += ["Tools that may fit:", *new] if new else []
        received = [one for one in ran.received if one.tool.server != RESERVED_SERVER]
        if received and (ran.failure or for_model):
            shown = self._learning.shown(log)

            def work() -> list[str]:
                shapes = _new_shapes(received, shown, failed=bool(ran.failure)) if for_model else []
                return [*shapes, *(self._handles(received) if ran.failure else [])]

            is_large = sum(one.result.size for one in received) > INLINE_BYTES
            lines += await asyncio.to_thread(work) if is_large or ran.failure else work()
        return "\n".join(lines)

    def _handles(self, received: Sequence["Received"]) -> list[str]:
        from tooltare.gateway.sandbox.calls import call_text

        lines: list[str] = []
        for one in reversed(received):
            if len(lines) < MAX_HANDLES and (handle := self._results.keep(one.result)):
                lines.append(f"  {call_text(one.tool.id, one.arguments)}: {handle}")
        heading = f'Large results were kept. Instead of fetching one again, `await {NAME}(handle="...")`:'
        return [heading, *reversed(lines)] if lines else []


def _new_shapes(received: Sequence["Received"], shown: Shown, *, failed: bool) -> list[str]:
    """A line for each tool whose results had something that the model has not been shown. Blocks."""
    by_tool: dict[Tool, list[Received]] = defaultdict(list)
    for one in received:
        by_tool[one.tool].append(one)
    lines = []
    for tool, calls in by_tool.items():
        seen = [shown.shapes[tool.id]] if tool.id in shown.shapes else []
        if seen and not failed and sum(one.result.size for one in calls) > MAX_REREAD_BYTES:
            continue
        sample = [(one.arguments, one.result) for one in calls[:: -(-len(calls) // MAX_SAMPLED_CALLS)]]
        shape = shape_of_calls(sample, QUICK_SEARCH if seen else THOROUGH_SEARCH)
        if tool.id in shown.results:
            result = shown.results.pop(tool.id)
            seen.append(shape_of_calls([({}, result)]) if result else shape)
        if failed:  # its error has the shape of each tool's last result
            seen.append(shape if len(calls) == 1 else shape_of_calls([(calls[-1].arguments, calls[-1].result)]))
        shown.shapes[tool.id] = merge([*seen, shape])
        if has_fields(shape) and shown.shapes[tool.id] != merge(seen):
            lines.append(f"  {tool.id} -> {type_text(shape, MAX_SHAPE_CHARS)}")
    return ["Shapes received:", *lines] if lines else []
