"""What `tools/list` says. Every model carries these words on every turn, so a test guards their size."""

import re
from collections import Counter
from collections.abc import Iterable

from tooltare.errors import TooltareError
from tooltare.gateway.compat import portable, well_typed
from tooltare.gateway.scope import Scope
from tooltare.jsondata import JsonObject
from tooltare.settings import Mode, Settings
from tooltare.tools.catalog import tools_of
from tooltare.tools.names import suffix
from tooltare.tools.shape import without_unused_defs
from tooltare.tools.tool import Listing, Risk, Tool

RETRIEVE = "retrieve_tools"
CALL_TOOLS = {risk.call_tool: risk for risk in Risk}
# Providers allow 64 characters, and the longest prefix that a client puts before ours is `mcp__tooltare__`.
MAX_NAME_CHARS = 64 - len("mcp__tooltare__")
MAX_NAMED_SERVERS = 100

HINTS: dict[Risk, JsonObject] = {
    Risk.READ: {"readOnlyHint": True},
    Risk.WRITE: {"destructiveHint": False},
    Risk.DESTRUCTIVE: {"destructiveHint": True},
}
_SEARCH = "Find tools by task (name every step), server or exact name."
_CODE = (
    " Or code: stdlib Python where tools are async functions, e.g. rows = await server.tool(x=1);"
    " only what you print returns. Use code for bulk data and chains."
)


def gateway_tools(scope: Scope) -> list[JsonObject]:
    """The four tools. They depend on the config alone, never on what servers do."""
    names = list(scope.server_aliases.values())
    servers = ", ".join(names[:MAX_NAMED_SERVERS]) + (" and more" if len(names) > MAX_NAMED_SERVERS else "")
    scripts = scope.settings.scripts.enabled
    code = {"code": {"type": "string"}} if scripts else {}
    fields = {"name": {"type": "string"}, "args": {"type": "object"}} | code
    words = {
        Risk.READ: "Run a read tool by name and args." + (_CODE if scripts else ""),
        Risk.WRITE: "Like call_tool_read, for write tools too.",
        Risk.DESTRUCTIVE: "Like call_tool_read, for any tool.",
    }
    retrieve = {
        "name": RETRIEVE,
        "description": f"{_SEARCH} Servers: {servers or 'none'}.",
        "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
        "annotations": HINTS[Risk.READ],
    }
    schema = {"type": "object", "properties": fields}
    calls = [
        {"name": r.call_tool, "description": words[r], "inputSchema": schema, "annotations": HINTS[r]} for r in Risk
    ]
    return [retrieve, *calls]


def direct_names(scope: Scope, tools: Iterable[Tool]) -> dict[str, Tool]:
    """The tools that are listed directly, by their listed names, in an order that no server's start can change."""
    listed = sorted(filter(scope.lists, tools), key=lambda tool: tool.id)
    if not scope.prefix:
        return _own_names(listed, taken=[RETRIEVE, *CALL_TOOLS] if scope.mode == "search" else [])
    plain = {tool: re.sub(r"\W", "_", tool.id.replace(".", "__"), flags=re.ASCII) for tool in listed}
    uses = Counter(plain.values())
    return {
        name if len(name) <= MAX_NAME_CHARS and uses[name] == 1 else _cut(name, suffix(tool.id)): tool
        for tool, name in plain.items()
    }


def definitions(scope: Scope, direct: dict[str, Tool]) -> list[JsonObject]:
    listed = [_definition(name, tool) for name, tool in direct.items()]
    return [*gateway_tools(scope), *listed] if scope.mode == "search" else listed


def login_placeholder_name(alias: str) -> str:
    return _cut(re.sub(r"\W", "_", alias, flags=re.ASCII), "__needs_login")


def login_placeholder(name: str, alias: str) -> JsonObject:
    """In direct mode, a tool that tells the model that a server exists and that the user must log in to it."""
    description = f"The tools of {alias} are missing until the user logs in. Call this to learn how."
    schema = {"type": "object", "properties": {}}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": HINTS[Risk.READ]}


def listed_tools(
    settings: Settings, listings: Iterable[Listing], lane: str | None = None, mode: Mode | None = None
) -> list[JsonObject]:
    """What a gateway would list, given what its servers list."""
    scope = Scope(settings, lane if lane in settings.lanes else None, mode)
    in_scope = ((listing, alias) for listing in listings if (alias := scope.server_aliases.get(listing.server)))
    tools = (tool for listing, alias in in_scope for tool in tools_of(listing, alias, scope.settings))
    return definitions(scope, direct_names(scope, filter(scope.admits, tools)))


def _cut(name: str, ending: str) -> str:
    return name[: MAX_NAME_CHARS - len(ending)] + ending


def _own_names(tools: list[Tool], taken: list[str]) -> dict[str, Tool]:
    owners = dict.fromkeys(taken, "the gateway")
    for tool in tools:
        if (other := owners.setdefault(tool.name, tool.server)) != tool.server or tool.name in taken:
            cause = f"Both {other} and {tool.server} have a tool named {tool.name!r}"
            raise TooltareError(f"{cause}. Drop --no-prefix, or leave one of them out with a lane or `deny`.")
    return {tool.name: tool for tool in tools}


def _definition(name: str, tool: Tool) -> JsonObject:
    schema = portable(without_unused_defs(tool.input_schema))
    entry: JsonObject = well_typed(tool.definition) | {"name": name, "inputSchema": schema}
    entry.pop("execution", None)  # tasks are not relayed
    if tool.output_schema:
        entry["outputSchema"] = without_unused_defs(tool.output_schema)
    if tool.risk != Risk.claimed(tool.definition):
        hints = {"readOnlyHint": tool.risk == Risk.READ, "destructiveHint": tool.risk == Risk.DESTRUCTIVE}
        entry["annotations"] = entry.get("annotations", {}) | hints
    return entry
