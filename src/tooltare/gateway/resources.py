"""The servers' resources and prompts, as one collection.

A URI is never rewritten, since tool results quote them. A prompt is named `server__prompt`, like a listed tool.
"""

import asyncio

from tooltare.errors import INTERNAL_ERROR, RpcError, UpstreamError
from tooltare.gateway.compat import well_typed
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.exchange import Caller
from tooltare.gateway.protocol.messages import INVALID_PARAMS
from tooltare.gateway.protocol.result import Fields, raw
from tooltare.gateway.registry import ToolRegistry
from tooltare.gateway.scope import Scope
from tooltare.gateway.upstream.manifest import LISTS
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.jsondata import JsonObject, as_object

# Some clients hold back their first request until they have these lists too. A late list is announced.
WAIT_SECONDS = 2
RESOURCE_KINDS = ("resources", "resourceTemplates")
# The field without which an entry can't be used.
_KEYS = {"prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}


class ResourcesAndPrompts:
    """Lists all servers' resources and prompts, and sends each request for one to the server that has it."""

    def __init__(self, scope: Scope, registry: ToolRegistry) -> None:
        self._aliases, self._prefix, self._registry = scope.server_aliases, scope.prefix, registry
        self._followed: dict[str, list[Upstream]] = {}  # the server behind each subscription to a URI

    def known(self, kind: str) -> list[JsonObject]:
        """One of the lists, from what the servers last said."""
        return [entry for _, entry, _ in self._entries(kind)]

    async def refresh(self, kind: str) -> None:
        """Wait briefly for first lists, and ask again of running servers that don't announce changes."""
        await self._registry.settle(WAIT_SECONDS)
        capability = LISTS[kind][1]
        offering = self._offering(capability)
        for upstream in offering:
            if upstream.manifest and not as_object(upstream.manifest.capabilities[capability]).get("listChanged"):
                upstream.lists.fetch(kind)
        await asyncio.gather(*(upstream.lists.fetched(kind, seconds=WAIT_SECONDS) for upstream in offering))

    async def directory(self, server: str | None) -> list[JsonObject]:
        """Resources and templates for the model, each with its server."""
        await asyncio.gather(*map(self.refresh, RESOURCE_KINDS))
        return [
            {"server": self._aliases[upstream.name]} | entry
            for kind in RESOURCE_KINDS
            for upstream, entry, _ in self._entries(kind)
            if server is None or self._is_named(upstream, server)
        ]

    async def read(self, params: JsonObject, caller: Caller, server: str | None = None) -> tuple[Upstream, Fields]:
        uri = params.get("uri")
        if not isinstance(uri, str):
            raise RpcError(INVALID_PARAMS, "`uri` must be a string.")
        error = _not_found(uri)
        for upstream in await self._holders(uri, server):
            try:
                return upstream, await _ask(upstream, "resources/read", {"uri": uri}, caller)
            except RpcError as refusal:
                if refusal.code not in (eras.RESOURCE_NOT_FOUND, INVALID_PARAMS):
                    raise
                error = RpcError(eras.RESOURCE_NOT_FOUND, refusal.message, refusal.data)
        raise error

    async def get_prompt(self, params: JsonObject, caller: Caller) -> tuple[Upstream, Fields]:
        upstream, name = await self._prompt(params.get("name"))
        request = {"name": name} | {key: params[key] for key in params.keys() & {"arguments"}}
        return upstream, await _ask(upstream, "prompts/get", request, caller)

    async def complete(self, params: JsonObject, caller: Caller) -> tuple[Upstream, Fields]:
        reference = as_object(params.get("ref"))
        if reference.get("type") == "ref/prompt":
            upstream, name = await self._prompt(reference.get("name"))
            reference = reference | {"name": name}
        else:
            upstream = await self._holder(str(reference.get("uri")))
        if upstream not in self._offering("completions"):
            return upstream, {"completion": raw({"values": []})}
        request = {key: params[key] for key in params.keys() & {"argument", "context"}}
        return upstream, await _ask(upstream, "completion/complete", request | {"ref": reference}, caller)

    async def subscribe(self, uri: str) -> None:
        upstream = await self._holder(uri)
        try:
            await upstream.subscribe(uri)
        except UpstreamError as error:
            raise _failed(upstream, error) from error
        self._followed.setdefault(uri, []).append(upstream)

    def unsubscribe(self, uri: str) -> None:
        self._followed[uri].pop().unsubscribe(uri)
        if not self._followed[uri]:
            del self._followed[uri]

    def _entries(self, kind: str) -> list[tuple[Upstream, JsonObject, object]]:
        """Each entry with its server and its own name there."""
        found = []
        for upstream in self._registry.upstreams.values():
            prefix = f"{self._aliases[upstream.name]}__" if kind == "prompts" and self._prefix else ""
            for entry in upstream.manifest.lists.get(kind, ()) if upstream.manifest else ():
                if isinstance(key := entry.get(_KEYS[kind]), str):
                    name = entry["name"] if isinstance(entry.get("name"), str) else key
                    found.append((upstream, well_typed(entry) | {"name": prefix + name}, name))
        return found

    def _offering(self, capability: str) -> list[Upstream]:
        return [u for u in self._registry.upstreams.values() if u.manifest and capability in u.manifest.capabilities]

    def _is_named(self, upstream: Upstream, server: str) -> bool:
        return server in (upstream.name, self._aliases[upstream.name])

    async def _prompt(self, name: object) -> tuple[Upstream, object]:
        for again in (False, True):
            if again:
                await self.refresh("prompts")
            for upstream, entry, own_name in self._entries("prompts"):
                if entry.get("name") == name:
                    return upstream, own_name
        raise RpcError(INVALID_PARAMS, f"Unknown prompt: {str(name)[:200]}")

    async def _holder(self, uri: str) -> Upstream:
        if not (holders := await self._holders(uri, None)):
            raise _not_found(uri)
        return holders[0]

    async def _holders(self, uri: str, server: str | None) -> list[Upstream]:
        """The servers that best fit a URI: those that list it, else have a template for it, else share its scheme."""
        if not any(entry.get("uri") == uri for entry in self.known("resources")):
            await self._registry.settle(WAIT_SECONDS)
            waits = (u.lists.fetched(*RESOURCE_KINDS, seconds=WAIT_SECONDS) for u in self._offering("resources"))
            await asyncio.gather(*waits)
        offering = self._offering("resources")
        if server is not None:
            return [upstream for upstream in offering if self._is_named(upstream, server)]
        fits = {upstream: _fit(uri, upstream) for upstream in offering}
        best = max(fits.values(), default=0)
        return [upstream for upstream, fit in fits.items() if fit == best]


def _fit(uri: str, upstream: Upstream) -> float:
    lists = upstream.manifest.lists if upstream.manifest else {}
    listed = [str(entry.get("uri")) for entry in lists.get("resources", ())]
    templates = [str(entry.get("uriTemplate")) for entry in lists.get("resourceTemplates", ())]
    if uri in listed or uri in templates:
        return float("inf")
    stems = [template.partition("{")[0] for template in templates]
    scheme = uri.partition(":")[0] + ":"
    shared = any(other.startswith(scheme) for other in listed + templates)
    return max((len(stem) for stem in stems if uri.startswith(stem)), default=0) + shared


async def _ask(upstream: Upstream, method: str, params: JsonObject, caller: Caller) -> Fields:
    try:
        return await upstream.ask(method, params, caller)
    except UpstreamError as error:
        raise _failed(upstream, error) from error


def _failed(upstream: Upstream, error: UpstreamError) -> RpcError:
    return RpcError(INTERNAL_ERROR, f"Server {upstream.name} {error}")


def _not_found(uri: str) -> RpcError:
    return RpcError(eras.RESOURCE_NOT_FOUND, "Resource not found", {"uri": uri})
