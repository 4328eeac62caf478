"""The only path to a tool: name, deny rules and lane, risk ceiling, arguments, the call itself, and the log.

Every decision is made on the list of the running server, never on a cached one.
"""

import asyncio
import enum
import time

import msgspec

from tooltare.catalog.tool import Risk, Tool
from tooltare.errors import TooltareError
from tooltare.gateway import arguments as checks
from tooltare.gateway import refusals
from tooltare.gateway.builtins import Builtins
from tooltare.gateway.log import Visit
from tooltare.gateway.masking import masked_error
from tooltare.gateway.refusals import Refusal
from tooltare.gateway.scope import Scope
from tooltare.gateway.stock import SEARCH_WAIT_SECONDS, Stock
from tooltare.protocol import eras
from tooltare.protocol.caller import Caller, no_open_question
from tooltare.protocol.channel import Broken, NeedsUser, NeverRan
from tooltare.protocol.messages import Json, RpcError
from tooltare.protocol.result import ToolResult
from tooltare.results.results import Results
from tooltare.store.calls import Call, Outcome
from tooltare.upstream.link import Link
from tooltare.upstream.upstream import Upstream

# Above this, masking and storing a result are done in a thread, so that other calls go on.
INLINE_BYTES = 20_000


class Route(enum.Enum):
    CALL_TOOL = enum.auto()  # the arguments are still wrapped, and a large result is shortened
    LISTED = enum.auto()  # the client checks the result against the tool's own schema
    SCRIPT = enum.auto()  # the result goes to code, not to the model


class Attempt(msgspec.Struct):
    """One call on its way through."""

    name: str
    sent: Json
    ceiling: Risk
    route: Route
    caller: Caller
    visit: Visit
    script: str | None = None
    tool: Tool | None = None  # once the name is resolved
    origin: str | None = None  # the server whose data the result is, and so where its secrets may go


class Gate:
    def __init__(self, scope: Scope, stock: Stock, results: Results, builtins: Builtins) -> None:
        self._scope, self._stock, self._results, self._builtins = scope, stock, results, builtins
        self._masking = bool(scope.settings.privacy.mask)

    async def call(self, attempt: Attempt) -> ToolResult:
        """A refusal or a server's failure is a result too. Only errors meant for the client itself are raised."""
        began, size, shown = time.time(), 0, 0
        outcome: Outcome | None = "cancelled"
        try:
            try:
                result = await self._run(attempt)
                outcome = "tool_error" if result.is_error else "ok"
            except Refusal as refusal:
                outcome, result = refusal.outcome, ToolResult.saying(str(refusal), is_error=True)
            except RpcError as error:
                outcome = "server_error"
                result = self._error_result(attempt, error)
            if attempt.caller.takes_questions and result.asks:
                outcome = None  # the client's retry is the same call
                return result
            size = result.text_size
            if attempt.route is Route.SCRIPT:
                if self._masking and attempt.origin:
                    await asyncio.to_thread(self._results.observe, result, attempt.origin)
                return result
            if self._builtins.is_page(attempt.tool):
                shown = size
                return result
            presented = await self.present(result, attempt.origin, shorten=attempt.route is Route.CALL_TOOL)
            shown = size if presented is result else presented.text_size
            return presented
        finally:
            if outcome:
                server, name = (attempt.tool.server, attempt.tool.name) if attempt.tool else ("", "")
                figures = (time.time() - began, len(msgspec.json.encode(attempt.sent)), size, shown)
                attempt.visit.add(
                    Call(attempt.visit.id, began, "call", server, name, outcome, *figures, attempt.script)
                )

    async def present(self, result: ToolResult, server: str | None, *, shorten: bool) -> ToolResult:
        """The result as the model may see it: masked, then shortened."""
        shorten = shorten and self._scope.results.max_chars > 0

        def prepare() -> ToolResult:
            masked = self._results.mask(result, server)
            return self._results.shorten(masked) if shorten else masked

        heavy = (shorten or self._masking) and result.size > INLINE_BYTES
        return await asyncio.to_thread(prepare) if heavy else prepare()

    async def _run(self, attempt: Attempt) -> ToolResult:
        if builtin := self._builtins.named(attempt.name):
            if attempt.caller.retry:
                raise no_open_question()
            attempt.tool = builtin
            if self._scope.deny_builtin.matches(builtin.server, builtin.name):
                raise refusals.denied(attempt.name)
            arguments = self._checked(attempt, builtin)
            whole = attempt.route is Route.SCRIPT
            result, attempt.origin = await self._builtins.call(builtin, arguments, attempt.caller, whole=whole)
            return result
        upstream = await self._server_for(attempt.name)
        try:
            try:
                return await self._send(attempt, upstream)
            except NeverRan:
                return await self._send(attempt, upstream)
        except Broken as error:
            module = self._scope.modules[upstream.name]
            raise Refusal("server_error", f"Server {module} {error}") from error

    async def _send(self, attempt: Attempt, upstream: Upstream) -> ToolResult:
        link = await self._live(attempt, upstream)
        tool = attempt.tool = self._resolve(attempt.name, upstream)
        if tool.risk > attempt.ceiling:
            raise refusals.above_ceiling(tool, attempt.ceiling, listed=attempt.route is Route.LISTED)
        params = {"name": tool.name, "arguments": self._checked(attempt, tool)}
        attempt.origin = tool.server  # only now, since a refusal quotes the caller and not the server
        try:
            return ToolResult(await upstream.request(link, "tools/call", params, attempt.caller))
        except (NeverRan, NeedsUser):
            raise
        except Broken as error:
            warning = "The call may have run, and was not repeated."
            raise Broken(
                f"{error}\n{warning}" if "\n" in str(error) else f"{str(error).rstrip('.')}. {warning}"
            ) from error

    async def _server_for(self, name: str) -> Upstream:
        stock = self._stock
        if tool := stock.catalog.by_id.get(name):
            return stock.upstreams[tool.server]
        if not (upstream := stock.named_by(name)):  # a bare name is unique only among all the servers
            await stock.settle(SEARCH_WAIT_SECONDS)
        found = stock.catalog.resolve(name)
        if len(found) > 1:
            raise refusals.ambiguous(name, found)
        if found:
            return stock.upstreams[found[0].server]
        if upstream is None:
            raise refusals.no_such_tool(name, self._scope, stock)
        upstream.lists.fetch("tools")  # not every server announces a new tool
        return upstream

    async def _live(self, attempt: Attempt, upstream: Upstream) -> Link:
        try:
            return await upstream.ready(attempt.caller)
        except Broken:
            attempt.tool = next(iter(self._stock.catalog.resolve(attempt.name)), None)
            raise

    def _resolve(self, name: str, upstream: Upstream) -> Tool:
        found = self._stock.catalog.resolve(name)
        if len(found) > 1:
            raise refusals.ambiguous(name, found)
        if not found or found[0].server != upstream.name:
            raise refusals.no_such_tool(name, self._scope, self._stock)
        return found[0]

    def _checked(self, attempt: Attempt, tool: Tool) -> Json:
        try:
            arguments = checks.unwrap(attempt.sent, tool) if attempt.route is Route.CALL_TOOL else attempt.sent
        except TooltareError as error:
            raise refusals.wrong_arguments(tool, str(error)) from error
        if self._masking and not self._builtins.is_page(tool):
            try:
                arguments = self._results.restore(arguments, tool.server)
            except TooltareError as error:
                raise Refusal("refused", str(error)) from error
        if faults := checks.faults(tool, arguments):
            raise refusals.wrong_arguments(tool, "; ".join(map(checks.worded, faults)))
        return arguments

    def _error_result(self, attempt: Attempt, error: RpcError) -> ToolResult:
        """A server's error reply stays one where the client can act on it. Else the model gets it as text."""
        peer = attempt.caller.peer
        for_client = error.code == (eras.MISSING_CAPABILITY if peer.modern else eras.URL_ELICITATION_REQUIRED)
        if attempt.route is Route.LISTED or (attempt.route is Route.CALL_TOOL and (for_client or attempt.caller.retry)):
            raise masked_error(error, self._results) from error
        detail = "" if error.data is None else f"\n{msgspec.json.encode(error.data).decode()}"
        return ToolResult.saying(f"Error {error.code}: {error.message}{detail}", is_error=True)
