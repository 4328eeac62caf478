"""A client's MCP file that the user names, wherever it is and whatever it is called."""

from dataclasses import replace
from pathlib import Path

from tooltare.clients.config.model import ANY, ClientConfig, ConfigSource
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.registry import all_clients, client_named
from tooltare.documents import is_toml
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at

_GEMINI_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}


def read_named(path: Path, document: JsonObject, folder: Path | None = None) -> ClientConfig:
    path = path.absolute()
    name = _client_of(path, document)
    reader = ConfigReader(client_named(name or "claude"), folder)
    if name is None:  # several clients share this shape, and their references can't be taken for each other
        reader.format = replace(reader.format, syntax=ANY)
    source = ConfigSource(path, "named", document, _project_of(path))
    reader.client.read_source(reader, source)
    for key in object_at(document, "projects"):
        reader.add_servers(replace(source, scope="local", project=Path(key)), ("projects", key, "mcpServers"))
    config = reader.finish()
    if config.problems:
        raise TooltareError(config.problems[0])
    return config


def _client_of(path: Path, document: JsonObject) -> str | None:
    servers = document.get("mcpServers")
    if "mcp_servers" in document or is_toml(path):
        return "codex"
    if isinstance(servers, list):
        return "mcpproxy"
    if servers is not None or path.name == ".claude.json":
        geminis = any(_GEMINI_KEYS & object_at(entry).keys() for entry in object_at(servers).values())
        return _client_by_place(path) or ("gemini" if geminis else None)
    if "context_servers" in document:
        return "zed"
    if "servers" in document or ("servers" in object_at(document, "mcp") and path.stem != "opencode"):
        return "vscode"
    if "mcp" in document:
        return "opencode"
    raise TooltareError(
        f"{path} lists no MCP servers: it has no `mcpServers`, `servers`, `mcp` or `context_servers`. "
        "Name a client's MCP file or a tooltare.toml."
    )


def _client_by_place(path: Path) -> str | None:
    by_folder = (client.name for client in all_clients() if path.parent.name == client.project_folder)
    by_name = (client.name for client in all_clients() if path.name in client.config_names)
    return next(by_folder, None) or next(by_name, None)


def _project_of(path: Path) -> Path | None:
    """The project that a file belongs to by its place."""
    if any(path.parent.name == client.project_folder for client in all_clients()):
        root = path.parent.parent.resolve()
    elif path.name == ".mcp.json" or (path.stem == "opencode" and path.parent.name != "opencode"):
        root = path.parent.resolve()
    else:
        return None
    return None if root == Path.home().resolve() else root
