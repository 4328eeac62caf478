"""Keeping one server's manifest up to date, in memory and on disk."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tooltare.errors import RpcError, TooltareError, UpstreamError
from tooltare.gateway.upstream.manifest import LISTS, ServerManifest, read_manifest, write_manifest
from tooltare.gateway.upstream.session import ServerSession
from tooltare.tasks import Tasks

NEW_MANIFEST = "manifest"
# A running server lists at once. One that doesn't keeps the list it had.
FETCH_SECONDS = 10
# Between fetches in a row, so that a server which announces a change at every listing can't spin a core.
PAUSE_SECONDS = 0.1


class ManifestUpdater:
    """Fetches a server's lists again when they change.

    `tell` is called with `NEW_MANIFEST`, and with each change notification once the manifest reflects it.
    """

    def __init__(
        self,
        file: Callable[[], Path],
        session: Callable[[], ServerSession | None],
        tasks: Tasks,
        tell: Callable[[str], None],
    ) -> None:
        self._file, self._session, self._tasks, self._tell = file, session, tasks, tell
        self.fetching: dict[str, asyncio.Task[None]] = {}  # the newest fetch of each kind
        self._unbegun: set[str] = set()
        self._to_announce: dict[str, str] = {}
        self._missed: set[str] = set()

    @cached_property
    def manifest(self) -> ServerManifest | None:
        try:
            return read_manifest(self._file())
        except (TooltareError, OSError):  # a variable is not set, or the working folder is gone
            return None

    def started(self, manifest: ServerManifest) -> None:
        """Take a new start's manifest, which has only tools. The other lists follow, so that no call waits for them."""
        earlier = self.manifest.lists if self.manifest else {}
        self._keep(
            replace(
                manifest, lists={kind: earlier[kind] for kind in manifest.kinds if kind in earlier} | manifest.lists
            )
        )
        missed, self._missed = self._missed, set()
        for kind in missed | (set(manifest.kinds) - {"tools"}):
            self.fetch(kind)

    def changed(self, method: str, *, announce: bool) -> None:
        for kind, (_, capability) in LISTS.items():
            if method == f"notifications/{capability}/list_changed":
                if self._session() is None:  # it is starting, and its first list may be older than this
                    self._missed.add(kind)
                elif announce and kind == capability:
                    self._to_announce[kind] = method
                self.fetch(kind)

    def fetch(self, kind: str) -> None:
        """List again, if the server is running. Any number of requests before it begins are one fetch."""
        if self._session() and kind not in self._unbegun:
            self._unbegun.add(kind)
            self.fetching[kind] = self._tasks.spawn(self._fetch(kind, self.fetching.get(kind)))

    async def fetched(self, *kinds: str, seconds: float = FETCH_SECONDS) -> None:
        if pending := [self.fetching[kind] for kind in kinds if kind in self.fetching]:
            await asyncio.wait(pending, timeout=seconds)

    async def _fetch(self, kind: str, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
            await asyncio.sleep(PAUSE_SECONDS)
        self._unbegun.remove(kind)
        announcement, entries = self._to_announce.pop(kind, None), None
        if session := self._session():
            with suppress(RpcError, UpstreamError, TimeoutError):
                entries = await asyncio.wait_for(session.list_all(kind), FETCH_SECONDS)
        if self.manifest and (kind not in self.manifest.lists or entries not in (None, self.manifest.lists[kind])):
            self._keep(replace(self.manifest, lists=self.manifest.lists | {kind: entries or []}))
        if self.fetching[kind] is asyncio.current_task():
            del self.fetching[kind]
        if announcement:
            self._tell(announcement)

    def _keep(self, manifest: ServerManifest) -> None:
        self.manifest = manifest
        with suppress(OSError):  # without it, the next start is only slower
            write_manifest(self._file(), manifest)
        self._tell(NEW_MANIFEST)
