"""Gemini CLI."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, override

from tooltare.clients.base import TerminalClient

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from pathlib import Path

    from tooltare.clients.config.model import ClientConfig, ConfigFormat, ConfigSource
    from tooltare.clients.config.reader import ConfigReader
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session


class GeminiCLI(TerminalClient):
    name = "gemini"
    title = "Gemini CLI"
    project_folder = ".gemini"
    config_names = ("settings.json",)
    home_variable = "GEMINI_CLI_HOME"
    rejects_bare_json = True
    assumed_model = "gemini"
    tool_tokens = 50  # a parameter of its own
    builtin_groups = {
        "files": ("read_file", "read_many_files", "write_file", "replace", "glob", "grep_search", "list_directory"),
        "shell": ("run_shell_command", "list_background_processes", "read_background_output"),
        "web": ("google_web_search", "web_fetch"),
        "agents": ("invoke_agent",),
        "planning": ("enter_plan_mode", "write_todos", "update_topic", "ask_user"),
    }

    @cached_property
    @override
    def format(self) -> ConfigFormat:
        from tooltare.clients.gemini import config

        return config.FORMAT

    @override
    def user_file(self) -> Path:
        from tooltare.clients.gemini import config

        return config.user_file()

    @override
    def read_files(self, reader: ConfigReader) -> None:
        from tooltare.clients.gemini import config

        config.read_files(reader)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        from tooltare.clients.gemini import config

        config.read_source(reader, source)

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.gemini.prompt import GeminiCLISources

        return GeminiCLISources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.gemini.prompt import GeminiCLIMarkers

        return GeminiCLIMarkers()

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.gemini.launch import GeminiCLILaunchBuilder

        return GeminiCLILaunchBuilder(self, command, scratch, folder)

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.gemini import transcripts

        return transcripts.sessions(since)

    @override
    def hook_variables(self, project: Path, plugin: Path | None) -> dict[str, str]:
        variables = dict.fromkeys(("GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), str(project))
        return variables | ({"extensionPath": str(plugin)} if plugin else {})
