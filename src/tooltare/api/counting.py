"""Counting tools and requests."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from tooltare.errors import TooltareError
from tooltare.gateway.api_formats import as_json
from tooltare.jsondata import as_object
from tooltare.measure import itemise as itemiser
from tooltare.measure.bill import Bill
from tooltare.models.model import DEFAULT_MODEL, Basis, model_named
from tooltare.models.request import read_prompt
from tooltare.models.tool_costs import price_tools, tools_basis

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


@dataclass(frozen=True)
class ToolCount:
    """What a list of tool definitions costs in a request to one model."""

    model: str
    basis: Basis
    tools: Mapping[str, int]  # tokens by tool name

    @property
    def total_tokens(self) -> int:
        return sum(self.tools.values())


def count_tools(
    tools: Iterable[object], model: str = DEFAULT_MODEL, *, tokenizer: str | PathLike[str] | None = None
) -> ToolCount:
    """What these definitions cost as the model's provider renders them. They may be in MCP, Anthropic or OpenAI shape.

    The preamble that a provider adds once for any request with tools is left out: `itemise` counts it.
    """
    chosen = model_named(model, Path(tokenizer) if tokenizer else None)
    definitions = [_definition(as_json(tool)) for tool in tools]
    tokens: Counter[str] = Counter()
    for definition, price in zip(definitions, price_tools(definitions, chosen), strict=True):
        tokens[definition["name"]] += price
    return ToolCount(chosen.name, tools_basis(chosen), dict(tokens))


def itemise(
    request: Mapping[str, Any],
    *,
    model: str | None = None,
    tokenizer: str | PathLike[str] | None = None,
    servers: Iterable[str] = (),
    ceiling: int | None = None,
    reserve: int | None = None,
) -> Bill:
    """Give every token of an Anthropic, OpenAI or Gemini request body to one category and one source.

    `model` recounts it for another model. `servers` names your MCP servers, for tools that are named `server_tool`.
    """
    body = as_json(request)
    chosen = model_named(model or read_prompt(body).model, Path(tokenizer)) if tokenizer else model
    return itemiser.itemise(body, model=chosen, servers=servers, ceiling=ceiling, reserve=reserve)


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    tool = as_object(tool.get("function")) or tool
    if not isinstance(tool.get("name"), str):
        raise TooltareError("Each tool needs a `name`. Pass a list of definitions in MCP, Anthropic or OpenAI shape.")
    return tool | {"inputSchema": next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)}
