"""A client's MCP servers with their tools, and tooltare's own config seen as one more client."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from time import monotonic, time

from msgspec.structs import replace

from tooltare import paths
from tooltare.clients.context import PromptSources, SettingEdit
from tooltare.clients.registry import Client
from tooltare.clients.setup.model import ClientConfig, ConfigFormat, ServerEntry
from tooltare.config.load import user_settings
from tooltare.errors import TooltareError, UpstreamError
from tooltare.files import read_text, write_atomic
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.manifest import ServerManifest, card_file
from tooltare.gateway.upstream.probe import ProbeResult, survey
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.models.model import DEFAULT_MODEL
from tooltare.settings import Server, Settings
from tooltare.text import plural
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER, identifier
from tooltare.tools.rules import Rules
from tooltare.tools.tool import Listing, Tool

# MERGED: Listing the servers to examine, without waiting twice for one that hangs or blaming one for a busy start.

# No client waits longer for a server unless it is told to.
START_SECONDS = 30
# Codex gives up on a server after 10 s, and an ordinary `npx` start takes 1 to 3.
SLOW_SECONDS = 5
HANG_KEPT_SECONDS = 3600


@dataclass(frozen=True)
class Start:
    survey: ProbeResult
    resources: int | None  # how many it lists; None if it does not announce any


async def start_all(servers: Mapping[str, Server]) -> dict[str, Start]:
    surveys = await _surveys(servers)
    return {name: Start(surveys[name], _resources(_fresh_card(name, server))) for name, server in servers.items()}


def _resources(card: ServerManifest | None) -> int | None:
    return len(card.lists["resources"]) if card and "resources" in card.kinds else None


async def _surveys(servers: Mapping[str, Server]) -> dict[str, ProbeResult]:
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


def _fresh_card(name: str, server: Server) -> ServerManifest | None:
    with suppress(UpstreamError):
        card = Upstream(name, server, ClientContext()).card
        return card if card and card.fresh else None
    return None


def _hang_file(name: str, server: Server) -> Path:
    return paths.cache_dir() / "hangs" / card_file(name, server, "").stem


def _known_hang(name: str, server: Server) -> ProbeResult | None:
    """It is forgotten when the entry changes, or when any command has listed the server since."""
    with suppress(OSError, TooltareError):
        file = _hang_file(name, server)
        if 0 <= (age := time() - file.stat().st_mtime) < HANG_KEPT_SECONDS and not _fresh_card(name, server):
            when = f"That was {plural(int(age / 60) + 1, 'minute')} ago; `tooltare audit` tries it again"
            return ProbeResult(name, None, f"{read_text(file).rstrip('.')}. {when}", 0)
    return None


GATEWAY = Client(RESERVED_SERVER, "the gateway", "")


@dataclass(frozen=True)
class Served:
    entry: ServerEntry
    tools: tuple[Tool, ...]  # those that no rule or filter removes
    pinned: frozenset[str]  # the names of those that are loaded even where the others are deferred
    instructions: str
    error: str | None
    seconds: float
    resources: int | None

    @property
    def name(self) -> str:
        return self.entry.name


def identity(server: Server) -> object:
    """Equal for two entries that reach the same server in the same way."""
    return server.command, server.args, server.env, server.url, server.headers


def served(setup: ClientConfig, settings: Settings, starts: Mapping[str, Start]) -> Iterator[Served]:
    """`settings` holds the client's denies and pins. A server that was not started is left out."""
    denied, pins = Rules(settings.deny), Rules(settings.pin)
    for entry in setup.active:
        if (start := starts.get(entry.name)) and not denied.covers(entry.name, identifier(entry.name)):
            survey = start.survey
            listing = survey.listing or Listing(entry.name, ())
            every = Catalog.of([Listing(entry.name, listing.tools)], settings).tools
            tools = tuple(tool for tool in every if not denied.matches(tool.server, tool.name, tool.id))
            pinned = frozenset(t.name for t in tools if pins.matches(t.server, t.name, t.id) or _always_loaded(t))
            yield Served(entry, tools, pinned, listing.instructions, survey.error, survey.seconds, start.resources)


def gateway_setup(settings: Settings, config: Path | None) -> ClientConfig:
    file = config or paths.config_file()
    own = user_settings().servers if settings.servers and not config else {}
    entries = tuple(
        ServerEntry(name, file, "user" if own.get(name) == server else "named", ("servers", name), {}, server)
        for name, server in settings.servers.items()
    )
    dialect = ConfigFormat(tool_prefix="{}__", defers=settings.mode == "search")
    return ClientConfig(
        GATEWAY,
        dialect,
        Path.cwd().resolve(),
        entries,
        rules=(),
        hooks=(),
        files=(file,),
        sources=(),
        settings={},
        accepted=True,
        plugins={},
        projects=(),
        problems=(),
        doubts=(),
    )


class GatewayContext(PromptSources):
    model = DEFAULT_MODEL

    def server_off(self, entry: ServerEntry) -> SettingEdit | None:
        return SettingEdit(entry.file, (*entry.keys, "enabled"), "set", False) if entry.scope == "user" else None


def _always_loaded(tool: Tool) -> bool:
    extras = tool.definition.get("_meta")
    return isinstance(extras, dict) and extras.get("anthropic/alwaysLoad") is True
