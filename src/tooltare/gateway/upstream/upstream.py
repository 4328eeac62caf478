"""One configured server, kept available: started when needed, restarted after a crash, and stopped."""

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from msgspec.structs import replace

from tooltare.config.variables import expand_server
from tooltare.errors import (
    LoginRequiredError,
    NotSentError,
    RpcError,
    StateUnavailableError,
    TooltareError,
    UpstreamError,
)
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.exchange import Caller
from tooltare.gateway.protocol.messages import METHOD_NOT_FOUND
from tooltare.gateway.protocol.result import Fields
from tooltare.gateway.upstream.classes import ToolClasses
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.manifest import LISTS, ManifestUpdater, ServerManifest, manifest_file, program_stamp
from tooltare.gateway.upstream.session import UNSURE, ServerSession
from tooltare.jsondata import JsonObject
from tooltare.settings import Server
from tooltare.store.state import Bucket, State
from tooltare.tasks import Tasks

logger = logging.getLogger(__name__)


FIRST_SECONDS = 0.25
LONGEST_SECONDS = 30
# A call waits for a pause this short to end. During a longer one it fails at once, and says why.
PATIENCE_SECONDS = 2
# A list this new is not asked for again, however many searches miss or calls are refused.
RELIST_RUNNING_SECONDS = 0.25
RELIST_STOPPED_SECONDS = 300
# A server that was started only to list its tools waits this long for a first call, which is likeliest right away.
NEVER_CALLED_SECONDS = 30
# After this long without a call, no task is still relying on what a stateful server held.
REPLICA_KEPT_SECONDS = 3600
_REPLICA = os.urandom(8)
_MOVED = (
    "was last used on another replica, so what it held for you, such as an open page or transaction, is not here."
    " The call was not run. Start that work again."
)
FAILED = "failed"


class _Backoff:
    """How long a server that keeps failing is left alone.

    The first failure costs no pause. Each further failure in a row doubles the pause.
    """

    def __init__(self, *, remote: bool) -> None:
        # Trying a remote server costs one request, and a login in another terminal must take effect at once.
        self._longest = PATIENCE_SECONDS if remote else LONGEST_SECONDS
        self._next_pause = 0.0
        self._until = 0.0

    @property
    def remaining(self) -> float:
        return max(0, self._until - time.monotonic())

    def failed(self) -> None:
        self._until = time.monotonic() + self._next_pause
        self._next_pause = min(2 * self._next_pause or FIRST_SECONDS, self._longest)

    def reset(self) -> None:
        self._next_pause = self._until = 0

    def check(self, cause: str | None) -> None:
        if self.remaining > PATIENCE_SECONDS:
            raise UpstreamError(f"keeps failing, and can be tried again in {self.remaining:.0f} s. It {cause}")


async def _tools(session: ServerSession) -> list[JsonObject]:
    # A server that announces nothing at all has most likely forgotten to.
    if session.handshake.capabilities and "tools" not in session.handshake.capabilities:
        return []
    try:
        return await session.list_all("tools")
    except RpcError as error:
        if error.code != METHOD_NOT_FOUND:
            raise
        return []


# Gets `FAILED`, `NEW_CARD` and the server's change notifications.
type Watcher = Callable[[Upstream, str, JsonObject], None]


class Upstream:
    """One configured server. It is started by the first request that needs it, and again after a crash.

    Its tools' classes are remembered only if it is given a `state`, as a gateway's servers are.
    """

    def __init__(
        self,
        name: str,
        server: Server,
        context: ClientContext,
        watcher: Watcher = lambda *_: None,
        state: State | None = None,
    ) -> None:
        self.name, self.settings, self._context, self._watcher = name, server, context, watcher
        self.error: str | None = None  # why it last failed, until it runs again
        self.needs_login = False  # whether it is waiting for a login
        self.started_at = 0.0  # when the last start began
        self.starting: dict[bool, asyncio.Task[ServerSession | UpstreamError]] = {}
        self._sessions: dict[bool, ServerSession] = {}
        self._work, self._closing = Tasks(), Tasks()
        file = cache(lambda: manifest_file(name, self._expanded, context.owner))  # the working folder may be deleted
        classes, sessions = ToolClasses(name, server, state), self._sessions.values()
        self.lists = ManifestUpdater(
            lambda: self._expanded, file, classes, sessions, self._work, lambda event: watcher(self, event, {})
        )
        self._subscriptions: Counter[str] = Counter()
        self._backoff = _Backoff(remote=server.url is not None)
        self._in_use = 0
        self._last_replica: Bucket | None = None
        if server.stateful and state and state.is_shared and context.fixed_roots is not None:  # that is, over HTTP
            self._last_replica = state.bucket("last-replica", keep_seconds=REPLICA_KEPT_SECONDS)
        self._used = self._closed = False
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def manifest(self) -> ServerManifest | None:
        """The live lists once the server has run, and until then those on disk."""
        return self.lists.manifest

    @property
    def running(self) -> bool:
        return bool(self._sessions)

    def prefetch(self) -> None:
        """Start the server in the background to refresh its lists.

        Unless a call arrives, it is stopped again: at once if its lists were already cached, and else soon.
        """
        if not (self._sessions or self.starting or self._backoff.remaining or self._closed):
            self._start_for(self._context.client)

    def relist(self, *, for_call: bool = False) -> list[asyncio.Task[Any]]:
        """Ask for the tool list again, because the known one may be from before an upgrade. Returns what to wait for.

        A server that is started for this is stopped again, unless a call is expected (`for_call`).
        """
        self._used |= for_call
        age = time.monotonic() - self.lists.listed_at
        if self._sessions and age > RELIST_RUNNING_SECONDS:
            self.lists.fetch("tools")
        elif for_call or age > RELIST_STOPPED_SECONDS:
            self.prefetch()
        fetch = self.lists.fetching.get("tools")
        return [*([] if self.error else self.starting.values()), *([fetch] if fetch else [])]

    async def ready(self, caller: Caller) -> ServerSession:
        """A running session, whose tool list is in `manifest`. Raises UpstreamError."""
        self._used = True
        if self._last_replica is not None and await asyncio.to_thread(self._has_moved, self._last_replica):
            raise UpstreamError(_MOVED)
        slot = self._slot(caller)
        if (session := self._sessions.get(slot)) is None:
            if self._closed:
                raise UpstreamError("was stopped")
            if slot not in self.starting:
                self._backoff.check(self.error)
                self._start_for(caller)
            outcome = await asyncio.shield(self.starting[slot])
            if isinstance(outcome, UpstreamError):
                raise UpstreamError(str(outcome))
            session = outcome
        if self.lists.fetching:
            await self.lists.fetched("tools")
        return session

    async def request(self, session: ServerSession, method: str, params: JsonObject, caller: Caller) -> Fields:
        self._in_use += 1
        try:
            if self.settings.call_timeout is None:
                result = await session.request(method, params, caller)
            else:
                result = await asyncio.wait_for(session.request(method, params, caller), self.settings.call_timeout)
        except TimeoutError:
            raise UpstreamError(f"did not answer within its call_timeout of {self.settings.call_timeout:g} s") from None
        finally:
            self._in_use -= 1
            if self.settings.idle_timeout:
                self._stop_when_idle(self.settings.idle_timeout)
        self._backoff.reset()
        return result

    async def ask(self, method: str, params: JsonObject, caller: Caller) -> Fields:
        """One request, on a new connection if the present one turns out to be dead before it ran."""
        try:
            return await self.request(await self.ready(caller), method, params, caller)
        except NotSentError:
            return await self.request(await self.ready(caller), method, params, caller)

    async def subscribe(self, uri: str) -> None:
        """Hear of a resource's updates, across restarts too, until as many `unsubscribe` calls."""
        await self.ready(self._context.client)
        self._subscriptions[uri] += 1
        try:
            if following := self._follow():
                await asyncio.wait([following])
        except asyncio.CancelledError:
            self.unsubscribe(uri)
            raise

    def unsubscribe(self, uri: str) -> None:
        self._subscriptions -= Counter([uri])
        self._follow()

    def roots_changed(self) -> None:
        for session in self._sessions.values():
            session.roots_changed()

    async def close(self) -> None:
        self._closed = True
        await self._work.cancel()
        self._stop()
        await self._closing.finish()

    def _has_moved(self, last_replica: Bucket) -> bool:
        """Note that this replica serves the owner's calls now, and tell whether another one did last."""
        key, last = (self._context.owner, self.name), None
        with suppress(StateUnavailableError):
            last = last_replica.get(key)
            last_replica.put(key, _REPLICA)
        return last not in (None, _REPLICA)

    @cached_property
    def _expanded(self) -> Server:
        return expand_server(self.settings, os.environ)

    def _slot(self, caller: Caller) -> bool:
        """A process is started once. A remote server gets a connection for each era that clients use."""
        return caller.peer.modern and self.settings.url is not None

    def _start_for(self, caller: Caller) -> None:
        self.started_at, slot = time.monotonic(), self._slot(caller)
        self.starting[slot] = self._work.spawn(self._start(slot, modern=caller.peer.modern))

    async def _start(self, slot: bool, *, modern: bool) -> ServerSession | UpstreamError:
        known = self.manifest
        skips_probe = bool(known and known.fresh and known.legacy_only)
        try:
            await asyncio.sleep(self._backoff.remaining)
            session, manifest = await self._open(modern_first=modern and not skips_probe)
        except UpstreamError as error:
            self._failed(error)
            return UpstreamError(self.error)
        finally:
            del self.starting[slot]
        self.error, self._sessions[slot] = None, session
        self.lists.started(replace(manifest, legacy_only=manifest.legacy_only or skips_probe))
        self._follow()
        if session.connection.fault:  # it ended right after its list
            self._lost(session)
            return session
        if not self._used:
            self._work.spawn(self._stop_unless_used(0 if known else NEVER_CALLED_SECONDS))
        if self.settings.idle_timeout:
            self._stop_when_idle(self.settings.idle_timeout)
        return session

    async def _open(self, *, modern_first: bool) -> tuple[ServerSession, ServerManifest]:
        """Take a server to its first tool list, within `start_timeout`."""
        session, began = self._new_session(), time.monotonic()
        seconds, handshake, program = session.server.start_timeout, None, program_stamp(session.server)
        try:
            async with asyncio.timeout(seconds):
                handshake = await session.open(modern_first=modern_first)
                tools = await _tools(session)
            took, changes = time.monotonic() - began, await self.lists.review(tools)
        except BaseException as error:
            exited_at_probe = modern_first and handshake is None and session.server.command and session.connection.fault
            words = session.stderr_tail
            self._dispose(session)
            if isinstance(error, TimeoutError):
                raise UpstreamError(f"did not start within its start_timeout of {seconds:g} s{words}") from None
            if isinstance(error, RpcError):
                raise UpstreamError(f"could not list its tools: {error}") from error
            # Some legacy servers exit unless `initialize` comes first.
            if isinstance(error, UpstreamError) and exited_at_probe:
                return await self._open(modern_first=False)
            raise
        facts = (handshake.refused_probe, handshake.capabilities, handshake.instructions)
        return session, ServerManifest(time.time(), took, *facts, {"tools": tools}, changes, program)

    def _new_session(self) -> ServerSession:
        try:
            return ServerSession(self.name, self._expanded, self._context, self._changed, self._lost)
        except TooltareError as error:
            raise UpstreamError(f"can't start: {error}") from error

    def _follow(self) -> asyncio.Task[None] | None:
        """A server may announce a list change in one era only. A resource's updates are wanted just once."""
        sessions = list(self._sessions.values())
        for session in sessions[1:]:
            self._work.spawn(session.follow(()))
        return self._work.spawn(sessions[0].follow(set(self._subscriptions))) if sessions else None

    def _changed(self, method: str, params: JsonObject) -> None:
        if method in eras.LIST_CHANGES:
            self.lists.changed(method, announce=UNSURE not in params)
        else:
            self._watcher(self, method, params)

    def _lost(self, session: ServerSession) -> None:
        for slot in [slot for slot, live in self._sessions.items() if live is session]:
            del self._sessions[slot]
            self._failed(session.connection.fault)
            self._dispose(session)
            self._follow()

    def _failed(self, error: UpstreamError | None) -> None:
        self.error = str(error).rstrip(".")
        self._backoff.failed()
        self._watcher(self, FAILED, {})
        if isinstance(error, LoginRequiredError) and not self.needs_login:
            self.needs_login = True
            self._work.spawn(self._retry_after_login(error))

    async def _retry_after_login(self, error: LoginRequiredError) -> None:
        """Start the server once the user has logged in. A client that has none of its tools would never start it."""
        await error.wait_for_login()
        self.needs_login, self.error = False, None
        self._backoff.reset()
        self.prefetch()

    def _dispose(self, session: ServerSession) -> None:
        self._closing.spawn(session.close())

    def _stop(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        while self._sessions:
            self._dispose(self._sessions.popitem()[1])

    async def _stop_unless_used(self, seconds: float) -> None:
        await self.lists.fetched(*LISTS)
        await asyncio.sleep(seconds)
        if not self._used:
            self._stop()

    def _stop_when_idle(self, seconds: float) -> None:
        def stop() -> None:
            if not self._in_use and not self._subscriptions:
                self._stop()

        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(seconds, stop)


class UpstreamPool:
    """The servers of one owner. All of that owner's lanes share them, and so their state."""

    def __init__(self, servers: Mapping[str, Server], context: ClientContext, state: State) -> None:
        self.context = context
        self.upstreams = {name: Upstream(name, entry, context, self._changed, state) for name, entry in servers.items()}
        self.watchers: list[Watcher] = []
        self.warns = True  # off where the caller shows each server's fault itself

    async def close(self) -> None:
        self.watchers.clear()
        await asyncio.gather(*(upstream.close() for upstream in self.upstreams.values()))

    def _changed(self, upstream: Upstream, event: str, params: JsonObject) -> None:
        if event == FAILED and self.warns:
            logger.warning("%s %s", upstream.name, upstream.error)
        for watcher in self.watchers:
            watcher(upstream, event, params)
