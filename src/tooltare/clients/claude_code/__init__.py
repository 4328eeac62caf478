"""Claude Code."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import TYPE_CHECKING, override

from tooltare.clients.base import TerminalClient

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from pathlib import Path

    from tooltare.clients.config.model import ClientConfig, ConfigFormat, ConfigSource
    from tooltare.clients.config.reader import ConfigReader
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder, HookTest
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session
    from tooltare.jsondata import JsonObject
    from tooltare.models.saved import SavedRequest


class ClaudeCode(TerminalClient):
    name = "claude"
    title = "Claude Code"
    config_names = (".mcp.json", ".claude.json")
    home_variable = "CLAUDE_CONFIG_DIR"
    preview_bytes = 2_000
    session_headers = ("x-claude-code-session-id",)
    agent_headers = ("x-claude-code-agent-id",)
    builtin_groups = {
        "files": ("Read", "Edit", "Write"),
        "shell": ("Bash", *(["PowerShell"] if sys.platform == "win32" else [])),
        "web": ("WebFetch", "WebSearch"),
        "agents": ("Agent", "SendMessage", "TaskStop"),
        "planning": (
            *("EnterPlanMode", "ExitPlanMode", "AskUserQuestion"),
            *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
        ),
    }

    @cached_property
    @override
    def format(self) -> ConfigFormat:
        from tooltare.clients.claude_code import config

        return config.FORMAT

    @override
    def user_file(self) -> Path:
        from tooltare.clients.claude_code import config

        return config.user_file()

    @override
    def read_files(self, reader: ConfigReader) -> None:
        from tooltare.clients.claude_code import config

        config.read_files(reader)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        from tooltare.clients.claude_code import config

        config.read_source(reader, source)

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.claude_code.prompt import ClaudeCodeSources

        return ClaudeCodeSources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.claude_code.prompt import ClaudeCodeMarkers

        return ClaudeCodeMarkers()

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.claude_code.launch import ClaudeCodeLaunchBuilder

        return ClaudeCodeLaunchBuilder(self, command, scratch, folder)

    @override
    def hook_test(self) -> HookTest:
        from tooltare.clients.claude_code.launch import ClaudeCodeHookTest
        from tooltare.clients.config.reader import read_config

        return ClaudeCodeHookTest(read_config(self))

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.claude_code import transcripts

        return transcripts.sessions(since)

    @override
    def is_transcript(self, first_row: JsonObject) -> bool:
        from tooltare.clients.claude_code import transcripts

        return transcripts.is_transcript(first_row)

    @override
    def first_request(self, rows: Iterable[JsonObject]) -> SavedRequest:
        from tooltare.clients.claude_code import transcripts

        return transcripts.first_request(rows)

    @override
    def hook_variables(self, project: Path, plugin: Path | None) -> dict[str, str]:
        return {"CLAUDE_PROJECT_DIR": str(project)} | ({"CLAUDE_PLUGIN_ROOT": str(plugin)} if plugin else {})
