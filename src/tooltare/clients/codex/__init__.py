"""Codex's servers, approval modes and hooks."""

from __future__ import annotations

import base64
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, override

from tooltare.clients.base import TerminalClient
from tooltare.clients.config.hooks import add_hook_rules, add_hooks
from tooltare.clients.config.managed import managed_preferences
from tooltare.clients.config.model import ClientConfig, ConfigFormat, ConfigSource
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import from_variable, machine_wide
from tooltare.errors import TooltareError
from tooltare.git import repository_roots
from tooltare.jsondata import JsonObject, as_count, object_at, objects_at, strings_at, value_at

if TYPE_CHECKING:
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session
    from tooltare.models.saved import SavedRequest

_NETWORK = re.compile("(?:HTTPS?|ALL|NO)_PROXY|SSL_CERT_(?:FILE|DIR)", re.IGNORECASE)
_BASICS = "HOME|PATH|LANG|SHELL|USER|TMPDIR|TE?MP|USERPROFILE|(?:LOCAL)?APPDATA|SYSTEMROOT"  # every server gets these
# The approval modes that leave the question to the tool's annotations, or never ask.
_NOT_ASKING = (None, "auto", "approve")


def _reshape(raw: JsonObject) -> JsonObject:
    """Codex expands nothing in its strings. It has keys that name variables instead."""
    passed = strings_at(raw, "env_vars")
    passed += [name for item in objects_at(raw, "env_vars") for name in strings_at(item, "name")]
    headers = {header: f"${{{name}:-}}" for header, name in object_at(raw, "env_http_headers").items()}
    if token := raw.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    references = {"env": {name: f"${{{name}:-}}" for name in passed}, "headers": headers}
    return raw | {"headers": raw.get("http_headers"), "references": references}


def _write(entry: JsonObject, variables: list[str]) -> JsonObject:
    """Codex gives a server hardly any variable that its entry doesn't name."""
    network = [name for name in sorted(os.environ) if _NETWORK.fullmatch(name)]
    return entry | {"env_vars": list(dict.fromkeys((*variables, "TOOLTARE", "TOOLTARE_LANE", *network)))}


def home() -> Path:
    return from_variable("CODEX_HOME", Path.home() / ".codex")


def managed_folder() -> Path:
    return machine_wide(linux="codex", macos="/etc/codex", windows="OpenAI/Codex")


class Codex(TerminalClient):
    name = "codex"
    title = "Codex"
    project_folder = ".codex"
    home_variable = "CODEX_HOME"
    assumed_model = "gpt-5"
    deferral_is_optional = False
    transcripts_name_builtins = False
    session_headers = ("session-id", "session_id")
    agent_headers = ("thread-id",)
    signs = (".codex",)
    home = staticmethod(home)
    core_tools = ("exec", "wait", "exec_command", "write_stdin", "shell", "shell_command", "apply_patch", "view_image")
    agent_tools = ("spawn_agent", "send_input", "send_message", "followup_task", "wait_agent", "list_agents")
    ask_tools = ("request_user_input",)
    search_tool = "tool_search"
    undeferred_tool_tokens = 35  # a declaration inside its `exec` tool
    optional_tool_tokens = 1500
    builtin_groups = {
        "files": ("view_image",),
        "shell": ("exec_command",),
        "web": ("web_search",),
        "agents": ("spawn_agent",),
        "planning": ("update_plan", "create_goal"),
    }
    format = ConfigFormat(
        table=("mcp_servers",),
        forbidden=r"[^A-Za-z0-9_]",
        merges=True,
        gated=True,
        starts_in_project=True,
        defers=True,
        output_cut=12_000,  # on a model that it doesn't know; its own get more
        withholds=f"(?i)(?!(?:{_BASICS}|{_NETWORK.pattern})$)",
        gateway_keys={"required": True, "startup_timeout_sec": 120},
        always_load={"omit_tools_from": ["deferred"]},
        timeout_keys=("startup_timeout_sec", "tool_timeout_sec"),
        reshape=_reshape,
        write=_write,
    )

    @override
    def user_file(self) -> Path:
        return home() / "config.toml"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        user = reader.source(self.user_file())
        projects = object_at(user.document, "projects")
        levels = {Path(key): value_at(item, "trust_level") for key, item in projects.items()}
        reader.projects = list(levels)
        roots = repository_roots(reader.folder)[::-1]

        def trusted(folder: Path) -> bool:
            return next((levels[place] for place in (folder, *roots) if place in levels), None) == "trusted"

        reader.accepted = trusted(reader.folder)
        self.read_source(reader, reader.source(managed_folder() / "config.toml", "managed"))
        self.read_source(reader, user)
        self.read_source(reader, reader.source(home() / "hooks.json"))
        for source in reader.in_project(".codex/config.toml", ".codex/hooks.json", approved=trusted):
            if source.file.parent != home():
                self.read_source(reader, source)
        for source in _managed_layers(reader, "config"):
            self.read_source(reader, source)
        for source in _managed_layers(reader, "requirements"):
            add_hooks(reader, source, object_at(source.document, "hooks"))
            if "mcp_servers" in source.document:  # an allowlist, which judges a server by its command or URL
                reader.add_rule("conditional", "mcp_servers", source.file, "mcp__*")
        _read_profiles_and_roles(reader)
        _read_plugins(reader)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_settings(source)
        reader.add_servers(source)
        add_hooks(reader, source, object_at(source.document, "hooks"))
        for name, raw in object_at(source.document, "mcp_servers").items():
            if (mode := value_at(raw, "default_tools_approval_mode")) not in _NOT_ASKING:
                written = f"{name}.default_tools_approval_mode = {mode}"
                reader.add_rule("ask", written, source.file, reader.every_tool(name))
            for tool, table in object_at(raw, "tools").items():
                if (mode := value_at(table, "approval_mode")) not in _NOT_ASKING:
                    written = f"{name}.tools.{tool}.approval_mode = {mode}"
                    reader.add_rule("ask", written, source.file, self.format.spell(name, tool))

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.codex.prompt import CodexSources

        return CodexSources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.codex.prompt import CodexMarkers

        return CodexMarkers()

    @override
    def context_limit(self, config: ClientConfig, model: str | None = None) -> int | None:
        return as_count(config.settings.get("model_context_window")) or None

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.codex.launch import CodexLaunchBuilder

        return CodexLaunchBuilder(self, command, scratch, folder)

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.codex import transcripts

        return transcripts.sessions(since)

    @override
    def user_prompts(self, session: Session) -> Iterator[tuple[float, str]]:
        from tooltare.clients.codex import transcripts

        return transcripts.user_prompts(session)

    @override
    def is_transcript(self, row: JsonObject) -> bool:
        return row.get("type") == "session_meta" and "payload" in row

    @override
    def first_request(self, rows: Iterable[JsonObject]) -> SavedRequest:
        from tooltare.clients.codex import transcripts

        return transcripts.first_request(rows)

    @override
    def can_defer(self, model: str) -> bool:
        """Only the models in its own catalogue get a tool search."""
        return model.startswith("gpt-") and "oss" not in model

    @override
    def deferred_name(self, server: str, tool: str) -> str:
        return self.format.prefix(server)

    @override
    def deferred_instructions(self, instructions: str) -> str:
        return instructions.partition("\n")[0][:250]


def _managed_layers(reader: ConfigReader, kind: Literal["config", "requirements"]) -> Iterator[ConfigSource]:
    """An administrator's layers of one kind: a file, macOS's managed preferences, and a copy of those in the cloud."""
    yield reader.source(
        managed_folder() / ("managed_config.toml" if kind == "config" else "requirements.toml"), "managed"
    )
    if kind == "config" and sys.platform == "win32":
        yield reader.source(home() / "managed_config.toml", "managed")
    for profile in managed_preferences(reader, "com.openai.codex"):
        for encoded in strings_at(profile.document, f"{kind}_toml_base64"):
            with reader.noting_problems():
                yield reader.embedded(profile, _from_base64(encoded, profile.file), ".toml")
    cache = reader.source(home() / "cloud-config-bundle-cache.json", "managed")
    groups = object_at(cache.document, "signed_payload", "bundle", f"{kind}_toml")
    yield from (reader.embedded(cache, text, ".toml") for text in _fragments(groups))


def _fragments(value: object) -> Iterator[str]:
    """The `contents` of each fragment of a cloud bundle, however its versions group them."""
    yield from strings_at(value, "contents")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _fragments(inner)


def _from_base64(encoded: str, file: Path) -> str:
    try:
        return base64.b64decode(encoded).decode()
    except ValueError as error:
        raise TooltareError(f"{file} holds settings that are not valid Base64.") from error


def _read_profiles_and_roles(reader: ConfigReader) -> None:
    """A profile or a subagent's role applies only at times. Codex fails if one amends a server that has gone."""
    files = [*home().glob("*.config.toml")]
    for folder in (home(), *(folder / ".codex" for folder in reader.folders)):
        files += folder.glob("agents/**/*.toml")
    for source in reader.sources:
        roles = object_at(source.document, "agents").values()
        names = [name for role in roles for name in strings_at(role, "config_file")]
        files += [source.file.parent / os.path.expanduser(name) for name in names]  # noqa: PTH111 - it never raises
    for source in map(reader.source, sorted(set(files))):
        add_hook_rules(reader, source, object_at(source.document, "hooks"))
        for name in object_at(source.document, "mcp_servers"):
            reader.add_rule("conditional", f"mcp_servers.{name}", source.file, reader.every_tool(name))


def _read_plugins(reader: ConfigReader) -> None:
    """An enabled plugin's hooks see the calls of every server."""
    for plugin, table in object_at(reader.settings, "plugins").items():
        name, _, marketplace = plugin.partition("@")
        versions = (
            [] if value_at(table, "enabled") is False else (home() / "plugins/cache" / marketplace / name).glob("*")
        )
        for root in sorted(versions):
            for manifest in (reader.source(root / f".{kind}-plugin/plugin.json") for kind in ("codex", "claude")):
                files = (root / file for file in ("hooks/hooks.json", *strings_at(manifest.document, "hooks")))
                for source in (manifest, *map(reader.source, files)):
                    events = object_at(source.document, "hooks")
                    add_hook_rules(reader, source, object_at(events, "hooks") or events)
