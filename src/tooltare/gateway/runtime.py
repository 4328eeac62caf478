"""What all the gateways of a process share, each part started on first use."""

import asyncio
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tooltare.config.variables import referenced
from tooltare.gateway.log import CallLog
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.upstream import Pool
from tooltare.settings import Settings

if TYPE_CHECKING:
    from tooltare.gateway.sandbox.sandbox import Sandbox
    from tooltare.tools.search.finder import Finder


class Runtime:
    """`logged=False` leaves no trace in the store, so that a dry run never counts as use.

    `derived_rules` are the patterns in `deny` that the user did not write, and so can't have mistyped.
    """

    def __init__(
        self, settings: Settings, *, logged: bool = True, shared: bool = False, derived_rules: Collection[str] = ()
    ) -> None:
        self.settings, self.logged, self._shared, self.derived_rules = settings, logged, shared, derived_rules
        self.log = CallLog(settings.history.keep_days, enabled=logged)
        self.search_thread = ThreadPoolExecutor(1, "search")
        self._pools: dict[str, Pool] = {}

    def pool(self, owner: str) -> Pool:
        """Each owner has its own processes and sessions, so no state passes between them."""
        if owner not in self._pools:
            roots = [{"uri": _uri(root)} for root in self.settings.http.roots] if self._shared else None
            # A server that shows its environment would otherwise give one token's holder all the others.
            tokens = tuple(referenced(self.settings.http))
            servers = {name: replace(s, unset_env=s.unset_env + tokens) for name, s in self.settings.servers.items()}
            self._pools[owner] = Pool(servers, ClientContext(owner=owner, fixed_roots=roots))
        return self._pools[owner]

    @cached_property
    def finder(self) -> "Finder":
        from tooltare.tools.search.finder import Finder

        return Finder(self.settings.search)

    @cached_property
    def sandbox(self) -> "Sandbox":
        from tooltare.gateway.sandbox.sandbox import Sandbox

        return Sandbox(self.settings.scripts)

    async def close(self) -> None:
        if "finder" in vars(self):
            self.finder.close()
        self.search_thread.shutdown(wait=False, cancel_futures=True)
        sandbox = [self.sandbox.close()] if "sandbox" in vars(self) else []
        await asyncio.gather(*sandbox, *(pool.close() for pool in self._pools.values()))
        await self.log.close()


def _uri(root: str) -> str:
    return root if "://" in root else Path(root).absolute().as_uri()
