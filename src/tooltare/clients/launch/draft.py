"""Starting a client differently from usual, through flags, variables and temporary files alone.

A client's `launch` module provides `DRAFT`, a subclass of `LaunchBuilder`.
`LaunchBuilder` itself serves any other command.
"""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from tooltare.clients.launch.flags import Flags
from tooltare.errors import TooltareError
from tooltare.files import write_atomic
from tooltare.jsondata import JsonObject, merged

PROMPT = "Say done."
DUMMY_KEY = "tooltare-dry-run"
UNLOGGED = "TOOLTARE_UNLOGGED"
# A client's first request may leave out a server that is slow to start. Its later ones don't, so a dry run waits.
SERVER_WAIT_MS = 30_000
_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE", "GOOGLE_GEMINI_BASE_URL")
_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")


@dataclass(frozen=True)
class Launch:
    command: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)  # on top of our own environment
    notes: tuple[str, ...] = ()  # for the user
    stdin: str = ""  # the prompt of a dry run
    files: Mapping[Path, JsonObject] = field(default_factory=dict)  # the temporary settings that it refers to
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # a temporary path, and the user's that it stands for
    folder: Path | None = None  # where to start, if not here
    lane: str | None = None  # the one that really applies


class LaunchBuilder:
    """A launch being put together. Each step adds to the same flags, variables and settings, and `finish` ends it."""

    SWITCHES: ClassVar[Collection[str]] = ()
    LISTS: ClassVar[Collection[str]] = ()

    def __init__(self, command: Sequence[str], scratch: Path, folder: Path | None = None) -> None:
        self.program, self.scratch, self.start_folder = command[0], scratch, folder
        self.flags = Flags(command[1:], switches=self.SWITCHES, lists=self.LISTS)
        self.variables: dict[str, str] = {}
        self.overlay: JsonObject = {}  # in the shape of the client's own settings
        self.notes: list[str] = []
        self.stdin = ""
        self.stand_ins: dict[str, str] = {}
        self._files: dict[Path, JsonObject] = {}

    def upstream(self) -> str:
        """The base URL that the client's model requests go to now."""
        urls = {os.environ[name] for name in _URL_VARIABLES if os.environ.get(name)}
        if len(urls) != 1:
            raise TooltareError(f"Can't tell where {self.program} sends its requests. Name the URL with --upstream.")
        return urls.pop()

    def redirect(self, url: str) -> None:
        """Use `url` in place of the base URL, with the user's own credentials."""
        self._point([name for name in _URL_VARIABLES if os.environ.get(name)] or _URL_VARIABLES, url)
        self.notes.append(f"{self.program} is recorded only if it reads the usual base-URL variables.")

    def rehearse(self, url: str) -> None:
        """Run headless against `url` and no other provider, with no key needed and no transcript left."""
        self._point(_URL_VARIABLES, url)
        keys = (*_KEY_VARIABLES, *(name for name in ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY") if name in os.environ))
        self.variables |= dict.fromkeys(keys, DUMMY_KEY)
        self.notes.append(
            f"{self.program} is not a client that tooltare knows. It gets the usual base-URL variables and dummy keys;"
            " if it has a URL and a key of its own, it will call the real model."
        )

    def finish(self) -> Launch:
        command = (self.program, *self.flags.words)
        notes = tuple(self.notes)
        return Launch(command, self.variables, notes, self.stdin, self._files, self.stand_ins, self.start_folder)

    def close(self) -> None:
        """The client has ended, and the temporary files are about to go."""

    def add(self, settings: JsonObject) -> None:
        self.overlay = merged(self.overlay, settings)

    def write(self, name: str, document: JsonObject) -> Path:
        self._files[self.scratch / name] = document
        return self.write_text(name, json.dumps(document, indent=2))

    def write_text(self, name: str, text: str) -> Path:
        write_atomic(self.scratch / name, text.encode(), durable=False)
        return self.scratch / name

    def _point(self, names: Sequence[str], url: str) -> None:
        self.variables |= dict.fromkeys(names, url) | without_proxy(os.environ)


def without_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """Clients send even loopback requests to `HTTP_PROXY`, and differ in which spelling of the exception they read."""
    names = ("NO_PROXY", "no_proxy")
    hosts = [host.strip() for name in names for host in environment.get(name, "").split(",") if host.strip()]
    return dict.fromkeys(names, "*" if "*" in hosts else ",".join(dict.fromkeys([*hosts, "127.0.0.1"])))
