"""What MCP tools cost in one client's requests. The audit, `install`, the doctor and the report all ask here."""

from collections.abc import Iterable
from dataclasses import dataclass

from tooltare.clients.base import Client
from tooltare.clients.config.model import ConfigFormat
from tooltare.jsondata import JsonObject, as_string
from tooltare.models.model import Model
from tooltare.models.tool_costs import price_tools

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

    def definition(self, server: str, tool: JsonObject) -> int:
        """One tool's whole definition, under the client's name for it."""
        spelling = self.client.format if self.client else ConfigFormat()
        named = tool | {"name": spelling.spell(server, as_string(tool.get("name")))}
        return price_tools([named], self.model)[0] + (self.client.tool_tokens if self.client else 0)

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
