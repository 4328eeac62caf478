"""Claude Desktop's servers. It expands no variables and keeps its approvals out of this file."""

from pathlib import Path

from tooltare.clients.folders import application_data, from_variable
from tooltare.clients.setup.model import ConfigFormat, ConfigSource
from tooltare.clients.setup.reader import ConfigReader

DIALECT = ConfigFormat()
NAME = "claude_desktop_config.json"


def user_file() -> Path:
    """The Microsoft Store's build reads its private copy of the folder in preference."""
    local = from_variable("LOCALAPPDATA", Path.home() / "AppData/Local")
    store = sorted(local.glob(f"Packages/Claude_*/LocalCache/Roaming/Claude/{NAME}"))
    return store[0] if store else application_data() / "Claude" / NAME


def read(reader: ConfigReader) -> None:
    take(reader, reader.source(user_file()))


def take(reader: ConfigReader, source: ConfigSource) -> None:
    reader.add_servers(source)
