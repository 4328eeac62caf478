"""Windsurf's servers, and those of Devin Desktop, its successor, whose rules are written like Claude Code's."""

from pathlib import Path

from tooltare.clients.claude_code.setup import add_permissions
from tooltare.clients.documents import table_at
from tooltare.clients.folders import application_data, by_system, xdg_config
from tooltare.clients.setup.hooks import add_hooks
from tooltare.clients.setup.model import Dialect, Source
from tooltare.clients.setup.reader import Reader
from tooltare.clients.setup.references import CLIENTS_OWN, PREFIXED, passing

DIALECT = Dialect(syntax=(PREFIXED, CLIENTS_OWN), tool_cap=100, write=passing("${{env:{}}}"))


def user_file() -> Path:
    return Path.home() / ".codeium/windsurf/mcp_config.json"


def read(reader: Reader) -> None:
    devin = by_system(linux=xdg_config(), macos=xdg_config(), windows=application_data()) / "devin"
    for file in (user_file(), user_file().with_name("hooks.json"), devin / "config.json"):
        take(reader, reader.source(file))
    for source in reader.in_project(".windsurf/hooks.json", ".devin/config.json", ".devin/config.local.json"):
        take(reader, source)


def take(reader: Reader, source: Source) -> None:
    reader.add_servers(source)
    add_permissions(reader, source.file, table_at(source.document, "permissions"))
    add_hooks(reader, source, table_at(source.document, "hooks"))
