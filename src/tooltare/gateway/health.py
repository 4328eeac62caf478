"""Whether each server really starts, and what search is running on."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tooltare.errors import UpstreamError
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.protocol.connection import NOBODY
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.text import plural
from tooltare.tools.tool import Risk

# Long enough for any server that is already installed.
CHECK_SECONDS = 10


@dataclass(frozen=True)
class ServerHealth:
    name: str
    state: Literal["ok", "starting", "failed"]
    tools: int
    risks: dict[str, int]
    seconds: float | None
    error: str | None


@dataclass(frozen=True)
class SearchHealth:
    mode: str
    reason: str
    failed: bool  # hybrid search is on and was waited for, in vain


@dataclass(frozen=True)
class Health:
    mode: str
    lane: str | None
    servers: list[ServerHealth]
    search: SearchHealth
    warnings: list[str]


async def check_health(gateway: Gateway, *, wait: bool, say: Callable[[str], None]) -> Health:
    """Start every server, for `tooltare status`. With `wait`, also wait for slow servers and for the search index."""
    upstreams, finder = list(gateway.registry.upstreams.values()), gateway.runtime.finder
    say(f"Starting {plural(len(upstreams), 'server')}...")
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*map(_start, upstreams)), None if wait else CHECK_SECONDS)
    catalog = gateway.registry.catalog
    state = await asyncio.to_thread(finder.wait, catalog, say) if wait else finder.state(catalog)
    servers = [_health_of(upstream, gateway) for upstream in upstreams]
    failed = wait and gateway.scope.settings.search.semantic and state.mode != "hybrid"
    search = SearchHealth(state.mode, state.reason, failed)
    return Health(gateway.scope.mode, gateway.scope.lane, servers, search, gateway.unmatched())


async def _start(upstream: Upstream) -> None:
    with suppress(UpstreamError):
        await upstream.ready(NOBODY)
        await upstream.lists.fetched("prompts", "resources", "resourceTemplates", seconds=1)


def _health_of(upstream: Upstream, gateway: Gateway) -> ServerHealth:
    tools = gateway.registry.catalog.servers.get(gateway.scope.server_aliases[upstream.name], ())
    risks = {risk.label: sum(tool.risk == risk for tool in tools) for risk in Risk}
    if upstream.running and upstream.manifest:
        return ServerHealth(upstream.name, "ok", len(tools), risks, round(upstream.manifest.seconds, 3), None)
    error = upstream.error
    return ServerHealth(upstream.name, "failed" if error else "starting", len(tools), risks, None, error)
