"""What MCP tools cost in one client's requests. The audit, `install`, the doctor and the report all ask here."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tooltare.clients.base import Client, TerminalClient
from tooltare.clients.config.model import ConfigFormat
from tooltare.clients.context import PromptSources
from tooltare.clients.labels import LISTING, Item
from tooltare.jsondata import JsonObject, as_string
from tooltare.models.model import DEFAULT_MODEL, Model, model_named
from tooltare.models.tool_costs import price_tools
from tooltare.tools.tool import Listing

INSTRUCTIONS_CUT = 4096  # the most characters of a server's instructions that a client sends

type ServerTool = tuple[str, JsonObject]  # a server's name, and one entry of its `tools/list`


@dataclass(frozen=True)
class ClientCosts:
    """Prices tools in the form in which a client sends them to a model.

    A client that *defers* tools sends only their names, or their servers' names, until the model asks for one. With no
    client, every definition is taken to be sent in full.
    """

    client: Client | None
    model: Model
    defers: bool = False

    @classmethod
    def of(cls, sources: PromptSources, model: Model | None = None) -> "ClientCosts":
        """For a client as it is configured, on its own model unless another is given."""
        own = sources.configured_model() or sources.model or DEFAULT_MODEL
        return cls(sources.client, model or model_named(own), sources.defers(own))

    def definition(self, server: str, tool: JsonObject) -> int:
        """One tool's whole definition, under the client's name for it."""
        spelling = self.client.format if self.client else ConfigFormat()
        named = tool | {"name": spelling.spell(server, as_string(tool.get("name")))}
        added = self.client.tool_tokens + self.defers * self.client.undeferred_tool_tokens if self.client else 0
        return price_tools([named], self.model)[0] + added

    def in_full(self, tools: Iterable[ServerTool]) -> int:
        return sum(self.definition(server, tool) for server, tool in tools)

    def names(self, tools: Iterable[ServerTool]) -> int:
        """What is left of these tools in a request when they are deferred."""
        if not self.client:
            return 0
        lines = (self.client.deferred_name(server, as_string(tool.get("name"))) for server, tool in tools)
        return self.model.count("".join(f"{line}\n" for line in dict.fromkeys(lines)))

    def sent(self, tools: Iterable[ServerTool]) -> int:
        """What these tools add to every request."""
        return self.names(tools) if self.defers else self.in_full(tools)

    def instructions(self, text: str) -> int:
        """What a server's instructions add. Only the terminal clients are known to send them."""
        if not isinstance(self.client, TerminalClient):
            return 0
        return self.model.count((self.client.deferred_instructions(text) if self.defers else text)[:INSTRUCTIONS_CUT])

    def items(self, listings: Iterable[Listing], always_loaded: Collection[str] = ()) -> list[Item]:
        """What these servers add to every request. Those that are `always_loaded` are never deferred."""
        items = []
        for listing in listings:
            server, tools = listing.server, [(listing.server, tool) for tool in listing.tools]
            if self.defers and server not in always_loaded:
                items.append(Item("deferred_listing", server, LISTING, self.names(tools)))
            else:
                items += [Item("mcp_tools", server, tool["name"], self.definition(server, tool)) for _, tool in tools]
            items.append(Item("mcp_instructions", server, server, self.instructions(listing.instructions)))
        return items

    def total(self, listings: Iterable[Listing], always_loaded: Collection[str] = ()) -> int:
        return sum(item.tokens for item in self.items(listings, always_loaded))
