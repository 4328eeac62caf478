"""The only path to a tool: name, deny rules and lane, risk ceiling, arguments, the call itself, and the log.

Every decision is made on the list of the running server, never on a cached one.
"""

import asyncio
import enum
import time
from collections.abc import Sequence

import msgspec

from tooltare.errors import LoginRequiredError, NotSentError, RpcError, TooltareError, UpstreamError
from tooltare.gateway import arguments as checks
from tooltare.gateway.builtins import Builtins
from tooltare.gateway.log import SessionLog
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.caller import Caller, no_open_question
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.registry import SEARCH_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.results.results import Results
from tooltare.gateway.scope import Scope
from tooltare.gateway.upstream.session import ServerSession
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.jsondata import JsonObject
from tooltare.store.calls import Call, Outcome
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import SEPARATORS
from tooltare.tools.tool import Risk, Tool

# MERGED: What the model is told when the gate stops a call: the cause, and what to send instead.

MAX_QUOTED_CHARS = 200


class _RefusedError(Exception):
    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome


def denied(name: str) -> _RefusedError:
    quoted = repr(name[:MAX_QUOTED_CHARS])
    return _RefusedError("refused", f"{quoted} is denied by the user's config. Don't try another way to do it.")


def no_such_tool(name: str, scope: Scope, stock: ToolRegistry) -> _RefusedError:
    quoted = repr(name[:MAX_QUOTED_CHARS])
    withheld = Catalog(tool for tools in stock.everything().values() for tool in tools).resolve(name)
    places = [(tool.server, tool.name, tool.id) for tool in withheld] + [
        (server, name.removeprefix(word + cut), None)
        for server, module in scope.configured.items()
        for word in (server, module)
        for cut in SEPARATORS
        if server not in scope.modules and name.startswith(word + cut)
    ]
    if any(scope.deny.matches(*place) for place in places):
        return denied(name)
    if places:
        return _RefusedError(
            "refused", f"{quoted} is outside this lane, {scope.lane!r}. Only the user can change the lane."
        )
    nearest = ", ".join(tool.id for tool in stock.catalog.nearest(name))
    hint = f"Nearest: {nearest}." if nearest else "Find it with retrieve_tools."
    return _RefusedError(
        "unknown_tool", " ".join([f"No tool is named {quoted}.", hint, *(f"{s}." for s in stock.missing())])
    )


def ambiguous(name: str, tools: Sequence[Tool]) -> _RefusedError:
    choices = ", ".join(tool.id for tool in tools[:20])
    return _RefusedError("unknown_tool", f"Several tools are named {name!r}. Use one of: {choices}.")


def above_ceiling(tool: Tool, ceiling: Risk, *, listed: bool) -> _RefusedError:
    if listed:
        return _RefusedError(
            "refused", f"{tool.id} was listed as {ceiling.label} and is now {tool.risk.label}. It was not run."
        )
    return _RefusedError("refused", f"{tool.id} is a {tool.risk.label} tool. Send this through {tool.risk.call_tool}.")


def wrong_arguments(tool: Tool, fault: str) -> _RefusedError:
    from tooltare.tools.signature import signature

    return _RefusedError("bad_arguments", f"Wrong arguments for {tool.id}: {fault.rstrip('.')}.\n{signature(tool)}")


# MERGED: Masking for what is no tool result: errors, resources, prompts, and what a server asks the client's model.


def masked_error(error: RpcError, results: Results) -> RpcError:
    return RpcError(error.code, results.mask_text(error.message), masked(error.data, results))


def masked[T](value: T, results: Results, server: str | None = None) -> T:
    """Any JSON value, with its private strings replaced."""
    if value is None:
        return value
    wrapped = results.mask(ToolResult.of({"content": [], "structuredContent": {"value": value}}), server)
    unwrapped: T = wrapped.to_dict()["structuredContent"]["value"]
    return unwrapped


# Above this, masking and storing a result are done in a thread, so that other calls go on.
INLINE_BYTES = 20_000


class Route(enum.Enum):
    CALL_TOOL = enum.auto()  # the arguments are still wrapped, and a large result is shortened
    LISTED = enum.auto()  # the client checks the result against the tool's own schema
    SCRIPT = enum.auto()  # the result goes to code, not to the model


class CallContext(msgspec.Struct):
    """One call on its way through."""

    name: str
    sent: JsonObject
    ceiling: Risk
    route: Route
    caller: Caller
    visit: SessionLog
    script: str | None = None
    tool: Tool | None = None  # once the name is resolved
    origin: str | None = None  # the server whose data the result is, and so where its secrets may go


class Gate:
    def __init__(self, scope: Scope, stock: ToolRegistry, results: Results, builtins: Builtins) -> None:
        self._scope, self._stock, self._results, self._builtins = scope, stock, results, builtins
        self._masking = bool(scope.settings.privacy.mask)

    async def call(self, attempt: CallContext) -> ToolResult:
        """A refusal or a server's failure is a result too. Only errors meant for the client itself are raised."""
        began, size, shown = time.time(), 0, 0
        outcome: Outcome | None = "cancelled"
        try:
            try:
                result = await self._run(attempt)
                outcome = "tool_error" if result.is_error else "ok"
            except _RefusedError as refusal:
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

    async def _run(self, attempt: CallContext) -> ToolResult:
        if builtin := self._builtins.named(attempt.name):
            if attempt.caller.retry:
                raise no_open_question()
            attempt.tool = builtin
            if self._scope.deny_builtin.matches(builtin.server, builtin.name):
                raise denied(attempt.name)
            arguments = self._checked(attempt, builtin)
            whole = attempt.route is Route.SCRIPT
            result, attempt.origin = await self._builtins.call(builtin, arguments, attempt.caller, whole=whole)
            return result
        upstream = await self._server_for(attempt.name)
        try:
            try:
                return await self._send(attempt, upstream)
            except NotSentError:
                return await self._send(attempt, upstream)
        except UpstreamError as error:
            module = self._scope.modules[upstream.name]
            raise _RefusedError("server_error", f"Server {module} {error}") from error

    async def _send(self, attempt: CallContext, upstream: Upstream) -> ToolResult:
        link = await self._live(attempt, upstream)
        tool = attempt.tool = self._resolve(attempt.name, upstream)
        if tool.risk > attempt.ceiling:
            raise above_ceiling(tool, attempt.ceiling, listed=attempt.route is Route.LISTED)
        params = {"name": tool.name, "arguments": self._checked(attempt, tool)}
        attempt.origin = tool.server  # only now, since a refusal quotes the caller and not the server
        try:
            return ToolResult(await upstream.request(link, "tools/call", params, attempt.caller))
        except (NotSentError, LoginRequiredError):
            raise
        except UpstreamError as error:
            warning = "The call may have run, and was not repeated."
            raise UpstreamError(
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
            raise ambiguous(name, found)
        if found:
            return stock.upstreams[found[0].server]
        if upstream is None:
            raise no_such_tool(name, self._scope, stock)
        upstream.lists.fetch("tools")  # not every server announces a new tool
        return upstream

    async def _live(self, attempt: CallContext, upstream: Upstream) -> ServerSession:
        try:
            return await upstream.ready(attempt.caller)
        except UpstreamError:
            attempt.tool = next(iter(self._stock.catalog.resolve(attempt.name)), None)
            raise

    def _resolve(self, name: str, upstream: Upstream) -> Tool:
        found = self._stock.catalog.resolve(name)
        if len(found) > 1:
            raise ambiguous(name, found)
        if not found or found[0].server != upstream.name:
            raise no_such_tool(name, self._scope, self._stock)
        return found[0]

    def _checked(self, attempt: CallContext, tool: Tool) -> JsonObject:
        try:
            arguments = checks.unwrap(attempt.sent, tool) if attempt.route is Route.CALL_TOOL else attempt.sent
        except TooltareError as error:
            raise wrong_arguments(tool, str(error)) from error
        if self._masking and not self._builtins.is_page(tool):
            try:
                arguments = self._results.restore(arguments, tool.server)
            except TooltareError as error:
                raise _RefusedError("refused", str(error)) from error
        if faults := checks.faults(tool, arguments):
            raise wrong_arguments(tool, "; ".join(map(checks.worded, faults)))
        return arguments

    def _error_result(self, attempt: CallContext, error: RpcError) -> ToolResult:
        """A server's error reply stays one where the client can act on it. Else the model gets it as text."""
        peer = attempt.caller.peer
        for_client = error.code == (eras.MISSING_CAPABILITY if peer.modern else eras.URL_ELICITATION_REQUIRED)
        if attempt.route is Route.LISTED or (attempt.route is Route.CALL_TOOL and (for_client or attempt.caller.retry)):
            raise masked_error(error, self._results) from error
        detail = "" if error.data is None else f"\n{msgspec.json.encode(error.data).decode()}"
        return ToolResult.saying(f"Error {error.code}: {error.message}{detail}", is_error=True)
