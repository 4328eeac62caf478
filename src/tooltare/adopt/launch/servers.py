"""Where each server goes under a lane: dropped, narrowed on its own entry, or behind the gateway. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tooltare.adopt.denies import union
from tooltare.adopt.install.staying import failure
from tooltare.adopt.likeness import akin, stands_for
from tooltare.catalog.catalog import tools_of
from tooltare.catalog.names import identifier
from tooltare.catalog.rules import Rules
from tooltare.clients.launch.trim import Kept
from tooltare.clients.setup.model import Entry, Setup
from tooltare.clients.setup.protection import blocking_gateway, denied, patterns, protecting, silenced_by_gateway
from tooltare.config.settings import Lane, Server, Settings
from tooltare.upstream.survey import Survey


@dataclass(frozen=True)
class Candidate:
    """A server that the lane may want: one of the client's, or one that only `tooltare.toml` has."""

    name: str  # as lanes and `deny` know it
    server: Server | None  # None when we can't or may not start it
    entry: Entry | None = None
    obstacle: str = ""  # why it can't move behind the gateway


@dataclass
class Placement:
    kept: list[Kept] = field(default_factory=list)
    served: dict[str, Server] = field(default_factory=dict)
    deny: tuple[str, ...] = ()  # the client's own denies on what is served
    notes: list[str] = field(default_factory=list)


def candidates(
    setup: Setup, entries: Sequence[Entry], servers: Mapping[str, Server], may_start: Callable[[Entry], bool]
) -> list[Candidate]:
    """The client's `entries`, then those of tooltare's `servers` that the client has under no name, on or off."""
    taken = {entry.name for entry in setup.entries}
    found = []
    for entry in entries:
        # `import` may have renamed it.
        twins = [name for name, server in servers.items() if entry.server and stands_for(server, entry.server)]
        name = entry.name if entry.name in twins else next((n for n in twins if n not in taken), entry.name)
        taken.add(name)
        if may_start(entry):
            found.append(Candidate(name, entry.server, entry, entry.obstacle))
        else:
            found.append(Candidate(name, None, entry, f"{entry.file} is not trusted"))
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


def place(
    found: Sequence[Candidate],
    surveys: Mapping[str, Survey],
    setup: Setup,
    settings: Settings,
    *,
    lane: Lane,
    move: bool,
) -> Placement:
    """With `move`, the client's servers go behind the gateway unless something keeps them on their own entries."""
    placement = Placement()
    for candidate in found:
        entry, survey = candidate.entry, surveys.get(candidate.name)
        tools = _split(candidate, survey, settings, lane)
        if tools and tools[1] and not tools[0]:
            continue
        reason = _reason(candidate, survey, setup, tools and tools[0])
        if candidate.server and not reason and (move or entry is None):
            placement.served[candidate.name] = candidate.server
            placement.deny = union(placement.deny, *_denies(candidate, setup))
        elif entry is None:
            placement.notes.append(f"{candidate.name} is left out: {reason}.")
        elif tools is None and not is_whole(candidate, settings, lane):
            placement.kept.append(Kept(entry))
            placement.notes.append(f"{entry.name} keeps all its tools, since they can't be listed: {reason}.")
        else:
            placement.kept.append(Kept(entry, *(tools or ())))
            placement.notes += [f"{entry.name} stays on its own entry: {reason}."] if move else []
    return placement


def _has(setup: Setup, server: Server) -> bool:
    """Whether the client has this server, or guards one like it that the gateway would be a way round."""
    return any(
        stands_for(server, entry.server) or (akin(server, entry.server) and protecting(setup, entry.name))
        for entry in setup.entries
        if entry.server
    )


def _split(
    candidate: Candidate, survey: Survey | None, settings: Settings, lane: Lane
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


def _reason(candidate: Candidate, survey: Survey | None, setup: Setup, tools: Sequence[str] | None) -> str:
    """Why it can't go behind the gateway, or nothing."""
    if survey and survey.error:
        return f"through tooltare it {failure(survey)}"
    if candidate.obstacle:
        return candidate.obstacle
    if rule := protecting(setup, candidate.entry.name if candidate.entry else candidate.name, tools):
        return f"{rule} would go silent behind a gateway"
    rule = blocking_gateway(setup)
    return f"{rule} would hide the gateway" if rule else ""


def _denies(candidate: Candidate, setup: Setup) -> list[list[str]]:
    """The client's denies, and any tool that the server adds later and that an ask rule or a hook would match."""
    entry, name = candidate.entry, candidate.name
    rules = [*(rule for rule in setup.rules if rule.effect == "deny" and not entry), *silenced_by_gateway(setup)]
    lists = [patterns(rule, entry.name if entry else name, name, setup.dialect) for rule in rules]
    return lists + (denied(setup, entry, name) if entry else [])
