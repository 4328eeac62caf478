"""MCPProxy's servers: a list, in which each entry holds its own name."""

from pathlib import Path

from tooltare.clients.setup.model import ConfigFormat, ConfigSource
from tooltare.clients.setup.reader import ConfigReader
from tooltare.clients.setup.references import CLIENTS_OWN, PREFIXED
from tooltare.jsondata import JsonObject, objects_at, value_at

DIALECT = ConfigFormat(syntax=(PREFIXED, CLIENTS_OWN), tool_prefix="{}:", forbidden="(?!)", defers=True)


def user_file() -> Path:
    return Path.home() / ".mcpproxy/mcp_config.json"


def read(reader: ConfigReader) -> None:
    take(reader, reader.source(user_file()))


def take(reader: ConfigReader, source: ConfigSource) -> None:
    for raw in objects_at(source.document, "mcpServers"):
        # To MCPProxy an empty list of enabled tools means no filter.
        entry = {key: value for key, value in raw.items() if value != []}
        reader.add_server(source, str(raw.get("name", "unnamed")), entry, ("mcpServers",))
    reader.amend(
        lambda entry: _isolated(entry.raw, source.document), server=None, obstacle="MCPProxy runs it in a container"
    )


def _isolated(raw: JsonObject, document: JsonObject) -> bool:
    own = value_at(raw, "isolation", "enabled")
    return bool(raw.get("command") and (value_at(document, "docker_isolation", "enabled") if own is None else own))
