"""A client's MCP file that the user names, wherever it is and whatever it is called."""

from dataclasses import replace
from pathlib import Path

from tooltare.clients.registry import client_named
from tooltare.clients.setup.model import ClientConfig, ConfigSource
from tooltare.clients.setup.reader import ConfigReader
from tooltare.clients.setup.references import ANY
from tooltare.documents import is_toml
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at

_FOLDERS = {".cursor": "cursor", ".gemini": "gemini", ".vscode": "vscode", ".zed": "zed", ".devin": "windsurf"}
_FOLDERS |= {".codex": "codex", ".opencode": "opencode"}
_NAMES = {".mcp.json": "claude", ".claude.json": "claude", "claude_desktop_config.json": "claude-desktop"}
_NAMES |= {"settings.json": "gemini"}
_GEMINI_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}


def read_named(path: Path, document: JsonObject, folder: Path | None = None) -> ClientConfig:
    path = path.absolute()
    name = _client_of(path, document)
    reader = ConfigReader(client_named(name or "claude"), folder)
    if name is None:  # several clients share this shape, and their references can't be taken for each other
        reader.dialect = replace(reader.dialect, syntax=ANY)
    source = ConfigSource(path, "named", document, _project_of(path))
    reader.module.take(reader, source)
    for key in object_at(document, "projects"):
        reader.add_servers(replace(source, scope="local", project=Path(key)), ("projects", key, "mcpServers"))
    setup = reader.setup()
    if setup.problems:
        raise TooltareError(setup.problems[0])
    return setup


def _client_of(path: Path, document: JsonObject) -> str | None:
    servers = document.get("mcpServers")
    if "mcp_servers" in document or is_toml(path):
        return "codex"
    if isinstance(servers, list):
        return "mcpproxy"
    if servers is not None or path.name == ".claude.json":
        geminis = any(_GEMINI_KEYS & object_at(entry).keys() for entry in object_at(servers).values())
        return _FOLDERS.get(path.parent.name) or _NAMES.get(path.name) or ("gemini" if geminis else None)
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


def _project_of(path: Path) -> Path | None:
    """The project that a file belongs to by its place."""
    if path.parent.name in _FOLDERS:
        root = path.parent.parent.resolve()
    elif path.name == ".mcp.json" or (path.stem == "opencode" and path.parent.name != "opencode"):
        root = path.parent.resolve()
    else:
        return None
    return None if root == Path.home().resolve() else root
