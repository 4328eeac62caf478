"""A lane as the cuts that one client must make.

Each server is dropped, narrowed on its own entry, or moved behind the gateway.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from tooltare.clients.config.globs import matches
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import called_by_hook, protecting_rule
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.clients.launch.lane_filter import KeptServer, LaneFilter, ServerCuts
from tooltare.config.identity import same_server, same_target
from tooltare.config.trust import may_start
from tooltare.files import read_text
from tooltare.gateway.upstream.probe import ProbeResult, probe
from tooltare.launch.eligibility import session_obstacle
from tooltare.launch.gateway import inform_installed_gateway, temporary_gateway, unattended_advice
from tooltare.launch.launcher import model_in
from tooltare.measure.advisor import small_model_advice
from tooltare.settings import Lane, Server, Settings
from tooltare.text import did_you_mean
from tooltare.tools.catalog import tools_of
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.rules import Rules

# The client is waiting. A server that takes longer than this to list its tools is left to the client.
LIST_SECONDS = 30
MAX_INSTRUCTION_BYTES = 2**20


@dataclass(frozen=True)
class _LaneServer:
    """A server that the lane may want: one of the client's, or one that only `tooltare.toml` has."""

    name: str  # as lanes and `deny` know it
    server: Server | None  # None when we can't or may not start it
    entry: ServerEntry | None = None


@dataclass
class _Placement:
    """The servers that keep their own entries, those that the gateway serves, and what to tell the user."""

    kept: list[KeptServer] = field(default_factory=list)
    served: list[_LaneServer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def apply_lane(builder: ClientLaunchBuilder, name: str, settings: Settings, *, keep_installed: bool) -> None:
    """Raises if the lane can't be applied safely. The builder must then be thrown away."""
    builder.check()
    lane = settings.lanes[name]
    instructions = read_text(Path(lane.instructions), MAX_INSTRUCTION_BYTES) if lane.instructions else None
    found = _skills(builder)
    kept = [skill for skill in found if lane.skills is None or any(matches(p, skill) for p in lane.skills)]
    builder.apply_lane(
        LaneFilter(
            servers=_server_cuts(builder, settings, name, keep_installed=keep_installed),
            builtins=lane.builtins,
            skills=lane.skills,
            has_skills=bool(found),
            other_skills=tuple(skill for skill in found if skill not in kept),
            bundled_skills=any(p == "*" or not any(matches(p, skill) for skill in kept) for p in lane.skills or ()),
            instructions=instructions,
        )
    )


def _skills(builder: ClientLaunchBuilder) -> list[str]:
    listed = builder.client.prompt_sources(builder.config).listed()
    return list(dict.fromkeys(item.name for item in listed if item.kind == "skill"))


def _server_cuts(builder: ClientLaunchBuilder, settings: Settings, name: str, *, keep_installed: bool) -> ServerCuts:
    """An installed gateway stays. The servers that `install` left beside it had reasons to stay, so none moves."""
    lane, entries = settings.lanes[name], builder.servers()
    installed = [e for e in entries if keep_installed and e.is_gateway and e.server and may_start(e)]
    called = [entry for entry in entries if not entry.is_gateway and called_by_hook(builder.config, entry.name)]
    everything = _lane_servers(builder.config, [e for e in entries if not e.is_gateway], settings.servers)
    free = [c for c in everything if c.entry not in called and (c.entry or not installed)]
    found = _wanted(free, settings, lane)
    searching = (lane.mode or settings.mode) == "search"
    move = searching and not installed
    unlisted = [c for c in found if move or c.entry is None or not _is_whole(c, settings, lane)]
    placement = _place(found, _probe(unlisted), builder.config, settings, lane=lane, move=move)

    builder.notes += _unmatched(lane, everything) + placement.notes
    builder.notes += [f"{entry.name} stays whole on its own entry: a hook calls it." for entry in called]
    if settings.privacy.mask and (placement.kept or called):
        builder.notes.append("[privacy] masks only what passes the gateway, not the servers on their own entries.")
    if installed:
        inform_installed_gateway(builder, settings, installed)
    servers = {item.name: item.server for item in placement.served if item.server}
    moved = {item.name: item.entry for item in placement.served if item.entry}
    gateway = temporary_gateway(builder, settings, name, servers, moved, searching=searching) if servers else None
    builder.notes += _gateway_notes(builder, lane, bool(installed or gateway), placement, searching=searching)
    kept = (*map(KeptServer, (*installed, *called)), *placement.kept)
    staying = [item.entry for item in kept]
    dropped = [e for e in entries if e not in staying and not (gateway and e.name == RESERVED_SERVER)]
    return ServerCuts(kept, tuple(dropped), gateway, lane.tools, defers=bool(kept) or not searching)


def _gateway_notes(
    builder: ClientLaunchBuilder, lane: Lane, has_gateway: bool, placement: _Placement, *, searching: bool
) -> Iterator[str]:
    """What would otherwise go wrong in silence, above all when nobody is watching."""
    if lane.results and not has_gateway:
        yield "The lane's [results] has no effect: only the gateway shortens results, and no server is behind it."
    elif lane.results and placement.kept:
        names = ", ".join(kept.entry.name for kept in placement.kept)
        yield f"The lane's [results] has no effect on the servers that keep their own entries: {names}."
    if has_gateway and searching:
        if evidence := model_in(builder).small_or_local:
            yield small_model_advice(evidence, builder.client)
        if advice := unattended_advice(builder.config, builder.flags.words):
            yield advice


def _unmatched(lane: Lane, found: Sequence[_LaneServer]) -> list[str]:
    names = [item.name for item in found]
    return [
        f"The lane's {pattern!r} matches no server here.{did_you_mean(pattern.partition('.')[0], names)}"
        for pattern in lane.tools or ()
        if not pattern.startswith("!") and not any(Rules([pattern]).may_match(n, identifier(n)) for n in names)
    ]


def _probe(found: Sequence[_LaneServer]) -> dict[str, ProbeResult]:
    def hurried(server: Server) -> Server:
        return replace(server, start_timeout=min(server.start_timeout, LIST_SECONDS))

    servers = {item.name: hurried(item.server) for item in found if item.server}
    return {result.name: result for result in asyncio.run(probe(servers, cached=True))}


def _lane_servers(
    config: ClientConfig, entries: Sequence[ServerEntry], servers: Mapping[str, Server]
) -> list[_LaneServer]:
    """The client's `entries`, then those of tooltare's `servers` that the client has under no name, on or off."""
    taken = {entry.name for entry in config.entries}
    found = []
    for entry in entries:
        # `import` may have renamed it.
        copies = [name for name, server in servers.items() if entry.server and same_server(server, entry.server)]
        name = entry.name if entry.name in copies else next((n for n in copies if n not in taken), entry.name)
        taken.add(name)
        found.append(_LaneServer(name, entry.server if may_start(entry) else None, entry))
    return found + [
        _LaneServer(n, server) for n, server in servers.items() if n not in taken and not _has(config, server)
    ]


def _in_lane(lane: Lane) -> tuple[Rules, Rules]:
    """The lane's `tools` and its `pin`. A tool that matches either is in the lane."""
    return Rules(("*",) if lane.tools is None else lane.tools), Rules(lane.pin)


def _wanted(found: Sequence[_LaneServer], settings: Settings, lane: Lane) -> list[_LaneServer]:
    """The servers that may have a tool in the lane. Names alone decide, so that no other server is started."""
    lists, deny = _in_lane(lane), Rules(settings.deny)
    names = ((item, (item.name, identifier(item.name))) for item in found)
    return [c for c, name in names if any(rules.may_match(*name) for rules in lists) and not deny.covers(*name)]


def _is_whole(item: _LaneServer, settings: Settings, lane: Lane) -> bool:
    """Whether the lane keeps every tool that a server could have."""
    name = (item.name, identifier(item.name))
    return any(rules.covers(*name) for rules in _in_lane(lane)) and not Rules(settings.deny).may_match(*name)


def _place(
    found: Sequence[_LaneServer],
    probes: Mapping[str, ProbeResult],
    config: ClientConfig,
    settings: Settings,
    *,
    lane: Lane,
    move: bool,
) -> _Placement:
    """With `move`, the client's servers go behind the gateway unless something keeps them on their own entries."""
    placement = _Placement()
    for item in found:
        entry, probe = item.entry, probes.get(item.name)
        tools = _split(item, probe, settings, lane)
        if tools and tools[1] and not tools[0]:
            continue
        reason = session_obstacle(config, entry or item.name, probe, tools and tools[0])
        if item.server and not reason and (move or entry is None):
            placement.served.append(item)
        elif entry is None:
            placement.notes.append(f"{item.name} is left out: {reason}.")
        elif tools is None and not _is_whole(item, settings, lane):
            placement.kept.append(KeptServer(entry))
            placement.notes.append(f"{entry.name} keeps all its tools, since they can't be listed: {reason}.")
        else:
            placement.kept.append(KeptServer(entry, *(tools or ())))
            placement.notes += [f"{entry.name} stays on its own entry: {reason}."] if move else []
    return placement


def _has(config: ClientConfig, server: Server) -> bool:
    """Whether the client has this server, or guards one like it that the gateway would be a way round."""
    return any(
        same_server(server, entry.server) or (same_target(server, entry.server) and protecting_rule(config, entry.name))
        for entry in config.entries
        if entry.server
    )


def _split(
    item: _LaneServer, probe: ProbeResult | None, settings: Settings, lane: Lane
) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """A server's tools inside the lane and outside it. Those that its entry filters out are outside."""
    if probe is None or probe.listing is None:
        return None
    lists, deny, only = _in_lane(lane), Rules(settings.deny), item.entry.only if item.entry else None
    inside: dict[str, bool] = {}
    for tool in tools_of(probe.listing, identifier(item.name)):
        names = (tool.server, tool.name, tool.id)
        barred = deny.matches(*names) or (only is not None and tool.name not in only)
        inside[tool.name] = not barred and any(rules.matches(*names) for rules in lists)
    return tuple(name for name in inside if inside[name]), tuple(name for name in inside if not inside[name])
