"""Cursor's servers, its command line's permissions, and its hooks."""

import re
from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.claude_code import add_borrowed_hooks
from tooltare.clients.config.hooks import add_hook_rules, add_hook_spellings, add_hooks
from tooltare.clients.config.model import EDITOR, ConfigFormat, ConfigSource, passing
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import from_variable, machine_wide, xdg_config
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
        home = self.user_file().parent
        cli_homes = dict.fromkeys((home, xdg_config() / "cursor", from_variable("CURSOR_CONFIG_DIR", home)))
        for file in (self.user_file(), home / "hooks.json", *(folder / "cli-config.json" for folder in cli_homes)):
            self.read_source(reader, reader.source(file))
        for source in reader.in_project(".cursor/mcp.json", ".cursor/cli.json", ".cursor/hooks.json"):
            self.read_source(reader, source)
        managed = machine_wide(linux="cursor", macos="Cursor", windows="Cursor")
        self.read_source(reader, reader.source(managed / "hooks.json", "managed"))
        for pattern in ("plugins/local/*/hooks/hooks.json", "plugins/cache/*/*/*/hooks/hooks.json"):
            for source in map(reader.source, sorted(home.glob(pattern))):
                add_hook_rules(reader, source, object_at(source.document, "hooks"))
        add_borrowed_hooks(reader)
        add_hook_spellings(reader)
        # Its own matchers have a tool as `MCP:name`, without its server.
        for rule in [rule for rule in reader.rules if rule.effect == "hook"]:
            tools = (tool for glob in rule.globs for tool in re.findall(r"MCP:(.*[^*].*)", glob))
            reader.add_rule("hook", rule.written, rule.file, *(f"*:{tool}" for tool in tools))

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_servers(source)
        for written in strings_at(source.document, "permissions", "deny"):
            if rule := re.fullmatch(r"Mcp\((.+?)(?:\s*[:,]\s*(.+))?\)", written.strip()):
                reader.add_rule("deny", written, source.file, f"{rule[1]}:{rule[2] or '*'}")
        add_hooks(reader, source, object_at(source.document, "hooks"))
