"""The names of the user's MCP servers, which tell where the server ends in a name such as `my_notes_search`."""

from pathlib import Path

from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import terminal_clients
from tooltare.config.load import load_settings


def known_servers(config: Path | None) -> tuple[str, ...]:
    """Those of `config`, or else of the clients whose requests can be recognised. Nothing is started."""
    if config:
        return tuple(load_settings(config).servers)
    setups = (read_config(client) for client in terminal_clients())
    return tuple(entry.name for setup in setups for entry in setup.active)
