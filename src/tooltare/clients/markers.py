"""Whose text is whose in a request.

A client's `markers` module provides `MARKERS`, an instance of a subclass of `Markers`. The base class is what holds
for any agent. Clients change weekly, so text that no marker claims is still counted, as `UNRECOGNISED` scaffolding.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Literal

from tooltare.clients.registry import CLIENTS
from tooltare.wire.prompt import Definition, Prompt, Text, ToolCall, ToolResult

type Category = Literal[
    "system",
    "builtin_tools",
    "mcp_tools",
    "deferred_listing",
    "mcp_instructions",
    "instructions",
    "skills",
    "agents",
    "scaffolding",
    "messages",
    "tool_results",
    "unattributed",
]
type Owner = tuple[str, str]  # an MCP server, and its own name for a tool

UNRECOGNISED = "(unrecognised)"
LISTING = "(listing)"  # the words around the entries of a list


@dataclass(frozen=True, slots=True)
class Label:
    category: Category
    source: str
    name: str


@dataclass(frozen=True, slots=True)
class Span:
    label: Label
    text: str


class Markers:
    client = "agent"

    def recognises(self, prompt: Prompt) -> bool:
        return False

    def servers(self, prompt: Prompt) -> set[str]:
        """The MCP servers that the request names in full."""
        return set()

    def owner(self, name: str, namespace: str, servers: Collection[str]) -> Owner | None:
        """Whose tool this is, or None for one of the client's own."""
        if namespace.startswith("mcp__"):
            return spelled(namespace.removeprefix("mcp__").removesuffix("__"), servers), name
        bare = name.removeprefix("mcp__")
        server, _, tool = bare.partition("__")
        return by_prefix(bare, "__", servers) or ((server, tool) if server and tool else None)

    def split(self, text: Text, servers: Collection[str]) -> list[Span]:
        """Spans that join up to the text."""
        if text.role == "system":
            return [Span(Label("system", self.client, "system prompt"), text.text)]
        return [Span(Label("messages", text.role, "text"), text.text)]

    def within_tool(self, tool: Definition, servers: Collection[str]) -> list[Span]:
        """The stretches of a tool's description that belong to something else."""
        return []

    def within_result(self, result: ToolResult) -> list[Span]:
        """The stretches of a result that the client added."""
        return []

    def failed(self, result: ToolResult) -> bool:
        return result.error

    def called(self, call: ToolCall, servers: Collection[str]) -> list[Owner]:
        """The MCP tools that a call reaches."""
        owner = self.owner(call.name, call.namespace, servers)
        return [owner] if owner else []


def markers_for(prompt: Prompt) -> Markers:
    return next((markers for markers in _all().values() if markers.recognises(prompt)), Markers())


def markers_of(client: str) -> Markers:
    return _all().get(client, Markers())


def tool_owner(client: str, name: str, namespace: str = "", servers: Collection[str] = ()) -> Owner | None:
    """The server and tool behind a name as this client spells it to the model, or None for a built-in."""
    return markers_of(client).owner(name, namespace, servers)


def by_prefix(name: str, separator: str, servers: Collection[str]) -> Owner | None:
    """Split a name after the longest known server that starts it."""
    for server in sorted(servers, key=lambda server: (-len(server), server)):
        if _plain(name).startswith(_plain(server) + separator):
            return server, name[len(server) + len(separator) :]
    return None


def spelled(server: str, servers: Collection[str]) -> str:
    """A server's name as the user wrote it, given the form in which a client sends it."""
    return server if server in servers else min((s for s in servers if _plain(s) == _plain(server)), default=server)


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)


@cache
def _all() -> dict[str, Markers]:
    return {client.name: module.MARKERS for client in CLIENTS if (module := client.aspect("markers"))}
