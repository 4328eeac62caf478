"""What MCP tool definitions cost when a client sends them to a model."""

from collections.abc import Iterable

from tooltare.jsondata import JsonObject, as_string
from tooltare.models.model import Basis, Model
from tooltare.models.prompt import Definition, Prompt
from tooltare.models.rendering import rendering_for
from tooltare.models.rendering.template import Rendering


def price_tools(definitions: Iterable[JsonObject], model: Model, server: str = "") -> list[int]:
    """The tokens of each `tools/list` entry. Only its name, description and input schema reach the model.

    With `server`, each name gets the prefix `mcp__server__`. The preamble that a provider adds once is in no figure.
    """
    prefix = f"mcp__{server}__" if server else ""
    rendering = _rendering(model)
    tools = (
        Definition(prefix + as_string(entry.get("name")), as_string(entry.get("description")), entry.get("inputSchema"))
        for entry in definitions
    )
    return [model.count(cost.text) + cost.frame for cost in map(rendering.definition, tools)]


def tools_basis(model: Model) -> Basis:
    """What the figures of `price_tools` are for this model."""
    return model.basis if _rendering(model).checked else "estimated"


def _rendering(model: Model) -> Rendering:
    return rendering_for(model, Prompt("responses", model.name, (Definition("tool"),)))
