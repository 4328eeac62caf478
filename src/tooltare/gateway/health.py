"""Whether each server really starts, how its tools have changed, and what search is running on."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tooltare.errors import TooltareError, UpstreamError
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.protocol.connection import NOBODY
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.text import plural
from tooltare.tools.rules import Rules
from tooltare.tools.tool import Risk, Tool

# Long enough for any server that is already installed.
CHECK_SECONDS = 10


@dataclass(frozen=True)
class ChangedTool:
    """A tool whose definition has changed since it was first seen, or last accepted."""

    name: str  # `server.tool`
    was: str  # its class then
    now: str  # the class that the server claims now
    held: bool  # whether the gateway keeps it at `was`


@dataclass(frozen=True)
class ServerHealth:
    name: str
    state: Literal["ok", "starting", "failed"]
    tools: int
    risks: dict[str, int]
    seconds: float | None
    error: str | None
    changes: tuple[ChangedTool, ...] = ()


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


async def accept_changes(gateway: Gateway, patterns: Sequence[str]) -> list[ChangedTool]:
    """Accept the changes to the tools that `patterns` match, as their servers list them now, and return those."""
    rules, aliases, accepted = Rules(patterns), gateway.scope.server_aliases, list[ChangedTool]()
    upstreams = [one for name, one in gateway.registry.upstreams.items() if rules.may_match(name, aliases[name])]
    if not upstreams:
        raise TooltareError(f"No server matches {' '.join(patterns)!r}. `tooltare status` shows their names.")
    await asyncio.gather(*map(_start, upstreams))
    if failed := next((upstream for upstream in upstreams if not upstream.running), None):
        raise TooltareError(f"Nothing was accepted: {failed.name} {failed.error}.")
    await asyncio.to_thread(gateway.runtime.state.check)
    for upstream in upstreams:
        tools = [t for t in gateway.registry.everything()[upstream.name] if rules.matches(t.server, t.name, t.id)]
        changes = _changes(upstream, tools)
        await upstream.lists.accept({tool.name for tool in tools if any(tool.id == one.name for one in changes)})
        accepted += changes
    return accepted


def _changes(upstream: Upstream, tools: Sequence[Tool]) -> tuple[ChangedTool, ...]:
    changes = {change.tool: change for change in upstream.manifest.changes} if upstream.manifest else {}
    changed = ((tool, changes[tool.name]) for tool in tools if tool.name in changes)
    return tuple(ChangedTool(tool.id, c.was.label, c.now.label, c.is_held(tool.risk)) for tool, c in changed)


async def _start(upstream: Upstream) -> None:
    with suppress(UpstreamError):
        await upstream.ready(NOBODY)
        await upstream.lists.fetched("prompts", "resources", "resourceTemplates", seconds=1)


def _health_of(upstream: Upstream, gateway: Gateway) -> ServerHealth:
    tools = gateway.registry.catalog.servers.get(gateway.scope.server_aliases[upstream.name], ())
    risks = {risk.label: sum(tool.risk == risk for tool in tools) for risk in Risk}
    if upstream.running and upstream.manifest:
        seconds = round(upstream.manifest.seconds, 3)
        return ServerHealth(upstream.name, "ok", len(tools), risks, seconds, None, _changes(upstream, tools))
    error = upstream.error
    return ServerHealth(upstream.name, "failed" if error else "starting", len(tools), risks, None, error)
