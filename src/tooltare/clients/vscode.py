"""VS Code's servers, in the default profile and the workspace."""

import re
from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.config.model import ANY, ConfigFormat, ConfigSource, passing
from tooltare.clients.config.reader import ConfigReader, add_hooks
from tooltare.clients.folders import application_data
from tooltare.jsondata import object_at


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
        for file in (self.user_file().with_name("settings.json"), self.user_file()):
            self.read_source(reader, reader.source(file))
        hooks = [
            f".github/hooks/{file.name}" for folder in reader.folders for file in folder.glob(".github/hooks/*.json")
        ]
        for source in reader.in_project(".vscode/settings.json", ".vscode/mcp.json", *sorted(set(hooks))):
            self.read_source(reader, source)
        # To a hook a tool is `mcp_server_tool`, where any `_` may be the one between the two.
        for rule in [rule for rule in reader.rules if rule.effect == "hook"]:
            names = (name for glob in rule.globs for name in re.findall(r"^\*?mcp_(.+)", glob))
            globs = (f"{name[: cut.start()]}/{name[cut.end() :]}" for name in names for cut in re.finditer("_", name))
            reader.add_rule("hook", rule.written, rule.file, *globs)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        if source.file.name != "settings.json":
            reader.add_servers(source)
            add_hooks(reader, source, object_at(source.document, "hooks"))
        reader.add_servers(source, ("mcp", "servers"))
        for tool, eligible in object_at(source.document, "chat.tools.eligibleForAutoApproval").items():
            if eligible is False:
                reader.add_rule("ask", tool, source.file, tool if "/" in tool else f"*/{tool}")
