"""Cursor's servers, its command line's permissions, and its hooks."""

import re
from pathlib import Path

from tooltare.clients.setup.hooks import add_hooks
from tooltare.clients.setup.model import ConfigFormat, ConfigSource
from tooltare.clients.setup.reader import ConfigReader
from tooltare.clients.setup.references import EDITOR, passing
from tooltare.jsondata import object_at, strings_at

DIALECT = ConfigFormat(syntax=EDITOR, tool_prefix="{}:", forbidden="(?!)", defers=True, write=passing("${{env:{}}}"))


def user_file() -> Path:
    return Path.home() / ".cursor/mcp.json"


def read(reader: ConfigReader) -> None:
    for name in ("mcp.json", "cli-config.json", "hooks.json"):
        take(reader, reader.source(user_file().with_name(name)))
    for source in reader.in_project(".cursor/mcp.json", ".cursor/cli.json", ".cursor/hooks.json"):
        take(reader, source)


def take(reader: ConfigReader, source: ConfigSource) -> None:
    reader.add_servers(source)
    for written in strings_at(source.document, "permissions", "deny"):
        if rule := re.fullmatch(r"Mcp\((.+)\)", written.strip()):
            reader.add_rule("deny", written, source.file, rule[1] if ":" in rule[1] else f"{rule[1]}:*")
    events = object_at(source.document, "hooks")
    add_hooks(reader, source, events)
    # A hook's matcher has a tool as `MCP:name`, without its server.
    for hook in reader.hooks:
        if hook.file == source.file:
            tools = re.findall(r"MCP:([\w-]+)", hook.matcher)
            reader.add_rule("hook", hook.matcher, source.file, *(f"*:{tool}*" for tool in tools))
