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
from tooltare.launch.gateway import brief_installed, temporary_gateway
from tooltare.launch.servers import Candidate, candidates, is_whole, sort, wanted
from tooltare.settings import Lane, Server, Settings
from tooltare.text import did_you_mean
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.rules import Rules

# The client is waiting. A server that takes longer than this to list its tools is left to the client.
LIST_SECONDS = 30
MAX_INSTRUCTION_BYTES = 2**20


def apply_lane(draft: ClientLaunchBuilder, name: str, config: Path | None) -> None:
    """Raises at any doubt, and the draft must then be thrown away."""
    settings = load_settings(config, folder=draft.folder())
    if switched_off(settings):
        raise TooltareError("tooltare is switched off.")
    if name not in settings.lanes:
        raise TooltareError(f"There is no lane {name!r}.{did_you_mean(name, settings.lanes)}")
    draft.check()
    lane = settings.lanes[name]
    instructions = read_text(Path(lane.instructions), MAX_INSTRUCTION_BYTES) if lane.instructions else None
    found = _skills(draft)
    kept = [skill for skill in found if lane.skills is None or any(matches(p, skill) for p in lane.skills)]
    draft.variables["TOOLTARE_LANE"] = name
    draft.apply_lane(
        LaneFilter(
            servers=_server_cuts(draft, settings, name, keep_installed=config is None),
            builtins=lane.builtins,
            skills=lane.skills,
            has_skills=bool(found),
            other_skills=tuple(skill for skill in found if skill not in kept),
            bundled_skills=any(p == "*" or not any(matches(p, skill) for skill in kept) for p in lane.skills or ()),
            instructions=instructions,
        )
    )


def _skills(draft: ClientLaunchBuilder) -> list[str]:
    listed = draft.client.prompt_sources(draft.config).listed()
    return list(dict.fromkeys(item.name for item in listed if item.kind == "skill"))


def _server_cuts(draft: ClientLaunchBuilder, settings: Settings, name: str, *, keep_installed: bool) -> ServerCuts:
    """A gateway that is installed stays. What `install` left beside it was left for a reason, so it doesn't move."""
    lane, entries = settings.lanes[name], draft.servers()
    installed = [e for e in entries if keep_installed and e.is_gateway and e.server and may_start(e)]
    called = [entry for entry in entries if not entry.is_gateway and called_by_hook(draft.config, entry.name)]
    everything = candidates(draft.config, [e for e in entries if not e.is_gateway], settings.servers)
    free = [c for c in everything if c.entry not in called and (c.entry or not installed)]
    found = wanted(free, settings, lane)
    searching = (lane.mode or settings.mode) == "search"
    move = searching and not installed
    unlisted = [c for c in found if move or c.entry is None or not is_whole(c, settings, lane)]
    sorting = sort(found, _surveys(unlisted), draft.config, settings, lane=lane, move=move)

    draft.notes += _unmatched(lane, everything) + sorting.notes
    draft.notes += [f"{entry.name} stays whole on its own entry: a hook calls it." for entry in called]
    if settings.privacy.mask and (sorting.kept or called):
        draft.notes.append("[privacy] masks only what passes the gateway, not the servers on their own entries.")
    if installed:
        brief_installed(draft, settings, installed)
    gateway = temporary_gateway(draft, settings, name, sorting.served, searching=searching) if sorting.served else None
    kept = (*map(KeptServer, (*installed, *called)), *sorting.kept)
    staying = [item.entry for item in kept]
    dropped = [e for e in entries if e not in staying and not (gateway and e.name == RESERVED_SERVER)]
    return ServerCuts(kept, tuple(dropped), gateway, lane.tools, defers=bool(kept) or not searching)


def _unmatched(lane: Lane, found: Sequence[Candidate]) -> list[str]:
    names = [candidate.name for candidate in found]
    return [
        f"The lane's {pattern!r} matches no server here.{did_you_mean(pattern.partition('.')[0], names)}"
        for pattern in lane.tools or ()
        if not pattern.startswith("!") and not any(Rules([pattern]).may_match(n, identifier(n)) for n in names)
    ]


def _surveys(found: Sequence[Candidate]) -> dict[str, ProbeResult]:
    def hurried(server: Server) -> Server:
        return replace(server, start_timeout=min(server.start_timeout, LIST_SECONDS))

    servers = {candidate.name: hurried(candidate.server) for candidate in found if candidate.server}
    return {result.name: result for result in asyncio.run(survey(servers, cached=True))}
