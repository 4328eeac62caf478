"""Zed's context servers and tool permissions."""

from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.config.model import ConfigFormat, ConfigSource
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import application_data, by_system, xdg_config
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at, value_at


def _reshape(raw: JsonObject) -> JsonObject:
    if "settings" in raw and not (raw.get("command") or raw.get("url")):
        raise TooltareError("an extension starts it")
    nested = object_at(raw, "command")
    return raw | nested | {"command": nested.get("path")} if nested else raw


class Zed(Client):
    name = "zed"
    title = "Zed"
    project_folder = ".zed"
    signs = (".zed", ".rules")
    instruction_files = (
        ".rules",
        ".cursorrules",
        ".windsurfrules",
        ".github/copilot-instructions.md",
        "AGENTS.md",
        "CLAUDE.md",
    )
    one_instruction_file = True
    format = ConfigFormat(table=("context_servers",), tool_prefix="mcp:{}:", forbidden="(?!)", reshape=_reshape)

    @override
    def user_file(self) -> Path:
        macos, windows = Path.home() / ".config/zed", application_data() / "Zed"
        return by_system(linux=xdg_config() / "zed", macos=macos, windows=windows) / "settings.json"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        user_files = (self.user_file().with_name("global_settings.json"), self.user_file())
        for source in (*map(reader.source, user_files), *reader.in_project(".zed/settings.json")):
            self.read_source(reader, source)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_servers(source)
        # Settings can be repeated for a release channel, a system or a named profile.
        profiles = object_at(source.document, "profiles").values()
        for table in (source.document, *source.document.values(), *profiles):
            self._add_rules(reader, source, object_at(table, "agent") or object_at(table, "settings", "agent"))

    def _add_rules(self, reader: ConfigReader, source: ConfigSource, agent: JsonObject) -> None:
        for tool, permission in object_at(agent, "tool_permissions", "tools").items():
            if value_at(permission, "default") == "deny":
                reader.add_rule("deny", tool, source.file, tool)
            elif any(
                value_at(permission, key) not in (None, "allow", [])
                for key in ("default", "always_deny", "always_confirm")
            ):
                reader.add_rule("ask", tool, source.file, tool)
        for profile, table in object_at(agent, "profiles").items():
            for server, choice in object_at(table, "context_servers").items():
                tools = (self.format.spell(server, tool) for tool in object_at(choice, "tools"))
                reader.add_rule("conditional", f"profiles.{profile}: {server}", source.file, *tools)
