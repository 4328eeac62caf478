"""Listing the servers to examine, without waiting twice for one that hangs or blaming one for a busy start."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from time import monotonic, time

from msgspec.structs import replace

from tooltare import paths
from tooltare.config.settings import Server
from tooltare.errors import TooltareError
from tooltare.files import read_text, write_atomic
from tooltare.protocol.channel import Broken
from tooltare.text import plural
from tooltare.upstream.audience import Audience
from tooltare.upstream.card import Card, card_file
from tooltare.upstream.survey import Survey, survey
from tooltare.upstream.upstream import Upstream

# No client waits longer for a server unless it is told to.
START_SECONDS = 30
# Codex gives up on a server after 10 s, and an ordinary `npx` start takes 1 to 3.
SLOW_SECONDS = 5
HANG_KEPT_SECONDS = 3600


@dataclass(frozen=True)
class Start:
    survey: Survey
    resources: int | None  # how many it lists; None if it does not announce any


async def start_all(servers: Mapping[str, Server]) -> dict[str, Start]:
    surveys = await _surveys(servers)
    return {name: Start(surveys[name], _resources(_fresh_card(name, server))) for name, server in servers.items()}


def _resources(card: Card | None) -> int | None:
    return len(card.lists["resources"]) if card and "resources" in card.kinds else None


async def _surveys(servers: Mapping[str, Server]) -> dict[str, Survey]:
    found = {name: hang for name, server in servers.items() if (hang := _known_hang(name, server))}
    wanted = {
        name: replace(server, start_timeout=min(server.start_timeout, START_SECONDS))
        for name, server in servers.items()
        if name not in found
    }
    began, waited = monotonic(), dict[str, float]()
    for one in await survey(wanted, cached=True, on_done=lambda o: waited.update({o.name: monotonic() - began})):
        found[one.name] = one
        if one.error and waited[one.name] >= wanted[one.name].start_timeout:
            with suppress(OSError):
                write_atomic(_hang_file(one.name, servers[one.name]), one.error.encode(errors="replace"), durable=False)
    # Servers that start together slow one another down, so a slow one is timed again with a core to itself.
    started = [name for name in wanted if found[name].seconds <= waited[name]]  # the others came from the cache
    cores = os.cpu_count() or 1
    slow = [name for name in started if found[name].seconds >= SLOW_SECONDS and len(started) > cores]
    for names in batched(slow, cores):
        again = await survey({name: wanted[name] for name in names}, cached=False)
        found |= {one.name: one for one in again if not one.error}
    return found


def _fresh_card(name: str, server: Server) -> Card | None:
    with suppress(Broken):
        card = Upstream(name, server, Audience()).card
        return card if card and card.fresh else None
    return None


def _hang_file(name: str, server: Server) -> Path:
    return paths.cache_dir() / "hangs" / card_file(name, server, "").stem


def _known_hang(name: str, server: Server) -> Survey | None:
    """It is forgotten when the entry changes, or when any command has listed the server since."""
    with suppress(OSError, TooltareError):
        file = _hang_file(name, server)
        if 0 <= (age := time() - file.stat().st_mtime) < HANG_KEPT_SECONDS and not _fresh_card(name, server):
            when = f"That was {plural(int(age / 60) + 1, 'minute')} ago; `tooltare audit` tries it again"
            return Survey(name, None, f"{read_text(file).rstrip('.')}. {when}", 0)
    return None
