"""The only path to a tool: name, deny rules and lane, risk ceiling, arguments, the call itself, and the log.

Every decision is made on the list of the running server, never on a cached one.
"""

import asyncio
import enum
import time
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from tooltare.clients.registry import client_by_mcp_name
from tooltare.config.saved_scripts import SERVER as SAVED
from tooltare.errors import LoginRequiredError, NotSentError, RpcError, TooltareError, UpstreamError
from tooltare.gateway import arguments as checks
from tooltare.gateway.builtins import Builtins
from tooltare.gateway.learning import Learning
from tooltare.gateway.log import SessionLog
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.exchange import Caller, no_open_question
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.registry import SEARCH_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.results.results import Results
from tooltare.gateway.retrieval import Retrieval
from tooltare.gateway.scope import Scope
from tooltare.gateway.trial import TrialGuard
from tooltare.gateway.upstream.session import ServerSession
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.jsondata import JsonObject, as_object
from tooltare.store.calls import Call, Outcome
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import SEPARATORS
from tooltare.tools.signature import signature
from tooltare.tools.tool import Risk, Tool

MAX_QUOTED_CHARS = 200
# Above this, masking a result is done in a thread, so that other calls go on.
INLINE_BYTES = 20_000


class _RefusedError(Exception):
    """The gate stopped a call. The message tells the model the cause, and what to send instead."""

    def __init__(self, message: str, outcome: Outcome = "refused") -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome


class _UnknownNameError(_RefusedError):
    """No tool has the name, so the answer goes on with the tools that may have been meant."""


def _denied(name: str) -> _RefusedError:
    quoted = repr(name[:MAX_QUOTED_CHARS])
    return _RefusedError(f"{quoted} is denied by the user's config. Don't try another way to do it.")


def _no_such_tool(name: str, scope: Scope, registry: ToolRegistry) -> _RefusedError:
    quoted = repr(name[:MAX_QUOTED_CHARS])
    withheld = Catalog(tool for tools in registry.everything().values() for tool in tools).resolve(name)
    places = [(tool.server, tool.name, tool.id) for tool in withheld] + [
        (server, name.removeprefix(word + cut), None)
        for server, alias in scope.all_aliases.items()
        for word in (server, alias)
        for cut in SEPARATORS
        if server not in scope.server_aliases and name.startswith(word + cut)
    ]
    if any(scope.deny.matches(*place) for place in places):
        return _denied(name)
    if places:
        return _RefusedError(f"{quoted} is outside this lane, {scope.lane!r}. Only the user can change the lane.")
    absent = [f"{line}." for line in registry.missing()]
    saved = registry.saved.unavailable(name, registry.catalog)
    return _UnknownNameError(" ".join(filter(None, [f"No tool is named {quoted}.", saved, *absent])), "unknown_tool")


def _ambiguous(name: str, tools: Sequence[Tool]) -> _RefusedError:
    choices = ", ".join(tool.id for tool in tools[:20])
    return _RefusedError(f"Several tools are named {name!r}. Use one of: {choices}.", "unknown_tool")


def _above_ceiling(tool: Tool, ceiling: Risk, *, listed: bool) -> _RefusedError:
    if listed:
        return _RefusedError(f"{tool.id} was listed as {ceiling.label} and is now {tool.risk.label}. It was not run.")
    return _RefusedError(f"{tool.id} is a {tool.risk.label} tool. Send this through {tool.risk.call_tool}.")


def _needs_approval(tool: Tool) -> _RefusedError:
    """A client sees a tool's demand for a prompt only if that tool is in its list."""
    advice = "Ask the user to add it to `pin` in tooltare.toml, then call it as a tool of its own."
    return _RefusedError(f"{tool.id} needs the user's approval for each call. {advice}")


def _wrong_arguments(tool: Tool, fault: str, hints: Sequence[str] = ()) -> _RefusedError:
    cause = " ".join([f"Wrong arguments for {tool.id}: {fault.rstrip('.')}.", *hints])
    return _RefusedError(f"{cause}\n{signature(tool)}", "bad_arguments")


def masked_error(error: RpcError, results: Results) -> RpcError:
    return RpcError(error.code, results.mask_text(error.message), masked(error.data, results))


def masked[T](value: T, results: Results, server: str | None = None) -> T:
    """Any JSON value, with its private strings replaced."""
    if value is None:
        return value
    wrapped = results.mask(ToolResult.of({"content": [], "structuredContent": {"value": value}}), server)
    unwrapped: T = wrapped.to_dict()["structuredContent"]["value"]
    return unwrapped


class Route(enum.Enum):
    """How a call arrived, which decides what is done with its arguments and its result."""

    CALL_TOOL = enum.auto()  # the arguments are still wrapped, and a large result is shortened
    LISTED = enum.auto()  # the client checks the result against the tool's own schema
    SCRIPT = enum.auto()  # the result goes to code, not to the model


class CallContext(msgspec.Struct):
    """One call on its way through the gate."""

    name: str
    sent: JsonObject
    ceiling: Risk
    route: Route
    caller: Caller
    log: SessionLog
    script: str | None = None
    began: float = msgspec.field(default_factory=time.time)
    tool: Tool | None = None  # once the name is resolved
    arguments: JsonObject | None = None  # once they are checked and sent
    origin: str | None = None  # the server whose data the result is, and so where its secrets may go


class Gate:
    """Checks each call, sends it to its server, masks and shortens the result, and logs it."""

    # Set by `Scripts`, which itself needs the gate for a script's calls.
    run_saved: Callable[[Tool, JsonObject, CallContext], Awaitable[ToolResult]]

    def __init__(
        self,
        scope: Scope,
        registry: ToolRegistry,
        results: Results,
        builtins: Builtins,
        learning: Learning,
        retrieval: Retrieval,
        trial: TrialGuard | None,
    ) -> None:
        self._learning, self._retrieval, self._trial = learning, retrieval, trial
        self._scope, self._registry, self._results, self._builtins = scope, registry, results, builtins
        self._masking = bool(scope.settings.privacy.mask)

    async def call(self, context: CallContext) -> ToolResult:
        """A refusal or a server's failure is a result too. Only errors meant for the client itself are raised."""
        began, shown = context.began, 0
        result = None
        outcome: Outcome | None = "cancelled"
        try:
            try:
                result = await self._run(context)
                outcome = "tool_error" if result.is_error else "ok"
            except _RefusedError as refusal:
                advice = await self._guesses(context) if isinstance(refusal, _UnknownNameError) else ""
                outcome, result = refusal.outcome, ToolResult.saying(f"{refusal}{advice}", is_error=True)
            except RpcError as error:
                outcome = "server_error"
                result = self._error_result(context, error)
            if context.caller.takes_questions and result.asks:
                outcome = None  # the client's retry is the same call
                return result
            # `arguments` is set once a call has gone to a server or a saved script.
            tool, arguments = context.tool, context.arguments
            if tool and arguments is not None and outcome == "ok":
                self._learning.observe(tool, arguments, result, context.log)
            if context.route is Route.SCRIPT:
                if self._masking and context.origin:
                    await asyncio.to_thread(self._results.observe, result, context.origin)
                return result
            if self._builtins.is_page(context.tool):
                shown = result.text_size
                return result
            presented = await self.present(result, context.origin, shorten=context.route is Route.CALL_TOOL)
            if tool and arguments is not None and context.route is Route.CALL_TOOL:
                if outcome == "ok":
                    self._learning.shown(context.log).results[tool.id] = result if result.size <= INLINE_BYTES else None
                # A server may ignore an argument that it does not know, and so answer another question.
                presented = presented.with_note(" ".join(checks.misspellings(tool, arguments)))
            shown = presented.text_size
            return presented
        finally:
            if outcome:
                size = result.text_size if result else 0
                server, name = (context.tool.server, context.tool.name) if context.tool else ("", "")
                figures = (time.time() - began, len(msgspec.json.encode(context.sent)), size, shown)
                context.log.add(Call(context.log.id, began, "call", server, name, outcome, *figures, context.script))

    async def present(self, result: ToolResult, server: str | None, *, shorten: bool) -> ToolResult:
        """The result as the model may see it: masked, then shortened."""
        shorten = shorten and self._scope.results.max_chars > 0

        def prepare() -> ToolResult:
            masked = self._results.mask(result, server)
            return self._results.shorten(masked) if shorten else masked

        is_stored = shorten and result.size > self._scope.results.max_chars
        heavy = (is_stored and not self._results.is_quick(result)) or (self._masking and result.size > INLINE_BYTES)
        return await asyncio.to_thread(prepare) if heavy else prepare()

    async def _run(self, context: CallContext) -> ToolResult:
        if builtin := self._builtins.named(context.name):
            if context.caller.retry:
                raise no_open_question()
            context.tool = builtin
            if self._scope.deny_builtin.matches(builtin.server, builtin.name):
                raise _denied(context.name)
            arguments = self._checked(context, builtin)
            whole = context.route is Route.SCRIPT
            result, context.origin = await self._builtins.call(builtin, arguments, context.caller, whole=whole)
            return result
        if context.name.startswith(SAVED):
            await self._registry.await_servers_of(context.name)
        upstream = await self._server_for(context.name)
        if isinstance(upstream, Tool):
            return await self._call_saved(context, upstream)
        try:
            try:
                return await self._send(context, upstream)
            except NotSentError:
                pass
            except _RefusedError:  # the server may have changed without a word, or the user may have accepted a change
                if not await self._registry.relist([upstream], 0):
                    raise
            return await self._send(context, upstream)
        except UpstreamError as error:
            alias = self._scope.server_aliases[upstream.name]
            raise _RefusedError(f"Server {alias} {error}", "server_error") from error

    async def _call_saved(self, context: CallContext, tool: Tool) -> ToolResult:
        if context.caller.retry:
            raise no_open_question()
        context.tool = tool
        if tool.risk > context.ceiling:
            raise _above_ceiling(tool, context.ceiling, listed=context.route is Route.LISTED)
        context.arguments = self._checked(context, tool)
        return await self.run_saved(tool, context.arguments, context)

    async def _guesses(self, context: CallContext) -> str:
        names = [*as_object(context.sent.get("args")), *context.sent.keys() - {"name", "args"}]
        guesses = await self._retrieval.guesses(context.name, names) if self._scope.mode == "search" else ""
        return f" Nothing was run. The nearest:\n{guesses}" if guesses else " Find it with retrieve_tools."

    async def _send(self, context: CallContext, upstream: Upstream) -> ToolResult:
        session = await self._live(context, upstream)
        tool = context.tool = self._resolve(context.name, upstream)
        client = client_by_mcp_name(context.caller.peer.name)
        if context.route is not Route.LISTED and client and client.always_asks(tool.definition):
            raise _needs_approval(tool)
        if tool.risk > context.ceiling:
            raise _above_ceiling(tool, context.ceiling, listed=context.route is Route.LISTED)
        params: JsonObject = {"name": tool.name, "arguments": self._checked(context, tool)}
        context.origin = tool.server  # only now, since a refusal quotes the caller and not the server
        if self._trial and self._trial.holds(tool):
            return self._trial.hold(tool, params["arguments"])
        context.arguments = params["arguments"]
        if context.script and tool.risk > Risk.READ:
            log, names = context.log, (tool.server, tool.name)
            log.add(Call(log.id, context.began, "call", *names, "unfinished", 0, 0, 0, 0, context.script))
        try:
            result = ToolResult(await upstream.request(session, "tools/call", params, context.caller))
        except (NotSentError, LoginRequiredError):
            raise
        except UpstreamError as error:
            cause = f"{error}\n" if "\n" in str(error) else f"{str(error).rstrip('.')}. "
            raise UpstreamError(cause + "The call may have run, and was not repeated.") from error
        if self._trial:
            self._trial.log_result(tool.server, tool.name, params["arguments"], result)
        return result

    async def _server_for(self, name: str) -> Upstream | Tool:
        """The server that has the named tool, or the tool itself if it is a saved script."""
        registry = self._registry
        if tool := registry.catalog.by_id.get(name):
            return registry.upstreams.get(tool.server, tool)
        if not (upstream := registry.named_by(name)):  # a bare name is unique only among all the servers
            await registry.settle(SEARCH_WAIT_SECONDS)
        found = registry.catalog.resolve(name)
        if len(found) > 1:
            raise _ambiguous(name, found)
        if found:
            return registry.upstreams.get(found[0].server, found[0])
        if upstream is None:
            raise _no_such_tool(name, self._scope, registry)
        upstream.lists.fetch("tools")  # not every server announces a new tool
        return upstream

    async def _live(self, context: CallContext, upstream: Upstream) -> ServerSession:
        try:
            return await upstream.ready(context.caller)
        except UpstreamError:
            context.tool = next(iter(self._registry.catalog.resolve(context.name)), None)
            raise

    def _resolve(self, name: str, upstream: Upstream) -> Tool:
        found = self._registry.catalog.resolve(name)
        if len(found) > 1:
            raise _ambiguous(name, found)
        if not found or found[0].server != upstream.name:
            raise _no_such_tool(name, self._scope, self._registry)
        return found[0]

    def _checked(self, context: CallContext, tool: Tool) -> JsonObject:
        try:
            arguments = checks.unwrap(context.sent, tool) if context.route is Route.CALL_TOOL else context.sent
        except TooltareError as error:
            raise _wrong_arguments(tool, str(error)) from error
        if self._masking and not self._builtins.is_page(tool):
            try:
                arguments = self._results.restore(arguments, tool.server)
            except TooltareError as error:
                raise _RefusedError(str(error)) from error
        if faults := checks.faults(tool, arguments):
            raise _wrong_arguments(tool, "; ".join(map(checks.describe, faults)), checks.misspellings(tool, arguments))
        return arguments

    def _error_result(self, context: CallContext, error: RpcError) -> ToolResult:
        """A server's error reply stays one where the client can act on it. Else the model gets it as text."""
        peer = context.caller.peer
        for_client = error.code == (eras.MISSING_CAPABILITY if peer.modern else eras.URL_ELICITATION_REQUIRED)
        if context.route is Route.LISTED or (context.route is Route.CALL_TOOL and (for_client or context.caller.retry)):
            raise masked_error(error, self._results) from error
        detail = "" if error.data is None else f"\n{msgspec.json.encode(error.data).decode()}"
        return ToolResult.saying(f"Error {error.code}: {error.message}{detail}", is_error=True)
