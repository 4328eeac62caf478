"""A gateway as an MCP server, for one client."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from tooltare.errors import INTERNAL_ERROR, RpcError, TooltareError
from tooltare.gateway import compat
from tooltare.gateway.gate import masked, masked_error
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.listing import CALL_TOOLS, RETRIEVE
from tooltare.gateway.own_process import on_stop_signal
from tooltare.gateway.protocol.exchange import Caller, SuspendedExchanges
from tooltare.gateway.protocol.messages import INVALID_PARAMS, parsed
from tooltare.gateway.protocol.result import Fields
from tooltare.gateway.protocol.session import ClientSession, method_not_found
from tooltare.gateway.protocol.stdio import Stdio
from tooltare.gateway.registry import LIST_WAIT_SECONDS
from tooltare.gateway.resources import ResourcesAndPrompts
from tooltare.gateway.results.shared_vault import SharedVault
from tooltare.gateway.upstream.manifest import LISTS
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.jsondata import JsonObject
from tooltare.tools.names import RESERVED_SERVER
from tooltare.version import VERSION

logger = logging.getLogger(__name__)


_OWN_TOOLS = (RETRIEVE, *CALL_TOOLS)
_KINDS = {method: kind for kind, (method, _) in LISTS.items()}
_RELAYS: dict[str, Callable[[ResourcesAndPrompts, JsonObject, Caller], Awaitable[tuple[Upstream, Fields]]]] = {
    "resources/read": ResourcesAndPrompts.read,
    "prompts/get": ResourcesAndPrompts.get_prompt,
    "completion/complete": ResourcesAndPrompts.complete,
}
_CAPABILITIES: dict[str, JsonObject] = {
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True, "listChanged": True},
    "completions": {},
    "logging": {},
}
# After stdin closes, what is in flight may still be answered. Clients send SIGTERM after about as long.
DRAIN_SECONDS = 2


class GatewayService:
    """Answers one client's MCP requests from a gateway.

    `only_client` says that the gateway has no other client, so servers may ask this one for its roots.
    """

    def __init__(self, gateway: Gateway, *, only_client: bool) -> None:
        self._gateway, self._only_client = gateway, only_client
        self.info: JsonObject = {"name": "tooltare", "version": VERSION}
        self.listeners = gateway.changes.listeners
        self.subscribe, self.unsubscribe = gateway.resources.subscribe, gateway.resources.unsubscribe
        self._masking = bool(gateway.scope.settings.privacy.mask)
        self._log = gateway.session_log("")
        self._client = ""

    def on_connect(self, client: Caller) -> None:
        if client.peer.name != self._client:
            self._client, self._log = client.peer.name, self._gateway.session_log(client.peer.name)
        if self._only_client:
            self._gateway.pool.context.client = client
        self._gateway.warm()

    async def describe(self) -> JsonObject:
        """Advertise only what some server has, or may turn out to have: clients add tools for each capability."""
        registry = self._gateway.registry
        await registry.settle(LIST_WAIT_SECONDS, registry.listed_servers)
        manifests = [upstream.manifest for upstream in registry.upstreams.values()]
        offered = {k: how for k, how in _CAPABILITIES.items() if any(not m or k in m.capabilities for m in manifests)}
        description: JsonObject = {"capabilities": {"tools": {"listChanged": True}} | offered}
        told = {u.name: text for u in registry.listed_servers if u.manifest and (text := u.manifest.instructions)}
        if len(registry.upstreams) > 1:
            told = {name: f"## {name}\n{text}" for name, text in told.items()}
        return description | ({"instructions": "\n\n".join(told.values())} if told else {})

    async def handle(self, method: str, params: JsonObject, caller: Caller) -> Mapping[str, Any]:
        vault, tracer = self._gateway.shared_vault, self._gateway.runtime.tracer
        work = self._handle_shared(vault, method, params, caller) if vault else self._handle(method, params, caller)
        if tracer is None or method not in ("tools/call", *_KINDS, *_RELAYS):
            return await work
        name = str(params.get("name"))
        is_known = method == "tools/call" and (name in _OWN_TOOLS or await self.input_schema(name) is not None)
        return await tracer.serve(method, name if is_known else "", caller, work)

    async def _handle_shared(
        self, vault: SharedVault, method: str, params: JsonObject, caller: Caller
    ) -> Mapping[str, Any]:
        """The request may hold another replica's placeholders, and the next one may take ours to another replica."""
        await asyncio.to_thread(vault.load, params)
        try:
            result = await self._handle(method, params, caller)
        except RpcError as error:
            await asyncio.to_thread(vault.publish, error.reply(None))
            raise
        await asyncio.to_thread(vault.publish, result)
        return result

    async def _handle(self, method: str, params: JsonObject, caller: Caller) -> Mapping[str, Any]:
        if self._masking:
            caller.takes_questions = False  # a question that passed straight through would not be masked
            caller.before_sampling = lambda question: masked(question, self._gateway.results)
        try:
            if method == "tools/call":
                name, arguments = params.get("name"), params.get("arguments") or {}
                if not isinstance(name, str) or not isinstance(arguments, dict):
                    raise RpcError(INVALID_PARAMS, "A call needs `name`, a string, and takes `arguments`, an object.")
                return compat.result(await self._gateway.call_tool(name, arguments, self._log, caller), caller.peer)
            if method in _KINDS:
                return await self._list(_KINDS[method], params, caller)
            return await self._relay(method, params, caller)
        except TooltareError as error:
            logger.error("%s", error)
            raise RpcError(INTERNAL_ERROR, str(error)) from error

    async def input_schema(self, name: str) -> JsonObject | None:
        with suppress(TooltareError):  # the call itself reports it
            if name not in _OWN_TOOLS and (tool := await self._gateway.registry.listed(name)):
                return tool.input_schema
        return None

    def roots_changed(self) -> None:
        if self._only_client:
            for upstream in self._gateway.registry.upstreams.values():
                upstream.roots_changed()

    async def _list(self, kind: str, params: JsonObject, caller: Caller) -> JsonObject:
        gateway = self._gateway
        if params.get("cursor"):
            raise RpcError(INVALID_PARAMS, "Invalid cursor: every list comes whole, in one page.")
        if kind == "tools":
            tools = await gateway.list_tools()
            gateway.log_list(tools, self._log)
            return {kind: compat.tools(tools, caller.peer)}
        with gateway.changes.listing():
            await gateway.resources.refresh(kind)
            entries = gateway.changes.give(kind)
        return {kind: masked(entries, gateway.results) if self._masking else entries}

    async def _relay(self, method: str, params: JsonObject, caller: Caller) -> Mapping[str, Any]:
        resources, results = self._gateway.resources, self._gateway.results
        if method not in _RELAYS:
            raise method_not_found(method)
        params = results.restore(params, RESERVED_SERVER)  # a listed URI may hold a placeholder
        try:
            upstream, result = await _RELAYS[method](resources, params, caller)
        except RpcError as error:
            raise masked_error(error, results) from error
        return await asyncio.to_thread(masked, parsed(result), results, upstream.name) if self._masking else result


async def serve_stdio(gateway: Gateway) -> None:
    """Serve the one client that started this process, until it leaves."""
    stdio, suspended, stopped = Stdio(), SuspendedExchanges(), asyncio.Event()
    session = ClientSession(GatewayService(gateway, only_client=True), stdio.send, suspended)

    async def until_the_client_leaves() -> None:
        await stdio.ended.wait()
        await session.drain(DRAIN_SECONDS)
        stopped.set()

    async with gateway:
        on_stop_signal(stopped.set)
        await stdio.open(session.receive)
        leaving = asyncio.create_task(until_the_client_leaves())
        await stopped.wait()
        leaving.cancel()
        stdio.stop_reading()
        session.close()
        suspended.clear()
        await asyncio.sleep(0)  # cancelled calls tell their servers, and reach the log
    await stdio.close()
