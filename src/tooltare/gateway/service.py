"""A gateway as an MCP server, for one client."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from tooltare.catalog.tool import Json
from tooltare.errors import TooltareError
from tooltare.gateway import fitting
from tooltare.gateway.gate import masked, masked_error
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.stock import LIST_WAIT_SECONDS
from tooltare.protocol.caller import Caller
from tooltare.protocol.messages import INTERNAL_ERROR, INVALID_PARAMS, RpcError, parsed
from tooltare.protocol.result import INPUT_REQUIRED
from tooltare.protocol.session import method_not_found
from tooltare.upstream.card import LISTS
from tooltare.version import VERSION

logger = logging.getLogger(__name__)

_KINDS = {method: kind for kind, (method, _) in LISTS.items()}
_RELAYED: dict[str, Json] = {
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True, "listChanged": True},
    "completions": {},
    "logging": {},
}


class GatewayService:
    """`sole` says that this is the gateway's only client, whom servers may then ask for roots."""

    def __init__(self, gateway: Gateway, *, sole: bool) -> None:
        self._gateway, self._sole = gateway, sole
        self.info: Json = {"name": "tooltare", "version": VERSION}
        self.listeners = gateway.changes.listeners
        self.subscribe, self.unsubscribe = gateway.library.subscribe, gateway.library.unsubscribe
        self._masking = bool(gateway.scope.settings.privacy.mask)
        self._visit = gateway.visit("")
        self._client = ""

    def meet(self, client: Caller) -> None:
        if client.peer.name != self._client:
            self._client, self._visit = client.peer.name, self._gateway.visit(client.peer.name)
        if self._sole:
            self._gateway.pool.audience.client = client
        self._gateway.warm()

    async def describe(self) -> Json:
        """What some server has, or may turn out to have. Clients add tools of their own for what is advertised."""
        stock = self._gateway.stock
        await stock.settle(LIST_WAIT_SECONDS, stock.listed_servers)
        cards = [upstream.card for upstream in stock.upstreams.values()]
        offered = {key: value for key, value in _RELAYED.items() if any(not c or key in c.capabilities for c in cards)}
        description: Json = {"capabilities": {"tools": {"listChanged": True}} | offered}
        told = {u.name: u.card.instructions for u in stock.listed_servers if u.card and u.card.instructions}
        if len(stock.upstreams) > 1:
            told = {name: f"## {name}\n{text}" for name, text in told.items()}
        return description | ({"instructions": "\n\n".join(told.values())} if told else {})

    async def handle(self, method: str, params: Json, caller: Caller) -> Mapping[str, Any]:
        if self._masking:
            caller.before_sampling = lambda question: masked(question, self._gateway.results)
        try:
            if method == "tools/call":
                name, arguments = params.get("name"), params.get("arguments") or {}
                if not isinstance(name, str) or not isinstance(arguments, dict):
                    raise RpcError(INVALID_PARAMS, "A call needs `name`, a string, and takes `arguments`, an object.")
                return fitting.result(await self._gateway.call_tool(name, arguments, self._visit, caller), caller.peer)
            if method in _KINDS:
                return await self._list(_KINDS[method], params, caller)
            return await self._relay(method, params, caller)
        except TooltareError as error:
            logger.error("%s", error)
            raise RpcError(INTERNAL_ERROR, str(error)) from error

    async def input_schema(self, name: str) -> Json | None:
        stock = self._gateway.stock
        if name not in stock.direct:
            await stock.settle(LIST_WAIT_SECONDS, stock.listed_servers)
        return stock.direct[name].input_schema if name in stock.direct else None

    def roots_changed(self) -> None:
        if self._sole:
            for upstream in self._gateway.stock.upstreams.values():
                upstream.roots_changed()

    async def _list(self, kind: str, params: Json, caller: Caller) -> Json:
        gateway = self._gateway
        if params.get("cursor"):
            raise RpcError(INVALID_PARAMS, "Invalid cursor: every list comes whole, in one page.")
        if kind == "tools":
            tools = await gateway.list_tools()
            gateway.log_list(tools, self._visit)
            return {kind: fitting.tools(tools, caller.peer)}
        with gateway.changes.listing():
            await gateway.library.refresh(kind)
            entries = gateway.changes.give(kind)
        return {kind: masked(entries, gateway.results) if self._masking else entries}

    async def _relay(self, method: str, params: Json, caller: Caller) -> Mapping[str, Any]:
        library, results = self._gateway.library, self._gateway.results
        try:
            if method == "completion/complete":
                return await library.complete(params, caller)
            if method == "resources/read":
                upstream, result = await library.read(params, caller)
            elif method == "prompts/get":
                upstream, result = await library.get_prompt(params, caller)
            else:
                raise method_not_found(method)
        except RpcError as error:
            raise masked_error(error, results) from error
        if self._masking and result.get("resultType") != INPUT_REQUIRED:
            return await asyncio.to_thread(masked, parsed(result), results, upstream.name)
        return result
