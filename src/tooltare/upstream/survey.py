"""Listing servers outside a gateway: each is started, listed and stopped, or read from the cache."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tooltare.catalog.tool import Listing
from tooltare.config.settings import Server
from tooltare.protocol.channel import Broken
from tooltare.protocol.connection import NOBODY
from tooltare.upstream.audience import Audience
from tooltare.upstream.card import LISTS
from tooltare.upstream.upstream import Upstream

# Starting many more at once than there are cores only makes each of them slower.
MAX_STARTING = 32


@dataclass(frozen=True)
class Survey:
    name: str
    listing: Listing | None
    error: str | None  # a clause that follows the server's name
    seconds: float  # from its start to its tool list, when it last ran


def listing_of(upstream: Upstream) -> Listing | None:
    card = upstream.card
    return Listing(upstream.name, tuple(card.lists.get("tools", ())), card.instructions) if card else None


async def survey(
    servers: Mapping[str, Server], *, cached: bool, on_done: Callable[[Survey], None] | None = None
) -> list[Survey]:
    """With `cached`, only the servers without a fresh list on disk are started."""
    room = asyncio.Semaphore(MAX_STARTING)

    async def one(name: str, server: Server) -> Survey:
        upstream = Upstream(name, server, Audience())
        try:
            if not (cached and upstream.card and upstream.card.fresh):
                async with room:
                    await upstream.ready(NOBODY)
                await upstream.lists.fetched(*LISTS)
            found = Survey(name, listing_of(upstream), None, upstream.card.seconds if upstream.card else 0)
        except Broken as error:
            found = Survey(name, None, str(error), 0)
        finally:
            await upstream.close()
        if on_done:
            on_done(found)
        return found

    return await asyncio.gather(*(one(name, server) for name, server in servers.items()))
