"""Collecting a client's `ClientConfig` from its files."""

# ruff: noqa: PTH112, PTH113 - unlike Path's, these tests don't raise for a name that is too long or out of reach
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from tooltare.clients.base import Client
from tooltare.clients.config.entries import read_entry
from tooltare.clients.config.globs import of_regex
from tooltare.clients.config.model import ClientConfig, ConfigScope, ConfigSource, Effect, Hook, Rule, ServerEntry
from tooltare.documents import Keys, read_document
from tooltare.errors import TooltareError
from tooltare.files import read_bytes
from tooltare.git import project_folders
from tooltare.jsondata import JsonObject, merged, object_at, objects_at, strings_at, value_at
from tooltare.markdown import split_front_matter

MAX_TEXT_BYTES = 2**20  # more is a program that a hook runs, not a script that the user wrote
_SERVERS_ALONE = (".mcp.json", "mcp.json", "mcp-config.json")
_TOOL_EVENT = re.compile("tool(?!selection)|permission|mcp", re.IGNORECASE)
_NAMES = re.compile(r"[\w|, -]+")
_WORD = re.compile(r'"([^"]+)"(\S*)|(\S+)')
_BARE_NAME = re.compile(r"""(?<=["'])[\w-]+(?=["'])|\b[A-Za-z][A-Za-z0-9]*+[_-][\w-]+""")
_ROOT = re.compile(r"\$\{?\w+_(?:PROJECT_DIR|PLUGIN_ROOT)\}?")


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
        self._sources: list[ConfigSource] = []
        self._files: list[Path] = []
        self._problems: dict[str, bool] = {}  # and whether each may hide a rule

    def finish(self) -> ClientConfig:
        return ClientConfig(
            self.client,
            self.format,
            self.folder,
            tuple(self.entries),
            tuple(self.rules),
            tuple(self.hooks),
            tuple(dict.fromkeys(self._files)),
            tuple(self._sources),
            self.settings,
            self.accepted,
            self.plugins,
            tuple(self.projects),
            tuple(self._problems),
            tuple(problem for problem, doubt in self._problems.items() if doubt),
        )

    def document(self, file: Path) -> JsonObject:
        """Empty when the file is missing."""
        if not os.path.isfile(file):
            return {}
        self._files.append(file)
        with self.noting_problems(may_hide_rules=file.name not in _SERVERS_ALONE):
            return self.once(file, lambda: read_document(file))
        return {}

    def once[T](self, key: object, compute: Callable[[], T]) -> T:
        """What is the same for each of a user's projects, of which there may be hundreds."""
        if key not in self._shared:
            self._shared[key] = compute()
        return cast(T, self._shared[key])

    def text(self, file: Path) -> str:
        """Code or prose, which is only searched for names."""
        readable = os.path.isfile(file) and os.access(file, os.R_OK) and file.stat().st_size <= MAX_TEXT_BYTES
        return read_bytes(file).decode("utf-8-sig", "replace").replace("\r\n", "\n") if readable else ""

    def front_matter(self, file: Path) -> str:
        return split_front_matter(self.text(file))[0]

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

    def add_command(self, source: ConfigSource, event: str, command: str, raw: JsonObject, matcher: str = "") -> None:
        self.hooks.append(Hook(event, matcher, command, source.file, source.scope, source.approved, raw))

    def add_settings(self, source: ConfigSource) -> None:
        self._sources.append(source)
        if self.format.loads(source):
            self.settings = merged(self.settings, source.document)

    def every_tool(self, server: str) -> str:
        """The glob for all of a server's tools."""
        return f"{self.format.prefix(server)}*"


def add_hooks(reader: ConfigReader, source: ConfigSource, events: JsonObject, *, plain_is_exact: bool = True) -> None:
    """Add the `hooks` table that most clients share: for each event, groups of a matcher and its handlers.

    With `plain_is_exact`, a matcher of nothing but names and `|` is compared whole, not searched for.
    """
    for event in events:
        for group in objects_at(events, event):
            matcher = "|".join(strings_at(group, "matcher"))
            handlers = objects_at(group, "hooks") if "hooks" in group else [group]
            for handler in handlers:
                command = " ".join(word for key in ("command", "args", "url") for word in strings_at(handler, key))
                reader.add_command(source, event, command, handler, matcher)
                for server in strings_at(handler, "server"):  # the hook is a call to that server
                    reader.add_rule("hook", f"{event}: {server}", source.file, reader.every_tool(server))
                if _TOOL_EVENT.search(event):
                    reader.rules.append(_matcher_rule(matcher, source.file, plain_is_exact))
                    scripts = sorted(_files_named(command, source.project or reader.folder, source.file))
                    code = "\n".join((str(handler), *map(reader.text, scripts)))
                    add_mentions(reader, "hook", source.file, code)
                    if "mcp" in event.lower():
                        _add_bare_mentions(reader, source.file, code)


def add_mentions(reader: ConfigReader, effect: Effect, file: Path, text: str) -> None:
    """Code that sees every call may still pick tools by name, so each name in it counts as a rule."""
    marker = reader.format.tool_prefix.partition("{")[0]
    name = rf"\b{re.escape(marker)}[A-Za-z0-9][\w-]*" if marker else r"""(?<=["'`/^])[A-Za-z][A-Za-z0-9-]*_[\w-]*"""
    for word in dict.fromkeys(re.findall(name, text)):
        reader.add_rule(effect, word, file, f"{word}*")


def _add_bare_mentions(reader: ConfigReader, file: Path, code: str) -> None:
    """An event for MCP calls alone gives the server's name and the tool's apart, so any name may be either."""
    any_server = reader.format.tool_prefix.format("*")
    for word in dict.fromkeys(_BARE_NAME.findall(code)):
        reader.add_rule("hook", word, file, any_server + word, reader.every_tool(word))


def with_its_tools(name: str) -> str:
    """`mcp__server` stands for all of that server's tools."""
    return f"{name}__*" if name.startswith("mcp__") and "__" not in name[5:] and not name.endswith("*") else name


def _matcher_rule(matcher: str, file: Path, plain_is_exact: bool) -> Rule:
    if matcher.strip() in ("", "*"):
        return Rule("hook", "*", file, ("*",))
    if plain_is_exact and _NAMES.fullmatch(matcher):
        return Rule("hook", matcher, file, tuple(with_its_tools(name.strip()) for name in re.split("[|,]", matcher)))
    globs, exact = of_regex(matcher)
    return Rule("hook", matcher, file, globs, exact=exact)


def _files_named(command: str, project: Path, file: Path) -> set[Path]:
    """Each word of a command as a path, from the project and from the plugin or home that `file` is in."""
    words = (_ROOT.sub(".", "".join(parts).strip("'")) for parts in _WORD.findall(command))
    paths = [re.sub(r"^(?:~|\$\{?HOME\}?)(?=/)", lambda _: str(Path.home()), word) for word in words]
    return {folder / path for path in paths for folder in (project, file.parent.parent)}
