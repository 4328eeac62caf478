"""What a server offers, and its copy on disk, which lets a gateway answer before it starts anything."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from tooltare import paths
from tooltare.errors import RpcError, TooltareError, UpstreamError
from tooltare.files import write_atomic
from tooltare.gateway.upstream.classes import ToolClasses
from tooltare.jsondata import JsonObject
from tooltare.paths import find_program
from tooltare.settings import Server
from tooltare.tasks import Tasks
from tooltare.tools.tool import ToolChange

if TYPE_CHECKING:
    from tooltare.gateway.upstream.session import ServerSession

FRESH_SECONDS = 24 * 3600
# Each new folder or key leaves a manifest behind. One that is in use is rewritten daily.
KEPT_SECONDS = 30 * FRESH_SECONDS
# Each list that a server may have: its key in the reply, then its method and the capability that announces it.
LISTS = {
    "tools": ("tools/list", "tools"),
    "prompts": ("prompts/list", "prompts"),
    "resources": ("resources/list", "resources"),
    "resourceTemplates": ("resources/templates/list", "resources"),
}
NEW_MANIFEST = "manifest"
# A running server lists at once. One that doesn't keeps the list it had.
FETCH_SECONDS = 10
# Between fetches in a row, so that a server which announces a change at every listing can't spin a core.
PAUSE_SECONDS = 0.1
_PROGRAM_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".jar", ".json", ".yaml", ".yml", ".toml")


class ServerManifest(msgspec.Struct, frozen=True):
    """What one server offered when it last ran."""

    time: float
    seconds: float  # from its start to its tool list
    legacy_only: bool
    capabilities: JsonObject
    instructions: str
    lists: dict[str, list[JsonObject]]
    changes: list[ToolChange] = []  # since the tools were first seen, or last accepted
    program: str = ""  # the `program_stamp` at its start

    @property
    def tools(self) -> list[JsonObject]:
        return self.lists.get("tools", [])

    @property
    def kinds(self) -> list[str]:
        """The lists that it announced. Asking for another could go unanswered for ever."""
        return [kind for kind, (_, capability) in LISTS.items() if capability in self.capabilities]

    @property
    def fresh(self) -> bool:
        return 0 <= time.time() - self.time < FRESH_SECONDS and all(kind in self.lists for kind in self.kinds)


def manifest_file(name: str, server: Server, owner: str) -> Path:
    """Named by all that could change the lists. `server` has its variables expanded.

    A server may list what its user made, such as resources, so no owner reads another's.
    """
    place = (server.cwd or str(Path.cwd())) if server.command else name  # a login belongs to a name
    facts = (server.command, server.args, server.env, place, server.url, server.headers, server.oauth, owner)
    key = repr(msgspec.to_builtins(facts, order="sorted")).encode(errors="backslashreplace")
    return paths.cache_dir() / "servers" / f"{hashlib.sha256(key).hexdigest()[:32]}.json"


def program_stamp(server: Server) -> str:
    """Changes when a local server's program is replaced, or a source or config file that its arguments name."""
    program = find_program(server.command, cwd=server.cwd or "") if server.command else None
    files = [word.rpartition("=")[2] for word in server.args if word.endswith(_PROGRAM_SUFFIXES)]
    facts = []
    for name in filter(None, (program, *files)):
        with suppress(OSError, ValueError):
            facts.append(((file := Path(server.cwd or "", name).stat()).st_mtime_ns, file.st_size, file.st_ino))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def read_manifest(file: Path) -> ServerManifest | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=ServerManifest)
    except (OSError, ValueError, RecursionError):
        return None


def write_manifest(file: Path, manifest: ServerManifest) -> None:
    is_new = not file.exists()
    write_atomic(file, msgspec.json.encode(manifest), durable=False)
    for other in file.parent.iterdir() if is_new else ():
        if other.stat().st_mtime < time.time() - KEPT_SECONDS:
            other.unlink()


class ManifestUpdater:
    """Fetches a server's lists again when they change.

    `server` gives its entry with the variables expanded, and `sessions` is a live view of its running sessions.
    `tell` is called with `NEW_MANIFEST`, and with each change notification once the manifest reflects it.
    """

    def __init__(
        self,
        server: Callable[[], Server],
        file: Callable[[], Path],
        classes: ToolClasses,
        sessions: Collection["ServerSession"],
        tasks: Tasks,
        tell: Callable[[str], None],
    ) -> None:
        self._server, self._file, self._classes = server, file, classes
        self._sessions, self._tasks, self._tell = sessions, tasks, tell
        self.listed_at = -math.inf  # when this process last asked the server for its tools
        self.fetching: dict[str, asyncio.Task[None]] = {}  # the newest fetch of each kind
        self._unbegun: set[str] = set()
        self._to_announce: dict[str, str] = {}
        self._missed: set[str] = set()

    @cached_property
    def manifest(self) -> ServerManifest | None:
        """The live lists, or until then the cached ones, unless the program has been replaced since."""
        cached = self._cached
        return cached if cached and cached.program in ("", program_stamp(self._server())) else None

    @cached_property
    def _cached(self) -> ServerManifest | None:
        try:
            return read_manifest(self._file())
        except (TooltareError, OSError):  # a variable is not set, or the working folder is gone
            return None

    async def review(self, tools: list[JsonObject]) -> list[ToolChange]:
        """How a live list differs from what is accepted. No list is used before this is known."""
        earlier = (self._cached.tools, self._cached.changes) if self._cached else ([], [])
        return await asyncio.to_thread(self._classes.review, tools, *earlier)

    async def accept(self, names: Collection[str]) -> None:
        """Accept the changes to these tools of the live list. Raises StateUnavailableError."""
        assert self.manifest
        await asyncio.to_thread(self._classes.accept, self.manifest.tools, names)
        self._keep(replace(self.manifest, changes=[one for one in self.manifest.changes if one.tool not in names]))

    def started(self, manifest: ServerManifest) -> None:
        """Take a new start's manifest, which has only tools. The other lists follow, so that no call waits for them."""
        earlier = self.manifest.lists if self.manifest else {}
        kept = {kind: earlier[kind] for kind in manifest.kinds if kind in earlier}
        self._keep(replace(manifest, lists=kept | manifest.lists))
        self.listed_at = time.monotonic()
        missed, self._missed = self._missed, set()
        for kind in missed | (set(manifest.kinds) - {"tools"}):
            self.fetch(kind)

    def changed(self, method: str, *, announce: bool) -> None:
        for kind, (_, capability) in LISTS.items():
            if method == f"notifications/{capability}/list_changed":
                if not self._sessions:  # it is starting, and its first list may be older than this
                    self._missed.add(kind)
                elif announce and kind == capability:
                    self._to_announce[kind] = method
                self.fetch(kind)

    def fetch(self, kind: str) -> None:
        """List again, if the server is running. Any number of requests before it begins are one fetch."""
        if self._sessions and kind not in self._unbegun:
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
        if session := next(iter(self._sessions), None):
            with suppress(RpcError, UpstreamError, TimeoutError):
                entries = await asyncio.wait_for(session.list_all(kind), FETCH_SECONDS)
        if kind == "tools" and entries is not None:
            self.listed_at, changes = time.monotonic(), await self.review(entries)
            if self.manifest and (entries, changes) != (self.manifest.tools, self.manifest.changes):
                self._keep(replace(self.manifest, lists=self.manifest.lists | {kind: entries}, changes=changes))
        elif self.manifest and (kind not in self.manifest.lists or entries not in (None, self.manifest.lists[kind])):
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
