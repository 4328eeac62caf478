"""MCPProxy's servers: a list, in which each entry holds its own name."""

from pathlib import Path
from typing import override

from tooltare.clients.base import Client
from tooltare.clients.config.model import CLIENTS_OWN, PREFIXED, ConfigFormat, ConfigSource
from tooltare.clients.config.reader import ConfigReader
from tooltare.jsondata import JsonObject, objects_at, value_at


def _isolated(raw: JsonObject, document: JsonObject) -> bool:
    own = value_at(raw, "isolation", "enabled")
    return bool(raw.get("command") and (value_at(document, "docker_isolation", "enabled") if own is None else own))


class MCPProxy(Client):
    name = "mcpproxy"
    title = "MCPProxy"
    accepts_gateway = False
    format = ConfigFormat(syntax=(PREFIXED, CLIENTS_OWN), tool_prefix="{}:", forbidden="(?!)", defers=True)

    @override
    def user_file(self) -> Path:
        return Path.home() / ".mcpproxy/mcp_config.json"

    @override
    def read_files(self, reader: ConfigReader) -> None:
        self.read_source(reader, reader.source(self.user_file()))

    @override
    def read_source(self, reader: ConfigReader, source: ConfigSource) -> None:
        for raw in objects_at(source.document, "mcpServers"):
            # To MCPProxy an empty list of enabled tools means no filter.
            entry = {key: value for key, value in raw.items() if value != []}
            reader.add_server(source, str(raw.get("name", "unnamed")), entry, ("mcpServers",))
        obstacle = "MCPProxy runs it in a container"
        reader.amend(lambda entry: _isolated(entry.raw, source.document), server=None, obstacle=obstacle)
