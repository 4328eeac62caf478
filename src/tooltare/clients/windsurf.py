"""Windsurf's servers, and those of Devin Desktop, its successor, whose rules are written like Claude Code's."""

from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.claude_code import add_permissions
from tooltare.clients.config.model import CLIENTS_OWN, PREFIXED, ConfigFormat, ConfigSource, passing
from tooltare.clients.config.reader import ConfigReader, add_hooks
from tooltare.clients.folders import application_data, by_system, xdg_config
from tooltare.jsondata import object_at


class Windsurf(Client):
    name = "windsurf"
    title = "Windsurf"
    project_folder = ".devin"
    signs = (".windsurf", ".windsurfrules", ".devin")
    instruction_files = (".windsurfrules", "AGENTS.md")
    rule_files = (".windsurf/rules/*.md", ".devin/rules/*.md")
    always_applied = ("trigger", "always_on")
    format = ConfigFormat(syntax=(PREFIXED, CLIENTS_OWN), tool_cap=100, write=passing("${{env:{}}}"))

    @override
    def user_file(self) -> Path:
        return Path.home() / ".codeium/windsurf/mcp_config.json"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        devin = by_system(linux=xdg_config(), macos=xdg_config(), windows=application_data()) / "devin"
        for file in (self.user_file(), self.user_file().with_name("hooks.json"), devin / "config.json"):
            self.read_source(reader, reader.source(file))
        for source in reader.in_project(".windsurf/hooks.json", ".devin/config.json", ".devin/config.local.json"):
            self.read_source(reader, source)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_servers(source)
        add_permissions(reader, source.file, object_at(source.document, "permissions"))
        add_hooks(reader, source, object_at(source.document, "hooks"))
