"""Zed's context servers and tool permissions."""

from pathlib import Path

from tooltare.clients.documents import Table, table_at, value_at
from tooltare.clients.folders import application_data, by_system, xdg_config
from tooltare.clients.setup.model import Dialect, Source
from tooltare.clients.setup.reader import Reader
from tooltare.errors import TooltareError


def _reshape(raw: Table) -> Table:
    if "settings" in raw and not (raw.get("command") or raw.get("url")):
        raise TooltareError("an extension starts it")
    nested = table_at(raw, "command")
    return raw | nested | {"command": nested.get("path")} if nested else raw


DIALECT = Dialect(table=("context_servers",), tool_prefix="mcp:{}:", forbidden="(?!)", reshape=_reshape)


def user_file() -> Path:
    folder = by_system(
        linux=xdg_config() / "zed", macos=Path.home() / ".config/zed", windows=application_data() / "Zed"
    )
    return folder / "settings.json"


def read(reader: Reader) -> None:
    for source in (reader.source(user_file()), *reader.in_project(".zed/settings.json")):
        take(reader, source)


def take(reader: Reader, source: Source) -> None:
    reader.add_servers(source)
    agent = table_at(source.document, "agent")
    for tool, permission in table_at(agent, "tool_permissions", "tools").items():
        if value_at(permission, "default") == "deny":
            reader.add_rule("deny", tool, source.file, tool)
        elif any(
            value_at(permission, key) not in (None, "allow", []) for key in ("default", "always_deny", "always_confirm")
        ):
            reader.add_rule("ask", tool, source.file, tool)
    for profile, table in table_at(agent, "profiles").items():
        for server, choice in table_at(table, "context_servers").items():
            tools = (DIALECT.spell(server, tool) for tool in table_at(choice, "tools"))
            reader.add_rule("conditional", f"profiles.{profile}: {server}", source.file, *tools)
