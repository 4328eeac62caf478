"""Claude Code's servers, permissions and hooks: the user's, the project's, its plugins' and the administrator's."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, override

from tooltare.clients.base import TerminalClient
from tooltare.clients.config.hooks import (
    add_hook_rules,
    add_hooks,
    add_mentions,
    markdown_files,
    read_front_matter,
    with_its_tools,
)
from tooltare.clients.config.managed import managed_preferences, registry_policies
from tooltare.clients.config.model import BRACES, ClientConfig, ConfigFormat, ConfigSource, Effect
from tooltare.clients.config.reader import ConfigReader, read_config
from tooltare.clients.folders import by_system, from_variable
from tooltare.git import repository_roots
from tooltare.jsondata import JsonObject, as_count, as_string, object_at, objects_at, strings_at, value_at

if TYPE_CHECKING:
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder, HookTest
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session
    from tooltare.models.saved import SavedRequest

# Settings other than hooks whose value is a command that the client runs.
COMMAND_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper", "statusLine")
# What `deniedMcpServers` takes. Some versions reject the whole file for a name with other characters.
DENIABLE_NAME = re.compile(r"[A-Za-z0-9_-]+")
# Settings that judge servers in a way that can't be followed behind the gateway: by a list of names, commands and
# URLs, or by a program that prints more settings.
_OPAQUE_SETTINGS = ("allowedMcpServers", "policyHelper", "policyHelpers")
_ENTRY_POLICIES: dict[str, Effect] = {"always_deny": "deny", "blocked": "deny", "always_ask": "ask", "ask": "ask"}
_WINDOWS_POLICIES_IN_WSL = Path("/mnt/c/Program Files/ClaudeCode")


def home() -> Path:
    return from_variable("CLAUDE_CONFIG_DIR", Path.home() / ".claude")


def managed_folder() -> Path:
    return by_system(
        linux=Path("/etc/claude-code"),
        macos=Path("/Library/Application Support/ClaudeCode"),
        windows=from_variable("PROGRAMFILES", Path("C:/Program Files")) / "ClaudeCode",
    )


class ClaudeCode(TerminalClient):
    name = "claude"
    title = "Claude Code"
    config_names = (".mcp.json", ".claude.json")
    home_variable = "CLAUDE_CONFIG_DIR"
    preview_bytes = 2_000
    session_headers = ("x-claude-code-session-id",)
    agent_headers = ("x-claude-code-agent-id",)
    signs = ("CLAUDE.md", "CLAUDE.local.md", ".claude", ".mcp.json")
    home = staticmethod(home)
    core_tools = ("Read", "Edit", "Write", "Glob", "Grep", "Bash", "PowerShell")
    skill_tool = "Skill"
    agent_tools = ("Agent", "Task", "SendMessage", "TaskStop", "ListAgents")
    ask_tools = ("AskUserQuestion",)
    search_tool = "ToolSearch"
    optional_tool_tokens = 5000
    unattended_flag = "--allowedTools=mcp__tooltare__retrieve_tools,mcp__tooltare__call_tool_read"
    builtin_groups = {
        "files": ("Read", "Edit", "Write"),
        "shell": ("Bash", *(["PowerShell"] if sys.platform == "win32" else [])),
        "web": ("WebFetch", "WebSearch"),
        "agents": ("Agent", "SendMessage", "TaskStop"),
        "planning": (
            *("EnterPlanMode", "ExitPlanMode", "AskUserQuestion"),
            *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
        ),
    }
    format = ConfigFormat(
        syntax=(BRACES,),
        starts_in_project=True,
        defers=True,
        output_cut=50_000,
        gateway_keys={"type": "stdio"},
        always_load={"alwaysLoad": True},
    )

    @override
    def user_file(self) -> Path:
        return from_variable("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        user = reader.source(self.user_file())
        projects = object_at(user.document, "projects")
        keys_by_folder = reader.once("projects", lambda: {Path(key): key for key in projects})
        reader.projects = list(keys_by_folder)
        roots = repository_roots(reader.folder)
        keys = [keys_by_folder[folder] for folder in dict.fromkeys((*roots, reader.folder)) if folder in keys_by_folder]
        remembered = [object_at(projects, key) for key in keys]
        # Its trust in a folder covers those below it, as far as the next repository.
        covering = (object_at(projects, keys_by_folder.get(f, "")) for f in (*roots, *reader.folders, reader.folder))
        reader.accepted = any(project.get("hasTrustDialogAccepted") is True for project in covering)

        settings = list(_settings_files(reader, roots))
        for source in settings:
            _take_settings(reader, source)
        _read_plugins(reader)
        reader.add_servers(user)
        for folder in reversed((reader.folder, *reader.folder.parents)):
            file = folder / ".mcp.json"
            reader.add_servers(ConfigSource(file, "project", reader.document(file), folder, approved=False))
        for key in keys:
            project = roots[-1] if Path(key) in roots else Path(key)  # in a worktree they start there
            reader.add_servers(replace(user, scope="local", project=project), ("projects", key, "mcpServers"))
        reader.add_servers(reader.source(managed_folder() / "managed-mcp.json", "managed"))
        for source in (source for source in settings if source.scope == "managed"):
            reader.add_servers(source, ("managedMcpServers",))
        _apply_choices(reader, remembered, settings)
        _add_entry_policies(reader)
        for folder in (home(), *(folder / ".claude" for folder in (*reader.folders, managed_folder()))):
            _read_agents_and_skills(reader, folder)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_servers(source)
        _take_settings(reader, source)
        _add_entry_policies(reader)

    @override
    def always_asks(self, definition: JsonObject) -> bool:
        return value_at(definition, "_meta", "anthropic/requiresUserInteraction") is True

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.claude_code.prompt import ClaudeCodeSources

        return ClaudeCodeSources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.claude_code.prompt import ClaudeCodeMarkers

        return ClaudeCodeMarkers()

    @override
    def context_limit(self, config: ClientConfig, model: str | None = None) -> int | None:
        name = "CLAUDE_CODE_MAX_CONTEXT_TOKENS"
        text = str(object_at(config.settings, "env").get(name, os.environ.get(name, ""))).strip()
        return (as_count(int(text)) or None) if text.isdecimal() else None

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.claude_code.launch import ClaudeCodeLaunchBuilder

        return ClaudeCodeLaunchBuilder(self, command, scratch, folder)

    @override
    def hook_test(self) -> HookTest:
        from tooltare.clients.claude_code.hook_check import ClaudeCodeHookTest

        return ClaudeCodeHookTest(read_config(self))

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.claude_code import transcripts

        return transcripts.sessions(since)

    @override
    def user_prompts(self, session: Session) -> Iterator[tuple[float, str]]:
        from tooltare.clients.claude_code import transcripts

        return transcripts.user_prompts(session)

    @override
    def is_transcript(self, row: JsonObject) -> bool:
        kind = as_string(row.get("type"))
        in_session = bool(kind) and ("sessionId" in row or "leafUuid" in row)
        return in_session or kind.startswith(("api-request", "file-history-"))

    @override
    def first_request(self, rows: Iterable[JsonObject]) -> SavedRequest:
        from tooltare.clients.claude_code import transcripts

        return transcripts.first_request(rows)

    @override
    def hook_variables(self, project: Path, plugin: Path | None) -> dict[str, str]:
        return {"CLAUDE_PROJECT_DIR": str(project)} | ({"CLAUDE_PLUGIN_ROOT": str(plugin)} if plugin else {})


def add_permissions(reader: ConfigReader, file: Path, permissions: JsonObject) -> None:
    effects: tuple[Effect, ...] = ("deny", "ask")
    for effect in effects:
        for written in strings_at(permissions, effect):
            name, _, condition = written.strip().partition("(")
            conditional = condition not in ("", ")", "*)")
            reader.add_rule("conditional" if conditional else effect, written, file, with_its_tools(name))


def _settings_files(reader: ConfigReader, roots: list[Path]) -> Iterator[ConfigSource]:
    yield reader.source(home() / "settings.json")
    if reader.folder == Path.home().resolve():  # there the project's files are the user's own
        files = (Path.home() / ".claude" / name for name in ("settings.json", "settings.local.json"))
        yield from (reader.source(file, "local") for file in files if file != home() / "settings.json")
    for main_checkout in roots[:-1]:
        file = main_checkout / ".claude/settings.local.json"
        if document := reader.document(file):
            yield ConfigSource(file, "project", document, main_checkout, reader.accepted)
    # A repository can bring a `settings.local.json` too.
    names = (".claude/settings.json", ".claude/settings.local.json")
    yield from reader.in_project(*names, approved=lambda _: reader.accepted)
    yield from _managed_settings(reader)


def _managed_settings(reader: ConfigReader) -> Iterator[ConfigSource]:
    """Claude Code may use only the highest of these sources. The rules of all of them count here."""

    def in_folder(folder: Path) -> list[ConfigSource]:
        files = (folder / "managed-settings.json", *sorted(folder.glob("managed-settings.d/*.json")))
        return [reader.source(file, "managed") for file in files]

    yield from in_folder(managed_folder())
    from_windows = in_folder(_WINDOWS_POLICIES_IN_WSL) if "WSL_DISTRO_NAME" in os.environ else []
    if any(source.document.get("wslInheritsWindowsSettings") for source in from_windows):
        yield from from_windows
    yield from managed_preferences(reader, "com.anthropic.claudecode")
    for policy in registry_policies(reader, "ClaudeCode"):
        yield from (reader.embedded(policy, text) for text in strings_at(policy.document, "Settings"))
    yield reader.source(home() / "remote-settings.json", "managed")  # its copy of the organisation's settings


def _take_settings(reader: ConfigReader, source: ConfigSource) -> None:
    document = source.document
    reader.add_settings(source)
    add_permissions(reader, source.file, object_at(document, "permissions"))
    add_hooks(reader, source, object_at(document, "hooks"))
    for key in COMMAND_SETTINGS:
        for command in strings_at(document, key) or strings_at(document, key, "command"):
            reader.add_command(source, key, command, {key: command})
    barred = objects_at(document, "deniedMcpServers")
    for name in (name for item in barred for name in strings_at(item, "serverName")):
        reader.add_rule("deny", f"deniedMcpServers: {name}", source.file, reader.every_tool(name))
    by_command_or_url = ["deniedMcpServers"] if any("serverName" not in item for item in barred) else []
    for key in (*(key for key in _OPAQUE_SETTINGS if document.get(key) is not None), *by_command_or_url):
        reader.add_rule("conditional", key, source.file, "mcp__*")


def _add_entry_policies(reader: ConfigReader) -> None:
    """An entry can carry a policy for each of its tools."""
    for entry in reader.entries:
        listed = {as_string(tool.get("name")): tool.get("permission_policy") for tool in objects_at(entry.raw, "tools")}
        for tool, policy in (listed | object_at(entry.raw, "toolPermissions")).items():
            if effect := _ENTRY_POLICIES.get(as_string(policy)):
                reader.add_rule(effect, f"{tool}: {policy}", entry.file, reader.format.spell(entry.name, tool))


def _apply_choices(reader: ConfigReader, remembered: list[JsonObject], settings: list[ConfigSource]) -> None:
    """A project's own settings approve its servers only once the user has accepted the project."""
    approving = [*remembered, *(source.document for source in settings if source.approved)]
    everything = any(table.get("enableAllProjectMcpServers") is True for table in approving)
    approved = {name for table in approving for name in strings_at(table, "enabledMcpjsonServers")}
    refusing = [*remembered, *(source.document for source in settings)]
    refused = {name for table in refusing for name in strings_at(table, "disabledMcpjsonServers")}
    off = {name for table in remembered for name in strings_at(table, "disabledMcpServers")}
    reader.amend(lambda entry: entry.scope == "project" and (everything or entry.name in approved), approved=True)
    reader.amend(lambda entry: entry.name in off or (entry.scope == "project" and entry.name in refused), enabled=False)


def _read_plugins(reader: ConfigReader) -> None:
    installed = reader.document(home() / "plugins/installed_plugins.json")
    for plugin, enabled in object_at(reader.settings, "enabledPlugins").items():
        copies = objects_at(installed, "plugins", plugin) or [object_at(installed, "plugins", plugin)]
        here = [c for c in copies if all(map(reader.folder.is_relative_to, strings_at(c, "projectPath")))]
        roots = [Path(path) for copy in here for path in strings_at(copy, "installPath")]
        if enabled and roots:
            reader.plugins[plugin] = roots[-1]
            _read_plugin(reader, plugin, roots[-1])


def _read_plugin(reader: ConfigReader, plugin: str, root: Path) -> None:
    manifest = reader.source(root / ".claude-plugin/plugin.json", "plugin")
    data = home() / "plugins/data" / reader.format.spell_name(plugin.replace("@", "-"))
    known = {"CLAUDE_PLUGIN_ROOT": str(root), "CLAUDE_PLUGIN_DATA": str(data)}

    def parts(key: str, usual: str) -> list[ConfigSource]:
        files = dict.fromkeys(root / name for name in (usual, *strings_at(manifest.document, key)))
        inline = replace(manifest, document=object_at(manifest.document, key))
        return [*(reader.source(file, "plugin") for file in files if file.suffix == ".json"), inline]

    for source in parts("mcpServers", ".mcp.json"):
        table = ("mcpServers",) if "mcpServers" in source.document else ()
        for name in object_at(source.document, *table):
            if raw := object_at(source.document, *table, name):
                reader.add_server(source, f"plugin:{plugin.partition('@')[0]}:{name}", raw, (*table, name), known)
    for source in parts("hooks", "hooks/hooks.json"):
        add_hooks(reader, source, object_at(source.document, "hooks") or source.document)
    name, _, marketplace = plugin.partition("@")
    listing = reader.source(home() / "plugins/marketplaces" / marketplace / ".claude-plugin/marketplace.json", "plugin")
    declared = [manifest.document, *(e for e in objects_at(listing.document, "plugins") if e.get("name") == name)]
    for entry in declared[1:]:  # a marketplace can declare what the plugin's own manifest would
        add_hook_rules(reader, manifest, object_at(entry, "hooks", "hooks") or object_at(entry, "hooks"))
    keys = ("agents", "commands", "skills")
    _read_agents_and_skills(
        reader, root, *(root / path for e in declared for key in keys for path in strings_at(e, key))
    )


def _read_agents_and_skills(reader: ConfigReader, folder: Path, *more: Path) -> None:
    """The tool lists and hooks in their front matter are rules by name too. `more` are other files and folders."""

    def find() -> list[Path]:
        nested = markdown_files(folder / "agents", folder / "commands", *more)
        return [*nested, *sorted(folder.glob("skills/*/SKILL.md")), *(path for path in more if path.suffix == ".md")]

    files = reader.once(("agents and skills", folder), find)
    for file, text in read_front_matter(reader, files, "tools", "disallowedTools", "disallowed-tools"):
        add_mentions(reader, "conditional", file, text)


def add_borrowed_hooks(reader: ConfigReader) -> None:
    """Add the rules of Claude Code's hooks, for another client that runs them too."""
    user = reader.source(Path.home() / ".claude/settings.json")
    for source in (user, *reader.in_project(".claude/settings.json", ".claude/settings.local.json")):
        add_hook_rules(reader, source, object_at(source.document, "hooks"))
