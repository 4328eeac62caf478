"""Taking a server from nothing to its first tool list, within its `start_timeout`."""

import asyncio
import time
from collections.abc import Callable

from tooltare.protocol.channel import Broken
from tooltare.protocol.messages import METHOD_NOT_FOUND, Json, RpcError
from tooltare.upstream.card import Card
from tooltare.upstream.link import Link


async def start(
    new_link: Callable[[], Link], dispose: Callable[[Link], None], *, modern_first: bool
) -> tuple[Link, Card]:
    """Raises Broken. A link that did not work out is handed to `dispose`."""
    link, began = new_link(), time.monotonic()
    seconds, greeting = link.server.start_timeout, None
    try:
        async with asyncio.timeout(seconds):
            greeting = await link.open(modern_first=modern_first)
            tools = await _tools(link)
    except BaseException as error:
        exited_at_probe = modern_first and greeting is None and link.server.command and link.connection.fault
        words = link.last_words
        dispose(link)
        if isinstance(error, TimeoutError):
            raise Broken(f"did not start within its start_timeout of {seconds:g} s{words}") from None
        if isinstance(error, RpcError):
            raise Broken(f"could not list its tools: {error}") from error
        if isinstance(error, Broken) and exited_at_probe:  # some legacy servers exit unless `initialize` is first
            return await start(new_link, dispose, modern_first=False)
        raise
    facts = (greeting.refused_probe, greeting.capabilities, greeting.instructions)
    return link, Card(time.time(), time.monotonic() - began, *facts, {"tools": tools})


async def _tools(link: Link) -> list[Json]:
    # A server that announces nothing at all has most likely forgotten to.
    if link.greeting.capabilities and "tools" not in link.greeting.capabilities:
        return []
    try:
        return await link.list_all("tools")
    except RpcError as error:
        if error.code != METHOD_NOT_FOUND:
            raise
        return []
