"""What all the gateways of a process share: servers, the log, and the parts that are started on first use."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tooltare.config.variables import expand, referenced
from tooltare.gateway.log import CallLog
from tooltare.gateway.trial import TrialGuard
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.upstream import UpstreamPool
from tooltare.settings import Settings
from tooltare.store.state import open_state
from tooltare.tasks import Tasks
from tooltare.telemetry import start_telemetry

if TYPE_CHECKING:
    from tooltare.gateway.sandbox.sandbox import Sandbox
    from tooltare.gateway.tracing import GatewayTracer
    from tooltare.tools.search.finder import Finder


class Runtime:
    """Owns the server processes, the search index, the sandbox and the log.

    With `logged=False` nothing is stored, so that a dry run never counts as use. `shared` says that several clients use
    the servers. `derived_rules` are the patterns in `deny` that the user did not write, and so can't have mistyped.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        logged: bool = True,
        shared: bool = False,
        derived_rules: Collection[str] = (),
        trial: TrialGuard | None = None,
    ) -> None:
        self.settings, self.logged, self._shared, self.derived_rules = settings, logged, shared, derived_rules
        self._telemetry = start_telemetry() if logged else None
        self.tracer: GatewayTracer | None = None
        if self._telemetry:
            from tooltare.gateway import tracing

            self.tracer = tracing.GatewayTracer(self._telemetry, over_http=shared)
        self.log = CallLog(settings.history.keep_days, enabled=logged, tracer=self.tracer)
        self.trial = trial or TrialGuard.from_environment()  # set during a trial of `eval`
        self.state = open_state(expand(settings.store.url or "", os.environ))
        self.search_thread = ThreadPoolExecutor(1, "search")
        self.background = Tasks()  # chores that end with the runtime
        self.before_closing: list[Callable[[], Awaitable[None]]] = []
        self._pools: dict[str, UpstreamPool] = {}

    def pool(self, owner: str) -> UpstreamPool:
        """Each owner has its own processes and sessions, so no state passes between them."""
        if owner not in self._pools:
            roots = [{"uri": _uri(root)} for root in self.settings.http.roots] if self._shared else None
            # A server that shows its environment would otherwise give one token's holder the other tokens, and Redis.
            tokens = tuple(referenced(self.settings.http) | referenced(self.settings.store))
            servers = {name: replace(s, unset_env=s.unset_env + tokens) for name, s in self.settings.servers.items()}
            self._pools[owner] = UpstreamPool(
                servers, ClientContext(owner=owner, fixed_roots=roots, tracer=self.tracer), self.state
            )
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
        await self.background.cancel()
        await asyncio.gather(*(chore() for chore in self.before_closing))
        if "finder" in vars(self):
            self.finder.close()
        self.search_thread.shutdown(wait=False, cancel_futures=True)
        sandbox = [self.sandbox.close()] if "sandbox" in vars(self) else []
        await asyncio.gather(*sandbox, *(pool.close() for pool in self._pools.values()))
        flushing = [asyncio.to_thread(self._telemetry.close)] if self._telemetry else []
        await asyncio.gather(self.log.close(), *flushing)


def _uri(root: str) -> str:
    return root if "://" in root else Path(root).absolute().as_uri()
