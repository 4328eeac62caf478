"""The table of clients."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any, Literal

from tooltare.errors import TooltareError
from tooltare.text import did_you_mean

type Aspect = Literal["setup", "markers", "launch", "transcripts", "context"]


@dataclass(frozen=True)
class Client:
    name: str  # what the user types
    title: str
    folder: str
    mcp_name: str = ""  # its `clientInfo.name`
    # It copies a first text block that is JSON into a missing `structuredContent`, and fails all but an object.
    rejects_bare_json: bool = False

    def aspect(self, aspect: Aspect) -> Any | None:
        """This client's module for an aspect, imported on use, or None where there is none."""
        module = f"tooltare.clients.{self.folder}.{aspect}"
        return importlib.import_module(module) if importlib.util.find_spec(module) else None


CLIENTS = (
    Client("claude", "Claude Code", "claude_code", "claude-code"),
    Client("codex", "Codex", "codex", "codex-mcp-client"),
    Client("opencode", "OpenCode", "opencode", "opencode"),
    Client("gemini", "Gemini CLI", "gemini", "gemini-cli-mcp-client", rejects_bare_json=True),
    Client("claude-desktop", "Claude Desktop", "claude_desktop", "claude-ai"),
    Client("cursor", "Cursor", "cursor", "cursor-vscode"),
    Client("vscode", "VS Code", "vscode", "Visual Studio Code"),
    Client("windsurf", "Windsurf", "windsurf"),
    Client("zed", "Zed", "zed"),
    Client("mcpproxy", "MCPProxy", "mcpproxy"),
)

NAMES_BY_MCP_NAME = {client.mcp_name: client.name for client in CLIENTS if client.mcp_name}


def title_of(name: str) -> str:
    """What to call a client in a report. One that is not in the table keeps its name."""
    return next((client.title for client in CLIENTS if client.name == name), name)


def client_named(name: str) -> Client:
    for client in CLIENTS:
        if name.lower() in (client.name, client.title.lower().replace(" ", "-")):
            return client
    names = [client.name for client in CLIENTS]
    raise TooltareError(f"Unknown client {name!r}.{did_you_mean(name, names) or f' Choose from {", ".join(names)}.'}")
