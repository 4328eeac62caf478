"""A lane as the cuts that one client must make, from its own servers and tooltare's."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tooltare.clients.config.globs import matches
from tooltare.clients.config.protection import called_by_hook
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.clients.launch.lane_filter import KeptServer, LaneFilter, ServerCuts
from tooltare.config.load import load_settings, switched_off
from tooltare.config.trust import may_start
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.gateway.upstream.probe import ProbeResult, survey
from tooltare.launch.gateway import inform_installed_gateway, temporary_gateway
from tooltare.launch.lane_servers import LaneServer, is_whole, lane_servers, place, wanted
from tooltare.settings import Lane, Server, Settings
from tooltare.text import did_you_mean
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.rules import Rules

# The client is waiting. A server that takes longer than this to list its tools is left to the client.
LIST_SECONDS = 30
MAX_INSTRUCTION_BYTES = 2**20


def apply_lane(builder: ClientLaunchBuilder, name: str, config: Path | None) -> None:
    """Raises if the lane can't be applied safely. The builder must then be thrown away."""
    settings = load_settings(config, folder=builder.folder())
    if switched_off(settings):
        raise TooltareError("tooltare is switched off.")
    if name not in settings.lanes:
        raise TooltareError(f"There is no lane {name!r}.{did_you_mean(name, settings.lanes)}")
    builder.check()
    lane = settings.lanes[name]
    instructions = read_text(Path(lane.instructions), MAX_INSTRUCTION_BYTES) if lane.instructions else None
    found = _skills(builder)
    kept = [skill for skill in found if lane.skills is None or any(matches(p, skill) for p in lane.skills)]
    builder.variables["TOOLTARE_LANE"] = name
    builder.apply_lane(
        LaneFilter(
            servers=_server_cuts(builder, settings, name, keep_installed=config is None),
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
    everything = lane_servers(builder.config, [e for e in entries if not e.is_gateway], settings.servers)
    free = [c for c in everything if c.entry not in called and (c.entry or not installed)]
    found = wanted(free, settings, lane)
    searching = (lane.mode or settings.mode) == "search"
    move = searching and not installed
    unlisted = [c for c in found if move or c.entry is None or not is_whole(c, settings, lane)]
    placement = place(found, _probe(unlisted), builder.config, settings, lane=lane, move=move)

    builder.notes += _unmatched(lane, everything) + placement.notes
    builder.notes += [f"{entry.name} stays whole on its own entry: a hook calls it." for entry in called]
    if settings.privacy.mask and (placement.kept or called):
        builder.notes.append("[privacy] masks only what passes the gateway, not the servers on their own entries.")
    if installed:
        inform_installed_gateway(builder, settings, installed)
    gateway = (
        temporary_gateway(builder, settings, name, placement.served, searching=searching) if placement.served else None
    )
    kept = (*map(KeptServer, (*installed, *called)), *placement.kept)
    staying = [item.entry for item in kept]
    dropped = [e for e in entries if e not in staying and not (gateway and e.name == RESERVED_SERVER)]
    return ServerCuts(kept, tuple(dropped), gateway, lane.tools, defers=bool(kept) or not searching)


def _unmatched(lane: Lane, found: Sequence[LaneServer]) -> list[str]:
    names = [item.name for item in found]
    return [
        f"The lane's {pattern!r} matches no server here.{did_you_mean(pattern.partition('.')[0], names)}"
        for pattern in lane.tools or ()
        if not pattern.startswith("!") and not any(Rules([pattern]).may_match(n, identifier(n)) for n in names)
    ]


def _probe(found: Sequence[LaneServer]) -> dict[str, ProbeResult]:
    def hurried(server: Server) -> Server:
        return replace(server, start_timeout=min(server.start_timeout, LIST_SECONDS))

    servers = {item.name: hurried(item.server) for item in found if item.server}
    return {result.name: result for result in asyncio.run(survey(servers, cached=True))}
