"""MCPProxy's servers: a list, in which each entry holds its own name."""

from pathlib import Path

from tooltare.clients.documents import Table, tables_at, value_at
from tooltare.clients.setup.model import Dialect, Source
from tooltare.clients.setup.reader import Reader
from tooltare.clients.setup.references import CLIENTS_OWN, PREFIXED

DIALECT = Dialect(syntax=(PREFIXED, CLIENTS_OWN), tool_prefix="{}:", forbidden="(?!)", defers=True)


def user_file() -> Path:
    return Path.home() / ".mcpproxy/mcp_config.json"


def read(reader: Reader) -> None:
    take(reader, reader.source(user_file()))


def take(reader: Reader, source: Source) -> None:
    for raw in tables_at(source.document, "mcpServers"):
        # To MCPProxy an empty list of enabled tools means no filter.
        entry = {key: value for key, value in raw.items() if value != []}
        reader.add_server(source, str(raw.get("name", "unnamed")), entry, ("mcpServers",))
    reader.amend(
        lambda entry: _isolated(entry.raw, source.document), server=None, obstacle="MCPProxy runs it in a container"
    )


def _isolated(raw: Table, document: Table) -> bool:
    own = value_at(raw, "isolation", "enabled")
    return bool(raw.get("command") and (value_at(document, "docker_isolation", "enabled") if own is None else own))
