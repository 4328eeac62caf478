"""Cursor's servers, its command line's permissions, and its hooks."""

import re
from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.config.model import EDITOR, ConfigFormat, ConfigSource, passing
from tooltare.clients.config.reader import ConfigReader, add_hooks
from tooltare.jsondata import object_at, strings_at


class Cursor(Client):
    name = "cursor"
    title = "Cursor"
    project_folder = ".cursor"
    signs = (".cursor", ".cursorrules")
    instruction_files = (".cursorrules", "AGENTS.md")
    rule_files = (".cursor/rules/**/*.mdc",)
    always_applied = ("alwaysApply", "true")
    format = ConfigFormat(syntax=EDITOR, tool_prefix="{}:", forbidden="(?!)", defers=True, write=passing("${{env:{}}}"))

    @override
    def user_file(self) -> Path:
        return Path.home() / ".cursor/mcp.json"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        for name in ("mcp.json", "cli-config.json", "hooks.json"):
            self.read_source(reader, reader.source(self.user_file().with_name(name)))
        for source in reader.in_project(".cursor/mcp.json", ".cursor/cli.json", ".cursor/hooks.json"):
            self.read_source(reader, source)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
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
