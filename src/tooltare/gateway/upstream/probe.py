"""Listing servers outside a gateway: each is started, listed and stopped, or read from the cache."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from tooltare.errors import UpstreamError
from tooltare.gateway.protocol.connection import NOBODY
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.manifest import LISTS
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.settings import Server
from tooltare.store.state import LocalState
from tooltare.tools.tool import Listing

# Starting many more at once than there are cores only makes each of them slower.
MAX_STARTING = 32


@dataclass(frozen=True)
class ProbeResult:
    """One server's tools, or why they could not be listed."""

    name: str
    listing: Listing | None
    error: str | None  # a clause that follows the server's name
    seconds: float  # from its start to its tool list, when it last ran


def listing_of(upstream: Upstream) -> Listing | None:
    if not (manifest := upstream.manifest):
        return None
    return Listing(upstream.name, tuple(manifest.tools), manifest.instructions, tuple(manifest.changes))


async def probe(
    servers: Mapping[str, Server],
    *,
    cached: bool,
    remember: bool = False,
    on_done: Callable[[ProbeResult], None] | None = None,
) -> list[ProbeResult]:
    """With `cached`, only the servers without a fresh list on disk are started.

    With `remember`, their tools' classes are recorded as a gateway would record them.
    """
    room = asyncio.Semaphore(MAX_STARTING)

    async def one(name: str, server: Server) -> ProbeResult:
        upstream = Upstream(name, server, ClientContext(), state=LocalState() if remember else None)
        try:
            if not (cached and upstream.manifest and upstream.manifest.fresh):
                async with room:
                    await upstream.ready(NOBODY)
                await upstream.lists.fetched(*LISTS)
            found = ProbeResult(name, listing_of(upstream), None, upstream.manifest.seconds if upstream.manifest else 0)
        except UpstreamError as error:
            found = ProbeResult(name, None, str(error), 0)
        finally:
            await upstream.close()
        if on_done:
            on_done(found)
        return found

    return await asyncio.gather(*(one(name, server) for name, server in servers.items()))


def cached_probes(servers: Mapping[str, Server]) -> list[ProbeResult]:
    """The tool lists on disk, however old they are. No server is started, and one that has no list is left out."""
    found = []
    for name, server in servers.items():
        with suppress(UpstreamError):
            if listing := listing_of(Upstream(name, server, ClientContext())):
                found.append(ProbeResult(name, listing, None, 0))
    return found
