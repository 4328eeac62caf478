"""A lane as the cuts that one client must make, from its own servers and tooltare's."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tomlkit
from msgspec.structs import replace

from tooltare.adopt.denies import union
from tooltare.adopt.gateway_entry import gateway_entry
from tooltare.adopt.install.plan import CUT_SHARE
from tooltare.adopt.launch.servers import Candidate, Placement, candidates, is_whole, place, wanted
from tooltare.adopt.load import load_settings
from tooltare.adopt.trust.approval import may_start
from tooltare.catalog.names import RESERVED_SERVER, identifier
from tooltare.catalog.rules import Rules
from tooltare.clients.documents import Table
from tooltare.clients.launch.known import ClientDraft
from tooltare.clients.launch.trim import Kept, ServerCuts, Trim
from tooltare.clients.setup.globs import matches
from tooltare.clients.setup.model import Entry
from tooltare.config.lanes import switched_off
from tooltare.config.settings import HttpSettings, Lane, Server, Settings
from tooltare.config.variables import referenced
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.text import did_you_mean
from tooltare.upstream.survey import Survey, survey

# The client is waiting. A server that takes longer than this to list its tools is left to the client.
LIST_SECONDS = 30
MAX_INSTRUCTION_BYTES = 2**20
# What the gateway needs of our environment, from a client that passes on only the variables that an entry names.
_NEEDED = ("TOOLTARE", "HF_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def apply_lane(draft: ClientDraft, name: str, config: Path | None) -> None:
    """Raises at any doubt, and the draft must then be thrown away."""
    settings = load_settings(config, folder=draft.folder())
    if switched_off(settings):
        raise TooltareError("tooltare is switched off.")
    if name not in settings.lanes:
        raise TooltareError(f"There is no lane {name!r}.{did_you_mean(name, settings.lanes)}")
    draft.check()
    lane = settings.lanes[name]
    instructions = read_text(Path(lane.instructions), MAX_INSTRUCTION_BYTES) if lane.instructions else None
    found = _skills(draft) if lane.skills is not None else []
    kept = [skill for skill in found if any(matches(pattern, skill) for pattern in lane.skills or ())]
    draft.variables["TOOLTARE_LANE"] = name
    draft.trim(
        Trim(
            servers=_server_cuts(draft, settings, name, keep_installed=config is None),
            builtins=lane.builtins,
            skills=lane.skills,
            other_skills=tuple(skill for skill in found if skill not in kept),
            bundled_skills=any(not any(matches(pattern, skill) for skill in kept) for pattern in lane.skills or ()),
            instructions=instructions,
        )
    )


def _skills(draft: ClientDraft) -> list[str]:
    module = draft.setup.client.aspect("context")
    listed = module.CONTEXT(draft.setup).listed() if module else ()
    return list(dict.fromkeys(item.name for item in listed if item.kind == "skill"))


def _server_cuts(draft: ClientDraft, settings: Settings, name: str, *, keep_installed: bool) -> ServerCuts:
    """A gateway that is installed already stays, and reads the lane's name from its environment.

    The servers that `install` left beside it were left for a reason, so they are narrowed where they are.
    """
    lane, entries = settings.lanes[name], draft.servers()
    installed = [entry for entry in entries if entry.is_gateway and entry.server and keep_installed]
    own = [entry for entry in entries if not entry.is_gateway]
    everything = candidates(draft.setup, own, settings.servers, may_start)
    draft.notes += _unmatched(lane, everything)
    found = [candidate for candidate in wanted(everything, settings, lane) if candidate.entry or not installed]
    searching = (lane.mode or settings.mode) == "search"
    move = searching and not installed
    unlisted = [c for c in found if move or c.entry is None or not is_whole(c, settings, lane)]
    placement = place(found, _surveys(unlisted), draft.setup, settings, lane=lane, move=move)
    draft.notes += placement.notes
    kept = (*map(Kept, installed), *placement.kept)
    if settings.privacy.mask and placement.kept:
        draft.notes.append("[privacy] masks only what passes the gateway, not the servers on their own entries.")
    if any(entry.server and "--lane" in entry.server.args for entry in installed):
        draft.notes.append("The installed gateway keeps the lane that it was installed with.")
    staying = [item.entry for item in kept]
    moved = [c for c in found if c.name in placement.served]
    gateway = (RESERVED_SERVER, _gateway(draft, settings, name, placement, moved)) if placement.served else None
    dropped = [e for e in entries if e not in staying and not (gateway and e.name == RESERVED_SERVER)]
    return ServerCuts(kept, tuple(dropped), gateway, lane.tools, defers=bool(kept) or not searching)


def _unmatched(lane: Lane, found: Sequence[Candidate]) -> list[str]:
    names = [candidate.name for candidate in found]
    return [
        f"The lane's {pattern!r} matches no server here.{did_you_mean(pattern.partition('.')[0], names)}"
        for pattern in lane.tools or ()
        if not pattern.startswith("!") and not any(Rules([pattern]).may_match(n, identifier(n)) for n in names)
    ]


def _surveys(found: Sequence[Candidate]) -> dict[str, Survey]:
    def hurried(server: Server) -> Server:
        return replace(server, start_timeout=min(server.start_timeout, LIST_SECONDS))

    servers = {candidate.name: hurried(candidate.server) for candidate in found if candidate.server}
    return {result.name: result for result in asyncio.run(survey(servers, cached=True))}


def _gateway(draft: ClientDraft, settings: Settings, name: str, placement: Placement, moved: list[Candidate]) -> Table:
    """The gateway reads a config of its own that has only the servers it may serve, so nothing can reach the others."""
    entries: list[Entry] = [candidate.entry for candidate in moved if candidate.entry]
    own = replace(
        settings,
        servers={name: replace(server, project=None) for name, server in placement.served.items()},
        deny=union(settings.deny, placement.deny),
        pin=union(settings.pin, (f"{c.name}.*" for c in moved if c.entry and c.entry.pinned)),
        lanes={name: settings.lanes[name]},
        http=HttpSettings(),
    )
    file = draft.write_text("gateway.toml", tomlkit.dumps(msgspec.to_builtins(own)))
    variables = {variable for server in placement.served.values() for variable in referenced(server)}
    variables |= {variable for variable in os.environ | draft.variables if variable.upper().startswith(_NEEDED)}
    arguments = ["--config", str(file), "--lane", name]
    if cut := draft.setup.dialect.output_cut:
        arguments += ["--max-chars", str(int(cut * CUT_SHARE))]
    searching = (settings.lanes[name].mode or settings.mode) == "search"
    asked_as = f"{draft.setup.dialect.prefix(RESERVED_SERVER)}*"
    draft.notes.append(f"Behind the gateway (to the client's rules, {asked_as}): {', '.join(placement.served)}.")
    return gateway_entry(draft.setup.client, arguments, variables, always_load=searching, replaces=entries)
