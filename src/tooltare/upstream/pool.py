"""The servers of one principal. Every lane of that principal shares them, and so their state."""

import asyncio
import logging
from collections.abc import Mapping

from tooltare.config.settings import Server
from tooltare.protocol.messages import Json
from tooltare.upstream.audience import Audience
from tooltare.upstream.upstream import FAILED, Upstream, Watcher

logger = logging.getLogger(__name__)


class Pool:
    def __init__(self, servers: Mapping[str, Server], audience: Audience) -> None:
        self.audience = audience
        self.upstreams = {name: Upstream(name, server, audience, self._changed) for name, server in servers.items()}
        self.watchers: list[Watcher] = []
        self.warns = True  # off where the caller shows each server's fault itself

    async def close(self) -> None:
        self.watchers.clear()
        await asyncio.gather(*(upstream.close() for upstream in self.upstreams.values()))

    def _changed(self, upstream: Upstream, event: str, params: Json) -> None:
        if event == FAILED and self.warns:
            logger.warning("%s %s", upstream.name, upstream.error)
        for watcher in self.watchers:
            watcher(upstream, event, params)
