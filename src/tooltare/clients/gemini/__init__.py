"""Gemini CLI's servers, extensions, policies and hooks."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, override

from tooltare.clients.base import TerminalClient
from tooltare.clients.config import model
from tooltare.clients.config.hooks import add_hooks, add_mentions, markdown_files, read_front_matter
from tooltare.clients.config.model import ClientConfig, ConfigFormat, ConfigSource, Effect, Rule
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import from_variable, machine_wide
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_string, object_at, objects_at, strings_at, value_at

if TYPE_CHECKING:
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session

_MAX_NAME_CHARS = 63
_CONDITIONS = ("argsPattern", "toolAnnotations", "modes", "interactive", "subagent")


def _reshape(raw: JsonObject) -> JsonObject:
    if raw.get("authProviderType") not in (None, "dynamic_discovery"):
        raise TooltareError("the client signs in to it with Google credentials")
    return raw


def home() -> Path:
    return from_variable("GEMINI_CLI_HOME", Path.home()) / ".gemini"


def managed_folder() -> Path:
    return machine_wide(linux="gemini-cli", macos="GeminiCli", windows="gemini-cli")


class GeminiCLI(TerminalClient):
    name = "gemini"
    title = "Gemini CLI"
    project_folder = ".gemini"
    config_names = ("settings.json",)
    home_variable = "GEMINI_CLI_HOME"
    rejects_bare_json = True
    assumed_model = "gemini"
    tool_tokens = 50  # a parameter of its own
    signs = ("GEMINI.md", ".gemini")
    home = staticmethod(home)
    core_tools = ("read_file", "write_file", "replace", "glob", "grep_search", "list_directory", "run_shell_command")
    skill_tool = "activate_skill"
    agent_tools = ("invoke_agent",)
    ask_tools = ("ask_user",)
    optional_tool_tokens = 700
    unattended_flag = "--allowed-tools=mcp_tooltare_retrieve_tools,mcp_tooltare_call_tool_read"
    builtin_groups = {
        "files": ("read_file", "read_many_files", "write_file", "replace", "glob", "grep_search", "list_directory"),
        "shell": ("run_shell_command", "list_background_processes", "read_background_output"),
        "web": ("google_web_search", "web_fetch"),
        "agents": ("invoke_agent",),
        "planning": ("enter_plan_mode", "write_todos", "update_topic", "ask_user"),
    }
    format = ConfigFormat(
        syntax=(model.BRACES, model.BARE, r"\$\{(/)\}", *([model.PERCENT] if sys.platform == "win32" else [])),
        tool_prefix="mcp_{}_",
        forbidden=r"[^A-Za-z0-9_.:-]",
        gated=True,
        starts_in_project=True,
        output_cut=40_000,
        withholds="(?i).*(?:TOKEN|SECRET|PASSWORD|KEY|AUTH|CREDENTIAL)",
        timeout_keys=("timeout",),
        reshape=_reshape,
        write=model.passing("${{{}}}"),
    )

    @override
    def user_file(self) -> Path:
        return home() / "settings.json"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        system = managed_folder()
        levels = reader.document(from_variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH", home() / "trustedFolders.json"))
        reader.projects = [Path(key) for key in levels]
        unchecked = value_at(reader.document(self.user_file()), "security", "folderTrust", "enabled") is False
        reader.accepted = unchecked or _trusted(reader.folder, levels)
        reader.folders = [folder for folder in reader.folders if folder == reader.folder]  # it doesn't look upwards
        for folder in sorted(home().glob("extensions/*/")):
            _read_extension(reader, folder)
        defaults = from_variable("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", system / "system-defaults.json")
        self.read_source(reader, reader.source(defaults, "managed"))
        self.read_source(reader, reader.source(self.user_file()))
        for source in reader.in_project(".gemini/settings.json", approved=lambda _: reader.accepted):
            self.read_source(reader, source)
        overrides = from_variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH", system / "settings.json")
        self.read_source(reader, reader.source(overrides, "managed"))
        extra = strings_at(reader.settings, "policyPaths") + strings_at(reader.settings, "adminPolicyPaths")
        for place in (home() / "policies", system / "policies", *(Path(path).expanduser() for path in extra)):
            read_policies(reader, place)
        for folder in (home(), *(folder / ".gemini" for folder in reader.folders)):
            _read_agents(reader, folder)
        for folder in reader.folders:  # some versions ignore a project's policies
            read_policies(reader, folder / ".gemini/policies")
        switches = reader.document(home() / "mcp-server-enablement.json")
        reader.amend(lambda entry: value_at(switches, entry.name.lower(), "enabled") is False, enabled=False)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        document, file = source.document, source.file
        reader.add_settings(source)
        reader.add_servers(source)
        add_hooks(reader, source, object_at(document, "hooks"), plain_is_exact=False)
        for keys in (("tools", "discoveryCommand"), ("mcp", "serverCommand")):
            for command in strings_at(document, *keys):
                reader.add_command(source, keys[1], command, {keys[1]: command})
        _add_excludes(reader, file, strings_at(document, "tools", "exclude") + strings_at(document, "excludeTools"))
        if value_at(document, "tools", "core") is not None:  # every other tool is denied, even a trusted server's
            kept = strings_at(document, "tools", "core") + strings_at(reader.settings, "tools", "allowed")
            reader.add_rule("deny", "tools.core", file, "mcp_*", unless=map(_uncut, kept))
        for agent in object_at(document, "agents", "overrides").values():
            add_mentions(reader, "conditional", file, " ".join(strings_at(agent, "tools")))
        for name in strings_at(document, "tools", "confirmationRequired"):
            reader.add_rule("ask", name, file, _uncut(name))
        excluded, allowed = strings_at(document, "mcp", "excluded"), strings_at(document, "mcp", "allowed")
        for name in excluded:
            reader.add_rule("deny", f"mcp.excluded: {name}", file, "mcp_*" if name == "*" else reader.every_tool(name))
        if allowed:
            reader.add_rule("deny", "mcp.allowed", file, "mcp_*", unless=map(reader.every_tool, allowed))
        if source.approved:
            reader.amend(lambda e: e.name in excluded or bool(allowed and e.name not in allowed), enabled=False)

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.gemini.prompt import GeminiCLISources

        return GeminiCLISources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.gemini.prompt import GeminiCLIMarkers

        return GeminiCLIMarkers()

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.gemini.launch import GeminiCLILaunchBuilder

        return GeminiCLILaunchBuilder(self, command, scratch, folder)

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.gemini import transcripts

        return transcripts.sessions(since)

    @override
    def user_prompts(self, session: Session) -> Iterator[tuple[float, str]]:
        from tooltare.clients.gemini import transcripts

        return transcripts.user_prompts(session)

    @override
    def sent_name(self, server: str, tool: str) -> str:
        name = self.format.spell(server, tool)
        return f"{name[:30]}...{name[-30:]}" if len(name) > _MAX_NAME_CHARS else name

    @override
    def hook_variables(self, project: Path, plugin: Path | None) -> dict[str, str]:
        variables = dict.fromkeys(("GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), str(project))
        return variables | ({"extensionPath": str(plugin)} if plugin else {})


def read_policies(reader: ConfigReader, place: Path) -> None:
    """One tier's policies, from a file or a folder. Within a tier the highest priority wins."""
    files = [place] if place.suffix == ".toml" else sorted(place.glob("*.toml"))
    rules = [(file, rule) for file in files for rule in objects_at(reader.document(file), "rule")]
    for file, rule in rules:
        if rule.get("decision") == "allow" or "commandPrefix" in rule or "commandRegex" in rule:
            continue
        effect: Effect = "conditional" if _conditional(rule) else "deny" if rule.get("decision") == "deny" else "ask"
        above = (other for _, other in rules if _priority(other) > _priority(rule) and not _conditional(other))
        unless = [glob for other in above if other.get("decision") != "deny" for glob in _globs(other)]
        reader.add_rule(effect, ", ".join(_globs(rule)), file, *_globs(rule), unless=unless)


def _conditional(rule: JsonObject) -> bool:
    return any(rule.get(key) not in (None, []) for key in (*_CONDITIONS, "commandPrefix", "commandRegex"))


def _priority(rule: JsonObject) -> float:
    priority = rule.get("priority")
    return priority if isinstance(priority, int | float) else 0


def _globs(rule: JsonObject) -> list[str]:
    tools = [_uncut(name) for name in strings_at(rule, "toolName")] or ["*"]
    prefixes = ["mcp_*_" if name == "*" else GeminiCLI.format.prefix(name) for name in strings_at(rule, "mcpName")]
    full_names = [tool for tool in tools if tool.startswith("mcp_")]  # these match beside an `mcpName` too
    return list(dict.fromkeys([prefix + tool for prefix in prefixes or [""] for tool in tools] + full_names))


def _uncut(name: str) -> str:
    """Gemini CLI cuts the middle out of a long name."""
    return name.replace("...", "*")


def _trusted(folder: Path, levels: JsonObject) -> bool:
    if os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    for key in sorted(levels, key=len, reverse=True):
        if folder.is_relative_to(Path(key).parent if levels[key] == "TRUST_PARENT" else key):
            return levels[key] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def _add_excludes(reader: ConfigReader, file: Path, names: list[str]) -> None:
    """A tool is excluded by its full name, by its name without the server's, or by the name of its class."""
    for name in names:
        reader.add_rule("deny", name, file, "mcp_*" if name == "DiscoveredMCPTool" else _uncut(name))
        if re.fullmatch(r"[\w.:-]+", name) and not name.startswith("mcp_"):
            reader.rules.append(Rule("deny", name, file, (name,), bare=True))


def _read_agents(reader: ConfigReader, folder: Path) -> None:
    """A subagent loses the tools on its list if their names change."""
    for file, text in read_front_matter(reader, markdown_files(folder / "agents"), "tools"):
        add_mentions(reader, "conditional", file, text)


def _read_extension(reader: ConfigReader, folder: Path) -> None:
    installed = reader.document(folder / ".gemini-extension-install.json")
    root = folder / as_string(installed.get("source")) if installed.get("type") == "link" else folder
    manifest = reader.source(root / "gemini-extension.json", "plugin")
    if not manifest.document:
        return
    switches = reader.document(folder.parent / "extension-enablement.json")
    scopes = [s for s in strings_at(switches, folder.name, "overrides") if reader.folder.is_relative_to(s.strip("!*"))]
    if scopes and scopes[-1].startswith("!"):
        return
    reader.plugins[folder.name] = root
    known = {"extensionPath": str(root), "workspacePath": str(reader.folder)}
    reader.add_servers(manifest, known=known)
    _add_excludes(reader, manifest.file, strings_at(manifest.document, "excludeTools"))
    _read_agents(reader, root)
    hooks = reader.source(root / "hooks/hooks.json", "plugin")
    add_hooks(reader, hooks, object_at(hooks.document, "hooks"), plain_is_exact=False)
    read_policies(reader, root / "policies")
