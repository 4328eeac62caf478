"""Finding a client by name. A client's module is imported only when that client is asked for."""

from functools import cache

from tooltare.clients.base import Client, TerminalClient
from tooltare.errors import TooltareError
from tooltare.text import did_you_mean

TERMINAL_NAMES = ("claude", "codex", "opencode", "gemini")
NAMES = (*TERMINAL_NAMES, "claude-desktop", "cursor", "vscode", "windsurf", "zed", "mcpproxy")
# By the `clientInfo.name` that each sends to an MCP server.
NAMES_BY_MCP_NAME = {
    "claude-code": "claude",
    "codex-mcp-client": "codex",
    "opencode": "opencode",
    "gemini-cli-mcp-client": "gemini",
    "claude-ai": "claude-desktop",
    "cursor-vscode": "cursor",
    "Visual Studio Code": "vscode",
}


def find_client(name: str) -> Client | None:
    return _load(name) if name in NAMES else None


def client_by_mcp_name(mcp_name: str) -> Client | None:
    return find_client(NAMES_BY_MCP_NAME.get(mcp_name, ""))


def client_named(name: str) -> Client:
    """The client that a user means by its name or its title, in any case."""
    by_title = (client for client in map(_load, NAMES) if name.lower() == client.title.lower().replace(" ", "-"))
    if client := find_client(name.lower()) or next(by_title, None):
        return client
    raise TooltareError(f"Unknown client {name!r}.{did_you_mean(name, NAMES) or f' Choose from {", ".join(NAMES)}.'}")


def all_clients() -> list[Client]:
    return [_load(name) for name in NAMES]


def terminal_clients() -> list[TerminalClient]:
    return [client for client in map(_load, TERMINAL_NAMES) if isinstance(client, TerminalClient)]


def title_of(name: str) -> str:
    """What to call a client in a report. An unknown one keeps its name."""
    return client.title if (client := find_client(name)) else name


@cache
def _load(name: str) -> Client:
    match name:
        case "claude":
            from tooltare.clients.claude_code import ClaudeCode

            return ClaudeCode()
        case "codex":
            from tooltare.clients.codex import Codex

            return Codex()
        case "opencode":
            from tooltare.clients.opencode import OpenCode

            return OpenCode()
        case "gemini":
            from tooltare.clients.gemini import GeminiCLI

            return GeminiCLI()
        case "claude-desktop":
            from tooltare.clients.claude_desktop import ClaudeDesktop

            return ClaudeDesktop()
        case "cursor":
            from tooltare.clients.cursor import Cursor

            return Cursor()
        case "vscode":
            from tooltare.clients.vscode import VSCode

            return VSCode()
        case "windsurf":
            from tooltare.clients.windsurf import Windsurf

            return Windsurf()
        case "zed":
            from tooltare.clients.zed import Zed

            return Zed()
        case "mcpproxy":
            from tooltare.clients.mcpproxy import MCPProxy

            return MCPProxy()
    raise KeyError(name)
