"""What a server offers, and its copy on disk, which lets a gateway answer before it starts anything."""

import hashlib
import time
from pathlib import Path

import msgspec

from tooltare import paths
from tooltare.files import write_atomic
from tooltare.jsondata import JsonObject
from tooltare.settings import Server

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


class ServerManifest(msgspec.Struct, frozen=True):
    """What one server offered when it last ran."""

    time: float
    seconds: float  # from its start to its tool list
    legacy_only: bool
    capabilities: JsonObject
    instructions: str
    lists: dict[str, list[JsonObject]]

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
