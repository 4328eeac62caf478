"""Windsurf's servers, and those of Devin Desktop, its successor, whose rules are written like Claude Code's."""

from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.claude_code import add_borrowed_hooks, add_permissions
from tooltare.clients.config.hooks import add_hooks, add_mentions, markdown_files, read_front_matter
from tooltare.clients.config.model import CLIENTS_OWN, PREFIXED, ConfigFormat, ConfigSource, passing
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import application_data, by_system, machine_wide, xdg_config
from tooltare.jsondata import object_at

_NAMES = ("config.json", "mcp_config.json", "hooks.json", "hooks.v1.json")


def _windsurf_home() -> Path:
    return Path.home() / ".codeium/windsurf"


def _devin_home() -> Path:
    return by_system(linux=xdg_config(), macos=xdg_config(), windows=application_data()) / "devin"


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
        """Devin Desktop's file, unless only Windsurf's is there."""
        devin, windsurf = _devin_home() / "mcp_config.json", _windsurf_home() / "mcp_config.json"
        return devin if devin.exists() or (devin.parent.exists() and not windsurf.exists()) else windsurf

    @override
    def read_files(self, reader: ConfigReader) -> None:
        for folder in (_windsurf_home(), _devin_home()):
            for name in _NAMES:
                self.read_source(reader, reader.source(folder / name))
        names = (*_NAMES, "config.local.json", "mcp_config.local.json")
        for source in reader.in_project(".windsurf/hooks.json", *(f".devin/{name}" for name in names)):
            self.read_source(reader, source)
        for name in ("Windsurf", "Devin"):
            managed = machine_wide(linux=name.lower(), macos=name, windows=name)
            self.read_source(reader, reader.source(managed / "hooks.json", "managed"))
        for folder in (_devin_home(), *(folder / ".devin" for folder in reader.folders)):
            files = [*markdown_files(folder / "agents"), *sorted(folder.glob("skills/*/SKILL.md"))]
            for file, text in read_front_matter(reader, files, "allowed-tools", "permissions"):
                add_mentions(reader, "conditional", file, text)
        add_borrowed_hooks(reader)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_servers(source)
        add_permissions(reader, source.file, object_at(source.document, "permissions"))
        is_event_table = source.file.name == "hooks.v1.json"
        add_hooks(reader, source, source.document if is_event_table else object_at(source.document, "hooks"))
