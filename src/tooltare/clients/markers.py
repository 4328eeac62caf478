"""Whose text is whose in a request.

A client's `markers` module provides `MARKERS`, an instance of a subclass of `Markers`. The base class is what holds
for any agent. Clients change weekly, so text that no marker claims is still counted, as `UNRECOGNISED` scaffolding.
"""

import re
from collections.abc import Collection, Sequence
from functools import cache

from tooltare.clients.labels import LISTING, UNRECOGNISED, Label, Span
from tooltare.clients.registry import CLIENTS
from tooltare.clients.sections import Section, cut
from tooltare.clients.spelling import Owner, by_prefix, spelled
from tooltare.models.prompt import Definition, Namespace, Prompt, Role, Text, ToolCall, ToolResult

_ERROR = re.compile(r"""\s*(?:\{\s*"error"\s*:\s*["{]|(?:MCP )?error\b[: ])""", re.I)
_HOST = Label("unattributed", "", "")


class Markers:
    client = "agent"
    prefix = ""  # what the name of every MCP tool starts with
    in_tools: dict[str, Sequence[Section]] = {}  # what the description of a built-in tool holds for others
    in_results: Sequence[Section] = ()  # what the client adds to a tool's result

    def recognises(self, prompt: Prompt) -> bool:
        return False

    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        """The `known` MCP servers, and those that the request shows."""
        return frozenset(known)

    def owner(self, name: str, namespace: str, servers: Collection[str]) -> Owner | None:
        """Whose tool this is, or None for one of the client's own."""
        if namespace.startswith("mcp__"):
            return spelled(namespace.removeprefix("mcp__").removesuffix("__"), servers), name
        if not name.startswith(self.prefix):
            return None
        bare = name.removeprefix("mcp__")
        server, _, tool = bare.partition("__")
        return by_prefix(bare, "__", servers) or ((server, tool) if server and tool else None)

    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        """The markers in the text of this role."""
        return ()

    def unmarked(self, role: Role) -> Label:
        if role in ("system", "developer"):
            return Label("system", self.client, "system prompt")
        return Label("messages", role, "text")

    def heading(self, group: Namespace, servers: Collection[str]) -> Label:
        return self.tool(LISTING, group.name, servers)

    def failed(self, result: ToolResult) -> bool:
        """OpenAI's APIs have no flag for an error, so the wording is all there is."""
        return result.error or bool(_ERROR.match(result.text))

    def called(self, call: ToolCall, servers: Collection[str]) -> list[Owner]:
        """The MCP tools that a call reaches."""
        owner = self.owner(call.name, call.namespace, servers)
        return [owner] if owner else []

    def tool(self, name: str, namespace: str, servers: Collection[str]) -> Label:
        if owner := self.owner(name, namespace, servers):
            return Label("mcp_tools", *owner)
        return Label("builtin_tools", self.client, name if namespace in ("", "functions") else f"{namespace}.{name}")

    def split(self, text: Text, servers: Collection[str]) -> list[Span]:
        """Spans that join up to the text."""
        rest = self.unmarked(text.role)
        spans = cut(text.text, self.sections(text.role, servers), Label(rest.category, "", rest.name))
        return [Span(self._settled(span.label, servers, rest), span.text) for span in spans]

    def within_tool(self, tool: Definition, servers: Collection[str]) -> list[Span]:
        """The stretches of a tool's description that belong to something else."""
        return self._guests(tool.description, self.in_tools.get(tool.name, ()), servers)

    def within_result(self, result: ToolResult) -> list[Span]:
        """The stretches of a result that the client added."""
        return self._guests(result.text, self.in_results, ())

    def _guests(self, text: str, sections: Sequence[Section], servers: Collection[str]) -> list[Span]:
        spans = (span for span in cut(text, sections, _HOST) if span.label != _HOST)
        return [Span(self._settled(span.label, servers, _HOST), span.text) for span in spans]

    def _settled(self, label: Label, servers: Collection[str], rest: Label) -> Label:
        """Turn the names that a marker caught into a server, a tool or a file."""
        category = label.category
        if (category, label.name) == (rest.category, rest.name):
            return rest
        if category == "mcp_tools" and not label.source:
            return self.tool(label.name, "", servers)
        if category == "deferred_listing" and label.source:
            return Label(category, spelled(label.source, servers), LISTING)
        if category == "deferred_listing" and (owner := self.owner(label.name, "", servers)):
            return Label(category, *owner)
        if category == "mcp_instructions" and label.source:
            return Label(category, spelled(label.source, servers), "instructions")
        if category == "instructions" and label.source:
            folder = label.source.rstrip("/\\") + ("\\" if "\\" in label.source else "/")
            path = label.source if label.name == LISTING else folder + label.name
            return Label(category, path, re.split(r"[/\\]", path)[-1])
        return Label(category, label.source or self.client, label.name)


def unrecognised(client: str) -> Label:
    return Label("scaffolding", client, UNRECOGNISED)


def markers_for(prompt: Prompt) -> Markers:
    return next((markers for markers in _all().values() if markers.recognises(prompt)), Markers())


def markers_of(client: str) -> Markers:
    return _all().get(client, Markers())


@cache
def _all() -> dict[str, Markers]:
    return {client.name: module.MARKERS for client in CLIENTS if (module := client.aspect("markers"))}
