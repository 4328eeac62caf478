"""OpenCode's servers, permissions and plugins. It has no way to approve a project."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, override

from tooltare.clients.base import TerminalClient
from tooltare.clients.config.globs import matches
from tooltare.clients.config.managed import managed_preferences
from tooltare.clients.config.model import ClientConfig, ConfigFormat, ConfigSource, Effect
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import from_variable, machine_wide, xdg_config
from tooltare.clients.opencode.plugins import read_folder, read_listed_plugin, read_organisation
from tooltare.documents import parse_document
from tooltare.git import repository_roots
from tooltare.jsondata import JsonObject, as_count, as_string, object_at, objects_at, strings_at, value_at

if TYPE_CHECKING:
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session

NAMES = ("opencode.json", "opencode.jsonc")


def _reshape(raw: JsonObject) -> JsonObject:
    words = raw.get("command")
    command = {"command": words[0], "args": words[1:]} if isinstance(words, list) and words else {}
    return raw | command | {"env": raw.get("environment")}


def _write(entry: JsonObject, variables: list[str]) -> JsonObject:
    environment = {"environment": entry["env"]} if "env" in entry else {}
    return {"command": [entry["command"], *entry["args"]], **environment}


def home() -> Path:
    return xdg_config() / "opencode"


class OpenCode(TerminalClient):
    name = "opencode"
    title = "OpenCode"
    project_folder = ".opencode"
    session_headers = ("x-session-id",)
    signs = (".opencode", "opencode.json", "opencode.jsonc")
    home = staticmethod(home)
    core_tools = ("read", "edit", "write", "apply_patch", "glob", "grep", "list", "bash")
    skill_tool = "skill"
    agent_tools = ("task",)
    ask_tools = ("question",)
    optional_tool_tokens = 1800
    builtin_groups = {
        "files": ("read", "edit", "glob", "grep", "list", "lsp"),  # `edit` stands for `write` and `apply_patch` too
        "shell": ("bash",),
        "web": ("webfetch", "websearch", "codesearch"),
        "agents": ("task",),
        "planning": ("todowrite", "todoread", "question"),
    }
    format = ConfigFormat(
        table=("mcp",),
        syntax=(r"\{env:([A-Za-z_]\w*)\}", r"\{file:[^}]*\}"),
        tool_prefix="{}_",
        merges=True,
        starts_in_project=True,
        output_cut=45_000,
        gateway_keys={"type": "local"},
        timeout_keys=("timeout",),
        reshape=_reshape,
        write=_write,
    )

    @override
    def user_file(self) -> Path:
        return next((home() / name for name in reversed(NAMES) if (home() / name).exists()), home() / NAMES[0])

    @override
    def read_files(self, reader: ConfigReader) -> None:
        own = [home(), Path.home() / ".opencode", from_variable("OPENCODE_CONFIG_DIR", home())]
        first = [
            *(home() / name for name in ("config.json", *NAMES)),
            from_variable("OPENCODE_CONFIG", self.user_file()),
        ]
        for file in dict.fromkeys(first):
            self.read_source(reader, reader.source(file))
        if not repository_roots(reader.folder):  # then it looks in every folder above, the home too
            above = (reader.folder, *reader.folder.parents)
            reader.folders = [folder for folder in reversed(above) if folder != Path.home().resolve()]
            for name in NAMES if Path.home().resolve() in above else ():
                self.read_source(reader, reader.source(Path.home() / name, "local"))
        for source in reader.in_project(*NAMES, *(f".opencode/{name}" for name in NAMES)):
            self.read_source(reader, source)
        for file in dict.fromkeys(folder / name for folder in own for name in NAMES if folder != home()):
            self.read_source(reader, reader.source(file))
        for variable, key in (("OPENCODE_CONFIG_CONTENT", None), ("OPENCODE_PERMISSION", "permission")):
            with reader.noting_problems():
                document = parse_document(os.environ.get(variable, ""), Path(variable))
                document = {key: document} if key and document else document
                self.read_source(reader, ConfigSource(Path(variable), "named", document))
        managed = machine_wide(linux="opencode", macos="opencode", windows="opencode")
        for name in NAMES:
            self.read_source(reader, reader.source(managed / name, "managed"))
        for source in managed_preferences(reader, "ai.opencode.managed"):
            self.read_source(reader, source)
        read_organisation(reader)
        for folder in dict.fromkeys(own):
            read_folder(reader, ConfigSource(folder, "user", {}))
        for folder in reader.folders:
            read_folder(reader, ConfigSource(folder / ".opencode", "project", {}, folder, approved=False))

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_settings(source)
        _add_servers(reader, source)
        for key in ("plugin", "plugins"):
            listed = source.document.get(key) or []
            for plugin in listed if isinstance(listed, list) else [listed]:  # a name, or a name with its options
                reader.add_command(source, "plugin", str(plugin), {key: plugin})
                for spec in strings_at({key: plugin}, key)[:1] or strings_at(plugin, "package"):
                    read_listed_plugin(reader, source, spec)
        for glob, action in _permissions(source.document):
            if action in ("deny", "ask"):
                effect: Effect = "deny" if action == "deny" else "ask"
                reader.add_rule(effect, glob, source.file, glob)
            elif action != "allow":
                reader.add_rule("conditional", glob, source.file, glob)
            # The last rule that matches wins. A project that nobody approved relaxes nothing.
            if action in ("allow", "ask") and source.approved:
                _except(reader, glob)
        for key in ("agent", "agents", "mode"):
            for agent, table in object_at(source.document, key).items():
                for glob in (glob for glob, _ in _permissions(table) if glob != "*"):
                    reader.add_rule("conditional", f"{key}.{agent}: {glob}", source.file, glob)

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.opencode.prompt import OpenCodeSources

        return OpenCodeSources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.opencode.prompt import OpenCodeMarkers

        return OpenCodeMarkers()

    @override
    def context_limit(self, config: ClientConfig, model: str | None = None) -> int | None:
        provider, _, name = (model or as_string(config.settings.get("model"))).partition("/")
        return as_count(value_at(config.settings, "provider", provider, "models", name, "limit", "context")) or None

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.opencode.launch import OpenCodeLaunchBuilder

        return OpenCodeLaunchBuilder(self, command, scratch, folder)

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.opencode import transcripts

        return transcripts.sessions(self, since)

    @override
    def user_prompts(self, session: Session) -> Iterator[tuple[float, str]]:
        from tooltare.clients.opencode import transcripts

        return transcripts.user_prompts(session)


def _add_servers(reader: ConfigReader, source: ConfigSource) -> None:
    """It also takes the layout of its next version, where `mcp` holds `servers` and `timeout`."""
    table = object_at(source.document, "mcp")
    sections = [key for key in ("servers", "timeout") if not _is_entry(object_at(table, key))]
    if "servers" in sections:
        reader.add_servers(source, ("mcp", "servers"))
    flat = {name: raw for name, raw in table.items() if name not in sections}
    reader.add_servers(replace(source, document={"mcp": flat}) if table else source)


def _is_entry(table: JsonObject) -> bool:
    return any(not isinstance(table.get(key, {}), dict) for key in ("type", "enabled"))


def _permissions(table: object) -> list[tuple[str, object]]:
    """Each glob with its action, in the order that OpenCode tries them."""
    switches = {glob: "allow" if on else "deny" for glob, on in object_at(table, "tools").items()}
    permission = value_at(table, "permission")
    actions = switches | ({"*": permission} if isinstance(permission, str) else object_at(permission))
    rules = [(glob, value_at(act, "*") if list(object_at(act)) == ["*"] else act) for glob, act in actions.items()]
    for rule in objects_at(table, "permissions"):  # the layout of its next version
        rules.append(
            (as_string(rule.get("action")), rule.get("effect") if rule.get("resource") in (None, "*") else rule)
        )
    return rules


def _except(reader: ConfigReader, glob: str) -> None:
    """Only an exception inside a deny is kept. One around it could have moved ahead of it when the files merged."""
    for index, rule in enumerate(reader.rules):
        if rule.effect == "deny" and any(matches(denied, glob) for denied in rule.globs):
            reader.rules[index] = replace(rule, unless=(*rule.unless, glob))
