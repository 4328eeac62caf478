"""Windsurf's servers, and those of Devin Desktop, its successor, whose rules are written like Claude Code's."""

from pathlib import Path

from tooltare.clients.claude_code.setup import add_permissions
from tooltare.clients.folders import application_data, by_system, xdg_config
from tooltare.clients.setup.hooks import add_hooks
from tooltare.clients.setup.model import ConfigFormat, ConfigSource
from tooltare.clients.setup.reader import ConfigReader
from tooltare.clients.setup.references import CLIENTS_OWN, PREFIXED, passing
from tooltare.jsondata import object_at

DIALECT = ConfigFormat(syntax=(PREFIXED, CLIENTS_OWN), tool_cap=100, write=passing("${{env:{}}}"))


def user_file() -> Path:
    return Path.home() / ".codeium/windsurf/mcp_config.json"


def read(reader: ConfigReader) -> None:
    devin = by_system(linux=xdg_config(), macos=xdg_config(), windows=application_data()) / "devin"
    for file in (user_file(), user_file().with_name("hooks.json"), devin / "config.json"):
        take(reader, reader.source(file))
    for source in reader.in_project(".windsurf/hooks.json", ".devin/config.json", ".devin/config.local.json"):
        take(reader, source)


def take(reader: ConfigReader, source: ConfigSource) -> None:
    reader.add_servers(source)
    add_permissions(reader, source.file, object_at(source.document, "permissions"))
    add_hooks(reader, source, object_at(source.document, "hooks"))
