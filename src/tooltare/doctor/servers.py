"""Listing the MCP servers to check, without waiting twice for one that hangs or blaming one for a busy start."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from time import monotonic, time

from msgspec.structs import replace

from tooltare import paths
from tooltare.clients.config.model import ServerEntry
from tooltare.config.identity import are_duplicates
from tooltare.config.load import user_settings
from tooltare.errors import TooltareError, UpstreamError
from tooltare.files import read_text, write_atomic
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.manifest import ServerManifest, manifest_file
from tooltare.gateway.upstream.probe import ProbeResult, probe
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.settings import Server, Settings
from tooltare.text import plural
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import identifier
from tooltare.tools.rules import Rules
from tooltare.tools.tool import Listing, Tool, ToolChange

# No client waits longer for a server unless it is told to.
START_SECONDS = 30
# Codex gives up on a server after 10 s, and an ordinary `npx` start takes 1 to 3.
SLOW_SECONDS = 5
HANG_KEPT_SECONDS = 3600


def _resource_count(name: str, server: Server) -> int | None:
    manifest = _fresh_manifest(name, server)
    return len(manifest.lists["resources"]) if manifest and "resources" in manifest.kinds else None


async def probe_servers(servers: Mapping[str, Server]) -> dict[str, ProbeResult]:
    found = {name: hang for name, server in servers.items() if (hang := _known_hang(name, server))}
    wanted = {
        name: replace(server, start_timeout=min(server.start_timeout, START_SECONDS))
        for name, server in servers.items()
        if name not in found
    }
    began, waited = monotonic(), dict[str, float]()
    for one in await probe(wanted, cached=True, on_done=lambda o: waited.update({o.name: monotonic() - began})):
        found[one.name] = one
        if one.error and waited[one.name] >= wanted[one.name].start_timeout:
            with suppress(OSError):
                write_atomic(_hang_file(one.name, servers[one.name]), one.error.encode(errors="replace"), durable=False)
    # Servers that start together slow one another down, so a slow one is timed again with a core to itself.
    started = [name for name in wanted if found[name].seconds <= waited[name]]  # the others came from the cache
    cores = os.cpu_count() or 1
    slow = [name for name in started if found[name].seconds >= SLOW_SECONDS and len(started) > cores]
    for names in batched(slow, cores):
        again = await probe({name: wanted[name] for name in names}, cached=False)
        found |= {one.name: one for one in again if not one.error}
    return found


def _fresh_manifest(name: str, server: Server) -> ServerManifest | None:
    with suppress(UpstreamError):
        manifest = Upstream(name, server, ClientContext()).manifest
        return manifest if manifest and manifest.fresh else None
    return None


def _hang_file(name: str, server: Server) -> Path:
    return paths.cache_dir() / "hangs" / manifest_file(name, server, "").stem


def _known_hang(name: str, server: Server) -> ProbeResult | None:
    """It is forgotten when the entry changes, or when any command has listed the server since."""
    with suppress(OSError, TooltareError):
        file = _hang_file(name, server)
        if 0 <= (age := time() - file.stat().st_mtime) < HANG_KEPT_SECONDS and not _fresh_manifest(name, server):
            when = f"That was {plural(int(age / 60) + 1, 'minute')} ago; `tooltare audit` tries it again"
            return ProbeResult(name, None, f"{read_text(file).rstrip('.')}. {when}", 0)
    return None


@dataclass(frozen=True)
class ListedServer:
    """A configured server with what it listed, or the error that it gave."""

    entry: ServerEntry
    tools: tuple[Tool, ...]  # those that no rule or filter removes
    pinned: frozenset[str]  # the names of those that are loaded even where the others are deferred
    instructions: str
    error: str | None
    seconds: float
    resources: int | None  # how many it lists; None if it does not announce any
    changes: tuple[ToolChange, ...] = ()  # since the gateway first saw its tools, or the user last accepted them

    @property
    def name(self) -> str:
        return self.entry.name

    def duplicates(self, other: "ListedServer") -> bool:
        mine, theirs = self.entry.server, other.entry.server
        return bool(mine and theirs and are_duplicates(mine, theirs))


def listed_servers(
    entries: Iterable[ServerEntry], settings: Settings, probes: Mapping[str, ProbeResult]
) -> Iterator[ListedServer]:
    """`settings` holds the denies and pins that apply. A server that was not started is left out."""
    denied, pins = Rules(settings.deny), Rules(settings.pin)
    for entry in entries:
        if entry.server and (probe := probes.get(entry.name)) and not denied.covers(entry.name, identifier(entry.name)):
            listing = probe.listing or Listing(entry.name, ())
            every = Catalog.of([Listing(entry.name, listing.tools, changes=listing.changes)], settings).tools
            tools = tuple(tool for tool in every if not denied.matches(tool.server, tool.name, tool.id))
            pinned = frozenset(t.name for t in tools if pins.matches(t.server, t.name, t.id) or _always_loaded(t))
            resources = _resource_count(probe.name, entry.server)
            facts = (listing.instructions, probe.error, probe.seconds, resources, listing.changes)
            yield ListedServer(entry, tools, pinned, *facts)


def gateway_entries(settings: Settings, config: Path | None) -> list[ServerEntry]:
    """The servers of tooltare's own config. Only those in the user's file have the scope `user`."""
    file = config or paths.config_file()
    own = user_settings().servers if settings.servers and not config else {}
    return [
        ServerEntry(name, file, "user" if own.get(name) == server else "named", ("servers", name), {}, server)
        for name, server in settings.servers.items()
    ]


def _always_loaded(tool: Tool) -> bool:
    extras = tool.definition.get("_meta")
    return isinstance(extras, dict) and extras.get("anthropic/alwaysLoad") is True
