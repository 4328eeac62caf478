"""Collecting a client's `ClientConfig` from its files."""

# ruff: noqa: PTH112, PTH113 - unlike Path's, these tests don't raise for a name that is too long or out of reach
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from tooltare.clients.base import Client
from tooltare.clients.config.entries import read_entry
from tooltare.clients.config.model import ClientConfig, ConfigScope, ConfigSource, Effect, Hook, Rule, ServerEntry
from tooltare.documents import Keys, parse_document, read_document
from tooltare.errors import TooltareError
from tooltare.files import read_bytes
from tooltare.git import project_folders
from tooltare.jsondata import JsonObject, merged, object_at, value_at
from tooltare.markdown import split_front_matter

MAX_TEXT_BYTES = 8 * 2**20  # enough for a bundled plugin
_SERVERS_ALONE = (".mcp.json", "mcp.json", "mcp-config.json")


def read_config(client: Client, folder: Path | None = None, extra: Iterable[ConfigSource] = ()) -> ClientConfig:
    """`extra` holds documents that the client takes on top of its files, such as those of its command line."""
    reader = ConfigReader(client, folder)
    client.read_files(reader)
    for source in extra:
        client.read_source(reader, source)
    return reader.finish()


def read_everywhere(client: Client) -> tuple[ClientConfig, list[ClientConfig]]:
    """The config here, and in each other project that the client remembers."""
    shared: dict[object, Any] = {}

    def read(folder: Path | None) -> ClientConfig:
        reader = ConfigReader(client, folder, shared)
        client.read_files(reader)
        return reader.finish()

    here = read(None)
    return here, [read(folder) for folder in here.projects if folder != here.folder and os.path.isdir(folder)]


class ConfigReader:
    """Collects what a `Client` finds in its files. A file that can't be read is noted, and the others are read."""

    def __init__(self, client: Client, folder: Path | None, shared: dict[object, Any] | None = None) -> None:
        self.client = client
        self.format = client.format
        self.folder = (folder or Path.cwd()).resolve()
        self.folders = project_folders(self.folder)[::-1]  # outermost first
        self.entries: list[ServerEntry] = []
        self.rules: list[Rule] = []
        self.hooks: list[Hook] = []
        self.settings: JsonObject = {}
        self.accepted = False
        self.plugins: dict[str, Path] = {}
        self.projects: list[Path] = []
        self._shared = {} if shared is None else shared
        self.sources: list[ConfigSource] = []
        self._files: list[Path] = []
        self._problems: dict[str, bool] = {}  # and whether each may hide a rule
        self._opaque: list[str] = []

    def finish(self) -> ClientConfig:
        return ClientConfig(
            self.client,
            self.format,
            self.folder,
            tuple(self.entries),
            tuple(self.rules),
            tuple(self.hooks),
            tuple(dict.fromkeys(self._files)),
            tuple(self.sources),
            self.settings,
            self.accepted,
            self.plugins,
            tuple(self.projects),
            tuple(self._problems),
            tuple(problem for problem, hides_rules in self._problems.items() if hides_rules),
            tuple(dict.fromkeys(self._opaque)),
        )

    def document(self, file: Path, read: Callable[[Path], JsonObject] = read_document) -> JsonObject:
        """Empty when the file is missing."""
        if not os.path.isfile(file):
            return {}
        self._files.append(file)
        with self.noting_problems(may_hide_rules=file.name not in _SERVERS_ALONE):
            return self.once(file, lambda: read(file))
        return {}

    def once[T](self, key: object, compute: Callable[[], T]) -> T:
        """What is the same for each of a user's projects, of which there may be hundreds."""
        if key not in self._shared:
            self._shared[key] = compute()
        return cast(T, self._shared[key])

    def embedded(self, source: ConfigSource, text: str, suffix: str = ".json") -> ConfigSource:
        """A document that is held as text inside another."""
        with self.noting_problems():
            return replace(source, document=parse_document(text, Path(f"{source.file}#value{suffix}")))
        return replace(source, document={})

    def text(self, file: Path) -> str | None:
        """Code or prose, which is only searched for names. Empty if the file is missing, None if it can't be read."""
        try:
            data = read_bytes(file, MAX_TEXT_BYTES) if os.path.isfile(file) else b""
        except TooltareError:
            return None
        text = data.decode(json.detect_encoding(data), "replace")
        return None if "\0" in text else text

    def front_matter(self, file: Path) -> str:
        if (text := self.text(file)) is None:
            self.add_opaque(f"{file} can't be read as text")
        return split_front_matter(text or "")[0]

    @contextmanager
    def noting_problems(self, *, may_hide_rules: bool = True) -> Iterator[None]:
        try:
            yield
        except TooltareError as error:
            self._problems[str(error)] = may_hide_rules

    def source(self, file: Path, scope: ConfigScope = "user") -> ConfigSource:
        return ConfigSource(file, scope, self.document(file))

    def in_project(self, *names: str, approved: Callable[[Path], bool] = lambda _: False) -> Iterator[ConfigSource]:
        """The project's files of these names, outermost first."""
        for folder in self.folders:
            for name in names:
                if document := self.document(folder / name):
                    yield ConfigSource(folder / name, "project", document, folder, approved(folder))

    def add_servers(
        self, source: ConfigSource, table: Keys | None = None, known: Mapping[str, str] | None = None
    ) -> None:
        table = self.format.table if table is None else table
        if not isinstance(value_at(source.document, *table) or {}, dict):
            self._problems[f"{source.file}: `{'.'.join(table)}` must map each server's name to its entry."] = False
        for name, raw in object_at(source.document, *table).items():
            if isinstance(raw, dict):
                self.add_server(source, name, raw, (*table, name), known)

    def add_server(
        self, source: ConfigSource, name: str, raw: JsonObject, keys: Keys, known: Mapping[str, str] | None = None
    ) -> None:
        if self.format.merges:
            below = [e for e in self.entries if e.name == name and self.format.loads(e)]
            raw = merged(below[-1].raw, raw) if below else raw
        self.entries.append(read_entry(name, raw, keys, source, self.format, self.folder, known or {}))

    def amend(self, chosen: Callable[[ServerEntry], bool], **changes: Any) -> None:
        self.entries = [replace(entry, **changes) if chosen(entry) else entry for entry in self.entries]

    def add_rule(self, effect: Effect, written: str, file: Path, *globs: str, unless: Iterable[str] = ()) -> None:
        if globs:
            self.rules.append(Rule(effect, written, file, globs, tuple(unless)))

    def add_opaque(self, clause: str) -> None:
        """Note something that may hold rules, and that tooltare has no way to read."""
        self._opaque.append(clause)

    def add_command(self, source: ConfigSource, event: str, command: str, raw: JsonObject, matcher: str = "") -> None:
        self.hooks.append(Hook(event, matcher, command, source.file, source.scope, source.approved, raw))

    def add_settings(self, source: ConfigSource) -> None:
        self.sources.append(source)
        if self.format.loads(source):
            self.settings = merged(self.settings, source.document)

    def every_tool(self, server: str) -> str:
        """The glob for all of a server's tools."""
        return f"{self.format.prefix(server)}*"
