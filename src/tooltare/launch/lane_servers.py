"""Where each server goes under a lane: dropped, narrowed on its own entry, or behind the gateway."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import protecting_rule
from tooltare.clients.launch.lane_filter import KeptServer
from tooltare.config.identity import same_server, same_target
from tooltare.config.trust import may_start
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.launch.eligibility import session_obstacle
from tooltare.settings import Lane, Server, Settings
from tooltare.tools.catalog import tools_of
from tooltare.tools.names import identifier
from tooltare.tools.rules import Rules


@dataclass(frozen=True)
class LaneServer:
    """A server that the lane may want: one of the client's, or one that only `tooltare.toml` has."""

    name: str  # as lanes and `deny` know it
    server: Server | None  # None when we can't or may not start it
    entry: ServerEntry | None = None


@dataclass
class Placement:
    """The servers that keep their own entries, those that the gateway serves, and what to tell the user."""

    kept: list[KeptServer] = field(default_factory=list)
    served: list[LaneServer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def lane_servers(
    config: ClientConfig, entries: Sequence[ServerEntry], servers: Mapping[str, Server]
) -> list[LaneServer]:
    """The client's `entries`, then those of tooltare's `servers` that the client has under no name, on or off."""
    taken = {entry.name for entry in config.entries}
    found = []
    for entry in entries:
        # `import` may have renamed it.
        copies = [name for name, server in servers.items() if entry.server and same_server(server, entry.server)]
        name = entry.name if entry.name in copies else next((n for n in copies if n not in taken), entry.name)
        taken.add(name)
        found.append(LaneServer(name, entry.server if may_start(entry) else None, entry))
    return found + [
        LaneServer(n, server) for n, server in servers.items() if n not in taken and not _has(config, server)
    ]


def _in_lane(lane: Lane) -> tuple[Rules, Rules]:
    """The lane's `tools` and its `pin`. A tool that matches either is in the lane."""
    return Rules(("*",) if lane.tools is None else lane.tools), Rules(lane.pin)


def wanted(found: Sequence[LaneServer], settings: Settings, lane: Lane) -> list[LaneServer]:
    """The servers that may have a tool in the lane. Names alone decide, so that no other server is started."""
    lists, deny = _in_lane(lane), Rules(settings.deny)
    names = ((item, (item.name, identifier(item.name))) for item in found)
    return [c for c, name in names if any(rules.may_match(*name) for rules in lists) and not deny.covers(*name)]


def is_whole(item: LaneServer, settings: Settings, lane: Lane) -> bool:
    """Whether the lane keeps every tool that a server could have."""
    name = (item.name, identifier(item.name))
    return any(rules.covers(*name) for rules in _in_lane(lane)) and not Rules(settings.deny).may_match(*name)


def place(
    found: Sequence[LaneServer],
    probes: Mapping[str, ProbeResult],
    config: ClientConfig,
    settings: Settings,
    *,
    lane: Lane,
    move: bool,
) -> Placement:
    """With `move`, the client's servers go behind the gateway unless something keeps them on their own entries."""
    placement = Placement()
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
        elif tools is None and not is_whole(item, settings, lane):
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
    item: LaneServer, probe: ProbeResult | None, settings: Settings, lane: Lane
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
