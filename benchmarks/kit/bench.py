"""What one run was given, and the throwaway user that it runs as."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import tomlkit

from benchmarks.kit.catalogues import Catalogues, Commands, entries, replays, usual
from benchmarks.kit.peers import Peers
from benchmarks.kit.processes import TOOLTARE, Failure, completed
from tooltare.jsondata import JsonObject
from tooltare.models.model import Model

# What a program needs to run, and to fetch the search model. Nothing else of the real user's gets through.
_INHERITED = ("LANG", "LC_", "SYSTEMROOT", "TEMP", "TMP", "HF_", "SSL_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
SYSTEM_PATH = os.environ.get("PATH", os.defpath)  # the throwaway user has none


class Skipped(Exception):
    """A section lacks something that it needs. The message says how to supply it."""


@dataclass(frozen=True)
class Bench:
    scratch: Path
    catalogues: Catalogues
    model: Model
    peers: Peers | None = None
    quick: bool = False
    material: Mapping[str, Path | None] = field(default_factory=dict)  # outside files and folders, by their options
    upstream: str | None = None  # the base URL of a real model
    upstream_model: str = ""
    slices: Sequence[str] = ()  # the parts of `task-success` to run now
    model_server: str | None = None  # a shell command that serves a real model

    @property
    def usual(self) -> Catalogues:
        return usual(self.catalogues)

    def amount[T](self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def needs(self, option: str) -> Path:
        if path := self.material.get(option):
            return path
        raise Skipped(f"it needs --{option} FOLDER")

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def replays(self, catalogues: Catalogues) -> Commands:
        return replays(catalogues, self.folder())

    def json_file(self, value: object) -> str:
        file = self.folder() / "given.json"
        file.write_text(json.dumps(value), encoding="utf-8")
        return str(file)

    def config(self, servers: Commands, settings: Mapping[str, object] = {}, each: JsonObject | None = None) -> str:
        """A `tooltare.toml` with these servers. `each` is added to every one."""
        file = self.folder() / "tooltare.toml"
        tables = {name: entry | (each or {}) for name, entry in entries(servers).items()}
        file.write_text(tomlkit.dumps({**settings, "servers": tables}), encoding="utf-8")
        return str(file)

    def new_user(self) -> dict[str, str]:
        """The variables of a user with nothing cached but the search model."""
        return user_in(self.folder(), Path(os.environ["TOOLTARE_HOME"], "cache", "model").resolve())


def prepare(config: str) -> str:
    """List the servers and index their tools, as daily use leaves them. Gives the mode of search: lexical, offline."""
    status = json.loads(completed([*TOOLTARE, "status", "--wait", "--json", "--config", config], checks=True))
    if failed := [server for server in status["servers"] if server["state"] != "ok"]:
        raise Failure(f"Server {failed[0]['name']} did not start: {failed[0]['error']}")
    return str(status["search"]["mode"])


def user_in(home: Path, search_model: Path) -> dict[str, str]:
    cache = home / "tooltare" / "cache"
    cache.mkdir(parents=True)
    (cache / "model").symlink_to(search_model, target_is_directory=True)
    homes = dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(home))
    return homes | {"TOOLTARE_HOME": str(cache.parent)}


@contextlib.contextmanager
def throwaway_user(search_model: Path) -> Iterator[Path]:
    """Gives a scratch folder. Inside the block, neither this process nor a child can find the real user's agents."""
    search_model.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="tooltare-bench-") as name:
        scratch = Path(name).resolve()
        variables = {key: value for key, value in os.environ.items() if key.upper().startswith(_INHERITED)}
        variables |= user_in(scratch / "home", search_model)
        variables |= {"PATH": str(scratch / "nothing"), "FASTMCP_CHECK_FOR_UPDATES": "off"}
        with patch.dict(os.environ, variables, clear=True), contextlib.chdir(scratch / "home"):
            yield scratch
