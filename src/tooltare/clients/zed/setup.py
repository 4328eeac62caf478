"""Zed's context servers and tool permissions."""

from pathlib import Path

from tooltare.clients.folders import application_data, by_system, xdg_config
from tooltare.clients.setup.model import ConfigFormat, ConfigSource
from tooltare.clients.setup.reader import ConfigReader
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at, value_at


def _reshape(raw: JsonObject) -> JsonObject:
    if "settings" in raw and not (raw.get("command") or raw.get("url")):
        raise TooltareError("an extension starts it")
    nested = object_at(raw, "command")
    return raw | nested | {"command": nested.get("path")} if nested else raw


DIALECT = ConfigFormat(table=("context_servers",), tool_prefix="mcp:{}:", forbidden="(?!)", reshape=_reshape)


def user_file() -> Path:
    folder = by_system(
        linux=xdg_config() / "zed", macos=Path.home() / ".config/zed", windows=application_data() / "Zed"
    )
    return folder / "settings.json"


def read(reader: ConfigReader) -> None:
    for source in (reader.source(user_file()), *reader.in_project(".zed/settings.json")):
        take(reader, source)


def take(reader: ConfigReader, source: ConfigSource) -> None:
    reader.add_servers(source)
    agent = object_at(source.document, "agent")
    for tool, permission in object_at(agent, "tool_permissions", "tools").items():
        if value_at(permission, "default") == "deny":
            reader.add_rule("deny", tool, source.file, tool)
        elif any(
            value_at(permission, key) not in (None, "allow", []) for key in ("default", "always_deny", "always_confirm")
        ):
            reader.add_rule("ask", tool, source.file, tool)
    for profile, table in object_at(agent, "profiles").items():
        for server, choice in object_at(table, "context_servers").items():
            tools = (DIALECT.spell(server, tool) for tool in object_at(choice, "tools"))
            reader.add_rule("conditional", f"profiles.{profile}: {server}", source.file, *tools)
