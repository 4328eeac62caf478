"""VS Code's servers in the default profile and the workspace, and its hooks, agents and policies."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.claude_code import add_borrowed_hooks
from tooltare.clients.config.hooks import (
    add_hook_rules,
    add_hook_spellings,
    add_hooks,
    markdown_files,
    read_front_matter,
)
from tooltare.clients.config.managed import managed_preferences, registry_policies
from tooltare.clients.config.model import ANY, ConfigFormat, ConfigSource, passing
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import application_data
from tooltare.jsondata import object_at, strings_at

_ELIGIBLE = "chat.tools.eligibleForAutoApproval"


class VSCode(Client):
    name = "vscode"
    title = "VS Code"
    project_folder = ".vscode"
    signs = (".github/copilot-instructions.md", ".github/instructions", ".vscode/mcp.json")
    instruction_files = (".github/copilot-instructions.md", "AGENTS.md")
    rule_files = (".github/instructions/**/*.instructions.md",)
    always_applied = ("applyTo", "**")
    format = ConfigFormat(
        table=("servers",),
        syntax=ANY,
        tool_prefix="{}/",
        forbidden="(?!)",
        tool_cap=128,
        gateway_keys={"type": "stdio"},
        write=passing("${{env:{}}}"),
    )

    @override
    def user_file(self) -> Path:
        profiles = [application_data() / build / "User" for build in ("Code", "Code - Insiders", "VSCodium")]
        return next((profile for profile in profiles if profile.is_dir()), profiles[0]) / "mcp.json"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        if self.user_file().parent.is_dir():
            for source in (reader.source(Path.home() / ".copilot/mcp-config.json"), *reader.in_project(".mcp.json")):
                reader.add_servers(source, ("mcpServers",))
            reader.amend(lambda entry: not entry.obstacle, obstacle="other clients read the same file")
        profile = self.user_file().parent
        for file in (profile / "settings.json", self.user_file()):
            self.read_source(reader, reader.source(file))
        for source in reader.in_project(".vscode/settings.json", ".vscode/mcp.json"):
            self.read_source(reader, source)
        for source in (*map(reader.source, sorted(profile.glob("profiles/*/settings.json"))), *_policies(reader)):
            _read_settings(reader, source)
        _read_hook_files(reader)
        _read_agents(reader, profile)
        add_hook_spellings(reader)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        if source.file.name != "settings.json":
            reader.add_servers(source)
        reader.add_servers(source, ("mcp", "servers"))
        _read_settings(reader, source)


def _read_settings(reader: ConfigReader, source: ConfigSource) -> None:
    reader.add_settings(source)
    for tool, eligible in object_at(source.document, _ELIGIBLE).items():
        if eligible is False:
            reader.add_rule("ask", tool, source.file, *([tool] if "/" in tool else [f"*/{tool}", f"{tool}/*"]))


def _policies(reader: ConfigReader) -> Iterator[ConfigSource]:
    """An administrator's policies, as the settings that they stand for."""
    linux = reader.source(Path("/etc/vscode/policy.json"), "managed")
    macos, windows = managed_preferences(reader, "com.microsoft.VSCode"), registry_policies(reader, r"Microsoft\VSCode")
    for source in (linux, *macos, *windows):
        if value := source.document.get("ChatToolsEligibleForAutoApproval"):
            table = value if isinstance(value, dict) else reader.embedded(source, "\n".join(strings_at(value))).document
            yield replace(source, document={_ELIGIBLE: table})


def _places(reader: ConfigReader, setting: str, *usual: str) -> list[Path]:
    """The usual files and folders, and those that a setting adds. A relative one is in the project."""
    added = (name for source in reader.sources for name, on in object_at(source.document, setting).items() if on)
    names = [os.path.expanduser(name) for name in (*usual, *added)]  # noqa: PTH111 - it never raises
    return list(dict.fromkeys(folder / name for folder in reader.folders or [reader.folder] for name in names))


def _read_hook_files(reader: ConfigReader) -> None:
    names = {f".github/hooks/{file.name}" for folder in reader.folders for file in folder.glob(".github/hooks/*.json")}
    own = map(reader.source, sorted(Path.home().glob(".copilot/hooks/*.json")))
    for source in (*own, *reader.in_project(*sorted(names))):
        add_hooks(reader, source, object_at(source.document, "hooks"))
    added = _places(reader, "chat.hookFilesLocations")
    files = [file for place in added for file in ([place] if place.suffix == ".json" else sorted(place.glob("*.json")))]
    plugins = [*_places(reader, "chat.pluginLocations"), *sorted(Path.home().glob(".copilot/installed-plugins/*/*/"))]
    files += [root / name for root in plugins for name in ("hooks.json", "hooks/hooks.json")]
    for source in map(reader.source, files):
        add_hook_rules(reader, source, object_at(source.document, "hooks"))
    add_borrowed_hooks(reader)


def _read_agents(reader: ConfigReader, profile: Path) -> None:
    """Agents, prompt files and tool sets list their tools as `server/tool`, `server/*`, or by either name alone."""
    usual = (".github/agents", ".github/chatmodes", ".claude/agents", "~/.copilot/agents")
    folders = _places(reader, "chat.agentFilesLocations", *usual)
    folders += [*_places(reader, "chat.promptFilesLocations", ".github/prompts"), profile / "prompts"]
    lists = [*read_front_matter(reader, markdown_files(*folders), "tools")]
    for source in map(reader.source, sorted(profile.glob("prompts/*.toolsets.jsonc"))):
        lists += [(source.file, " ".join(strings_at(tools, "tools"))) for tools in source.document.values()]
    for file, text in lists:
        for name in re.findall(r"\w[\w./*-]*", text):
            # A built-in tool wins over a server's tool of the same name, and its name has no `_`.
            globs = [name] if "/" in name else [f"{name}/*", *([f"*/{name}"] if "_" in name else [])]
            reader.add_rule("conditional", name, file, *globs)
