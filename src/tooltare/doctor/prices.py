"""What each thing costs in one client as it is configured.

A figure comes from the client's latest known request where that holds the thing, and is otherwise counted from the
files and tool lists in the form that the client sends them.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from tooltare.clients.config.globs import matches
from tooltare.clients.context import Builtin, PromptSources, SkillOrAgent
from tooltare.clients.labels import LISTING, Item
from tooltare.clients.registry import terminal_clients
from tooltare.clients.rows import MAX_ROW_BYTES, part
from tooltare.clients.transcripts import Session
from tooltare.doctor.finding import PartSavings
from tooltare.doctor.servers import ListedServer
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.measure.client_costs import INSTRUCTIONS_CUT, ClientCosts
from tooltare.measure.itemise import itemise
from tooltare.models.model import Model
from tooltare.tools.tool import Tool

# A session's first request is within the first few dozen rows of its transcript.
OPENING_ROWS = 300
_RESOURCE_TOOL = re.compile("mcp_?resource", re.I)
_ROW = msgspec.json.Decoder(dict[str, Any])


@dataclass(frozen=True)
class BaseRequest:
    """The items of a request that the client really sent."""

    model: str
    items: tuple[Item, ...]
    time: float


def first_request(session: Session, servers: Iterable[str]) -> BaseRequest | None:
    if session.base:
        return BaseRequest(session.model, session.base, session.started)
    if session.path and session.path.suffix == ".jsonl":
        with suppress(OSError, TooltareError), session.path.open("rb") as file:
            lines = itertools.islice(iter(lambda: file.readline(MAX_ROW_BYTES), b""), OPENING_ROWS)
            rows = filter(None, (part(line, _ROW) for line in lines))
            first = next(rows, {})
            for client in (client for client in terminal_clients() if client.is_transcript(first)):
                saved = client.first_request(itertools.chain([first], rows))
                bill = itemise(saved.body, path=saved.path, servers=servers)
                return BaseRequest(bill.model, bill.items, session.started)
    return None


def tool_part(server: ListedServer, tool: Tool) -> tuple[str, str]:
    """A tool's key in `PartSavings`."""
    return "mcp_tools", f"{server.name}.{tool.name}"


class ToolPrices:
    """The tokens that MCP servers add to each request, counted from their tool lists."""

    def __init__(self, costs: ClientCosts) -> None:
        self.costs, self.model, self.defers = costs, costs.model, costs.defers

    def schema(self, tool: Tool, definition: JsonObject | None = None) -> int:
        """The whole definition, whether or not it is in each request."""
        return self.costs.definition(tool.server, definition or tool.definition)

    def loaded(self, server: ListedServer, tool: Tool) -> bool:
        return not self.defers or tool.name in server.pinned

    def tools(self, server: ListedServer, tools: Iterable[Tool]) -> int:
        return sum(self.schema(tool) for tool in tools if self.loaded(server, tool))

    def tool_parts(self, server: ListedServer, tools: Iterable[Tool]) -> PartSavings:
        return {tool_part(server, tool): self.tools(server, [tool]) for tool in tools}

    def server(self, server: ListedServer) -> int:
        return self.tools(server, server.tools) + (self.model.count(f"- {server.name}\n") if self.defers else 0)

    def servers(self, gone: list[ListedServer], every: Iterable[ListedServer]) -> int:
        """What turning off the servers in `gone` saves."""
        return sum(map(self.server, gone))


class Prices(ToolPrices):
    """The tokens that tools, skills and agents add to each request of one client."""

    def __init__(self, sources: PromptSources, model: Model, request: BaseRequest | None, configured: float) -> None:
        """`configured` is when the client's settings last changed."""
        self.sources, self.request = sources, request
        self._current = request is not None and configured <= request.time
        self.items = request.items if request else ()
        super().__init__(ClientCosts(sources.config.client, model, self._client_defers(model)))

    def _client_defers(self, model: Model) -> bool:
        """What the client did counts for more than its settings, unless they have changed since."""
        if self.sources.no_deferral() or not self.sources.config.format.defers:
            return False
        if self.seen("deferred_listing"):
            return True
        return not (self._current and self.seen("mcp_tools")) and self.sources.defers(model.name)

    def seen(self, category: str, name: str = "*", source: str | None = None) -> int:
        """The tokens of the known request's items that match."""
        return sum(item.tokens for item in self._matching(category, name, source))

    def seen_parts(self, patterns: Iterable[tuple[str, str]]) -> PartSavings:
        """The known request's items that match any of these categories and names."""
        items = (item for category, name in patterns for item in self._matching(category, name, None))
        return {(item.category, item.name): item.tokens for item in items}

    def _matching(self, category: str, name: str, source: str | None) -> Iterator[Item]:
        items = (item for item in self.items if item.category == category and source in (None, item.source))
        return (item for item in items if name in ("*", item.name) or ("*" in name and matches(name, item.name)))

    def deferred_name(self, tool: Tool) -> int:
        """What is left of a tool when it is deferred."""
        if not self.sources.lists_deferred_tools:
            return 0
        seen = self.seen("deferred_listing", tool.name, tool.server)
        return seen or self.costs.names([(tool.server, tool.definition)])

    def tools(self, server: ListedServer, tools: Iterable[Tool]) -> int:
        return sum(
            self.seen("mcp_tools", tool.name, server.name) or self.schema(tool)
            if self.loaded(server, tool)
            else self.deferred_name(tool)
            for tool in tools
        )

    def server(self, server: ListedServer) -> int:
        tokens = self.tools(server, server.tools) + self.seen("mcp_tools", LISTING, server.name)
        if self._current:  # a server may offer the client more tools than it lists to us
            names = self.seen("deferred_listing", source=server.name) if self.sources.lists_deferred_tools else 0
            tokens = max(tokens, self.seen("mcp_tools", source=server.name) + names)
        if self.defers and not self.sources.lists_deferred_tools:
            heading = self.model.count(f"- {server.name}\n")
            return tokens + (self.seen("deferred_listing", source=server.name) or heading)
        if seen := self.seen("mcp_instructions", source=server.name):
            alone = self.seen("mcp_instructions") - self.seen("mcp_instructions", LISTING) == seen
            return tokens + (self.seen("mcp_instructions") if alone else seen)  # the heading goes with the last one
        return tokens + (self.model.count(server.instructions[:INSTRUCTIONS_CUT]) if self.sources.command else 0)

    def servers(self, gone: list[ListedServer], every: Iterable[ListedServer]) -> int:
        """With the client's own tools for resources, if it has them only for these servers."""
        needing = [server in gone for server in every if self.sources.reads_resources(server.resources)]
        own = (item for item in self.items if item.source == self.sources.config.client.name)
        readers = sum(item.tokens for item in own if _RESOURCE_TOOL.search(item.name))
        return sum(map(self.server, gone)) + (readers if needing and all(needing) else 0)

    def listed(self, item: SkillOrAgent, changed: float = 0) -> int:
        current = self.request is not None and changed <= self.request.time
        named = f"'{item.name}', " * 2 if item.kind == "skill" and self.sources.repeats_skill_names else ""
        listing = (current and self.seen(f"{item.kind}s", item.name)) or self.model.count(item.entry)
        return listing + self.model.count(named.rstrip())

    def together(self, items: list[SkillOrAgent], tokens: int) -> int:
        """`tokens` for these skills or agents, or all of their listing if they are the last ones in it."""
        category = f"{items[0].kind}s" if items else ""
        names = {item.name for item in self.items if item.category == category} - {LISTING}
        last = bool(names) and names <= {item.name for item in items}
        return self.seen(category) + self.sources.last_skill_tokens * (category == "skills") if last else tokens

    def builtin(self, builtin: Builtin) -> int:
        """Nothing when it is deferred, or when the request lacks it."""
        if not self.request:
            return builtin.typical
        if self.defers and builtin.name in self.sources.deferrable and not self.seen("deferred_listing"):
            return 0
        loaded = any(self.seen(category, name) for category, name in builtin.parts if category == "builtin_tools")
        return sum(self.seen(category, name) for category, name in builtin.parts) if loaded else 0
