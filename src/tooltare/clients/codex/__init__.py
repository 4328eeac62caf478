"""Codex."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, override

from tooltare.clients.base import TerminalClient

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from pathlib import Path

    from tooltare.clients.config.model import ClientConfig, ConfigFormat, ConfigSource
    from tooltare.clients.config.reader import ConfigReader
    from tooltare.clients.context import PromptSources
    from tooltare.clients.launch.base import ClientLaunchBuilder
    from tooltare.clients.markers import Markers
    from tooltare.clients.transcripts import Session
    from tooltare.jsondata import JsonObject
    from tooltare.models.saved import SavedRequest


class Codex(TerminalClient):
    name = "codex"
    title = "Codex"
    project_folder = ".codex"
    home_variable = "CODEX_HOME"
    assumed_model = "gpt-5"
    deferral_is_optional = False
    transcripts_name_builtins = False
    session_headers = ("session-id", "session_id")
    agent_headers = ("thread-id",)
    builtin_groups = {
        "files": ("view_image",),
        "shell": ("exec_command",),
        "web": ("web_search",),
        "agents": ("spawn_agent",),
        "planning": ("update_plan", "create_goal"),
    }

    @cached_property
    @override
    def format(self) -> ConfigFormat:
        from tooltare.clients.codex import config

        return config.FORMAT

    @override
    def user_file(self) -> Path:
        from tooltare.clients.codex import config

        return config.user_file()

    @override
    def read_files(self, reader: ConfigReader) -> None:
        from tooltare.clients.codex import config

        config.read_files(reader)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        from tooltare.clients.codex import config

        config.read_source(reader, source)

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.codex.prompt import CodexSources

        return CodexSources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.codex.prompt import CodexMarkers

        return CodexMarkers()

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.codex.launch import CodexLaunchBuilder

        return CodexLaunchBuilder(self, command, scratch, folder)

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.codex import transcripts

        return transcripts.sessions(since)

    @override
    def is_transcript(self, first_row: JsonObject) -> bool:
        from tooltare.clients.codex import transcripts

        return transcripts.is_transcript(first_row)

    @override
    def first_request(self, rows: Iterable[JsonObject]) -> SavedRequest:
        from tooltare.clients.codex import transcripts

        return transcripts.first_request(rows)

    @override
    def can_defer(self, model: str) -> bool:
        """Only the models in its own catalogue get a tool search."""
        return model.startswith("gpt-") and "oss" not in model

    @override
    def deferred_name(self, server: str, tool: str) -> str:
        return self.format.prefix(server)
