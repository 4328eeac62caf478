"""Claude Desktop's servers. It expands no variables and keeps its approvals out of this file."""

from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.config.model import ConfigFormat, ConfigSource
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import application_data, from_variable

_FILE_NAME = "claude_desktop_config.json"


class ClaudeDesktop(Client):
    name = "claude-desktop"
    title = "Claude Desktop"
    config_names = (_FILE_NAME,)
    format = ConfigFormat()

    @override
    def user_file(self) -> Path:
        """The Microsoft Store's build reads its private copy of the folder in preference."""
        local = from_variable("LOCALAPPDATA", Path.home() / "AppData/Local")
        store = sorted(local.glob(f"Packages/Claude_*/LocalCache/Roaming/Claude/{_FILE_NAME}"))
        return store[0] if store else application_data() / "Claude" / _FILE_NAME

    @override
    def read_files(self, reader: ConfigReader) -> None:
        self.read_source(reader, reader.source(self.user_file()))

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        reader.add_servers(source)
