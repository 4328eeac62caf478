"""OpenCode."""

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


class OpenCode(TerminalClient):
    name = "opencode"
    title = "OpenCode"
    project_folder = ".opencode"
    session_headers = ("x-session-id",)
    builtin_groups = {
        "files": ("read", "edit", "glob", "grep", "list", "lsp"),  # `edit` stands for `write` and `apply_patch` too
        "shell": ("bash",),
        "web": ("webfetch", "websearch", "codesearch"),
        "agents": ("task",),
        "planning": ("todowrite", "todoread", "question"),
    }

    @cached_property
    @override
    def format(self) -> ConfigFormat:
        from tooltare.clients.opencode import config

        return config.FORMAT

    @override
    def user_file(self) -> Path:
        from tooltare.clients.opencode import config

        return config.user_file()

    @override
    def read_files(self, reader: ConfigReader) -> None:
        from tooltare.clients.opencode import config

        config.read_files(reader)

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        from tooltare.clients.opencode import config

        config.read_source(reader, source)

    @override
    def prompt_sources(self, config: ClientConfig) -> PromptSources:
        from tooltare.clients.opencode.prompt import OpenCodeSources

        return OpenCodeSources(config)

    @cached_property
    @override
    def markers(self) -> Markers:
        from tooltare.clients.opencode.prompt import OpenCodeMarkers

        return OpenCodeMarkers()

    @override
    def launch_builder(self, command: Sequence[str], scratch: Path, folder: Path | None) -> ClientLaunchBuilder:
        from tooltare.clients.opencode.launch import OpenCodeLaunchBuilder

        return OpenCodeLaunchBuilder(self, command, scratch, folder)

    @override
    def sessions(self, since: float) -> Iterator[Session]:
        from tooltare.clients.opencode import transcripts

        return transcripts.sessions(since)
