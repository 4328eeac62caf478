"""Where each server goes under a lane: dropped, narrowed on its own entry, or behind the gateway."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import blocking_gateway, protecting_rule
from tooltare.clients.launch.lane_filter import KeptServer
from tooltare.config.identity import same_server, same_target
from tooltare.config.trust import may_start
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.launch.eligibility import broken, protected, untrusted
from tooltare.settings import Lane, Server, Settings
from tooltare.tools.catalog import tools_of
from tooltare.tools.names import identifier
from tooltare.tools.rules import Rules


@dataclass(frozen=True)
class Candidate:
    """A server that the lane may want: one of the client's, or one that only `tooltare.toml` has."""

    name: str  # as lanes and `deny` know it
    server: Server | None  # None when we can't or may not start it
    entry: ServerEntry | None = None
    obstacle: str = ""  # why it can't move behind the gateway


@dataclass
class Sorting:
    kept: list[KeptServer] = field(default_factory=list)
    served: list[Candidate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def candidates(setup: ClientConfig, entries: Sequence[ServerEntry], servers: Mapping[str, Server]) -> list[Candidate]:
    """The client's `entries`, then those of tooltare's `servers` that the client has under no name, on or off."""
    taken = {entry.name for entry in setup.entries}
    found = []
    for entry in entries:
        # `import` may have renamed it.
        twins = [name for name, server in servers.items() if entry.server and same_server(server, entry.server)]
        name = entry.name if entry.name in twins else next((n for n in twins if n not in taken), entry.name)
        taken.add(name)
        if may_start(entry):
            found.append(Candidate(name, entry.server, entry, entry.obstacle))
        else:
            found.append(Candidate(name, None, entry, untrusted(entry)))
    return found + [Candidate(n, server) for n, server in servers.items() if n not in taken and not _has(setup, server)]


def _in_lane(lane: Lane) -> tuple[Rules, Rules]:
    """A tool that either matches is in it."""
    return Rules(("*",) if lane.tools is None else lane.tools), Rules(lane.pin)


def wanted(found: Sequence[Candidate], settings: Settings, lane: Lane) -> list[Candidate]:
    """Judged by name, so that no other server is started."""
    lists, deny = _in_lane(lane), Rules(settings.deny)
    names = ((candidate, (candidate.name, identifier(candidate.name))) for candidate in found)
    return [c for c, name in names if any(rules.may_match(*name) for rules in lists) and not deny.covers(*name)]


def is_whole(candidate: Candidate, settings: Settings, lane: Lane) -> bool:
    name = (candidate.name, identifier(candidate.name))
    return any(rules.covers(*name) for rules in _in_lane(lane)) and not Rules(settings.deny).may_match(*name)


def sort(
    found: Sequence[Candidate],
    surveys: Mapping[str, ProbeResult],
    setup: ClientConfig,
    settings: Settings,
    *,
    lane: Lane,
    move: bool,
) -> Sorting:
    """With `move`, the client's servers go behind the gateway unless something keeps them on their own entries."""
    sorting = Sorting()
    for candidate in found:
        entry, survey = candidate.entry, surveys.get(candidate.name)
        tools = _split(candidate, survey, settings, lane)
        if tools and tools[1] and not tools[0]:
            continue
        reason = _reason(candidate, survey, setup, tools and tools[0])
        if candidate.server and not reason and (move or entry is None):
            sorting.served.append(candidate)
        elif entry is None:
            sorting.notes.append(f"{candidate.name} is left out: {reason}.")
        elif tools is None and not is_whole(candidate, settings, lane):
            sorting.kept.append(KeptServer(entry))
            sorting.notes.append(f"{entry.name} keeps all its tools, since they can't be listed: {reason}.")
        else:
            sorting.kept.append(KeptServer(entry, *(tools or ())))
            sorting.notes += [f"{entry.name} stays on its own entry: {reason}."] if move else []
    return sorting


def _has(setup: ClientConfig, server: Server) -> bool:
    """Whether the client has this server, or guards one like it that the gateway would be a way round."""
    return any(
        same_server(server, entry.server) or (same_target(server, entry.server) and protecting_rule(setup, entry.name))
        for entry in setup.entries
        if entry.server
    )


def _split(
    candidate: Candidate, survey: ProbeResult | None, settings: Settings, lane: Lane
) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """Its tools inside the lane and outside it. One that the entry's own list leaves out is never inside."""
    if survey is None or survey.listing is None:
        return None
    lists, deny, only = _in_lane(lane), Rules(settings.deny), candidate.entry.only if candidate.entry else None
    inside: dict[str, bool] = {}
    for tool in tools_of(survey.listing, identifier(candidate.name)):
        names = (tool.server, tool.name, tool.id)
        barred = deny.matches(*names) or (only is not None and tool.name not in only)
        inside[tool.name] = not barred and any(rules.matches(*names) for rules in lists)
    return tuple(name for name in inside if inside[name]), tuple(name for name in inside if not inside[name])


def _reason(candidate: Candidate, survey: ProbeResult | None, setup: ClientConfig, tools: Sequence[str] | None) -> str:
    """Why it can't go behind the gateway, or nothing."""
    own, blocker = candidate.entry.name if candidate.entry else candidate.name, blocking_gateway(setup)
    shut_out = f"the gateway would be shut out by {blocker}" if blocker else ""
    return broken(survey) or candidate.obstacle or protected(setup, own, tools) or shut_out
