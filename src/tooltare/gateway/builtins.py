"""The tools of the reserved server. They are never listed: a message names one when it becomes useful."""

import asyncio

from tooltare.gateway.protocol.exchange import Caller, SubrequestCaller
from tooltare.gateway.protocol.messages import parsed
from tooltare.gateway.protocol.result import ToolResult, raw
from tooltare.gateway.resources import ResourcesAndPrompts
from tooltare.gateway.results.reading import READ_RESULT
from tooltare.gateway.results.results import Results
from tooltare.jsondata import JsonObject, as_object
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.tool import Listing, Tool

_TEXT = {"type": "string"}
_LIST_RESOURCES = {
    "name": "list_resources",
    "description": "List the resources and resource templates of one server, or of all.",
    "inputSchema": {"type": "object", "properties": {"server": _TEXT}, "additionalProperties": False},
    "annotations": {"readOnlyHint": True},
}
_READ_RESOURCE = {
    "name": "read_resource",
    "description": "Read a resource by its URI. Give the server for a URI that is not listed.",
    "inputSchema": {
        "type": "object",
        "properties": {"uri": _TEXT, "server": _TEXT},
        "required": ["uri"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": True},
}
CATALOG = Catalog.of([Listing(RESERVED_SERVER, (READ_RESULT, _LIST_RESOURCES, _READ_RESOURCE))])


class Builtins:
    """Runs the tools that the gateway itself provides: reading stored results, and listing and reading resources."""

    def __init__(self, results: Results, resources: ResourcesAndPrompts) -> None:
        self._results, self._resources = results, resources

    def named(self, name: str) -> Tool | None:
        return next(iter(CATALOG.resolve(name)), None) if name.startswith(RESERVED_SERVER) else None

    def is_page(self, tool: Tool | None) -> bool:
        """Whether this is `read_result`, whose pages are already masked and short."""
        return tool is CATALOG.tools[0]

    async def call(
        self, tool: Tool, arguments: JsonObject, caller: Caller, *, whole: bool
    ) -> tuple[ToolResult, str | None]:
        """The result, and the server that it came from, if it came from one just now."""
        if self.is_page(tool):
            return await asyncio.to_thread(self._results.read, arguments, whole=whole), None
        server = arguments.get("server")
        if tool.name == _LIST_RESOURCES["name"]:
            return ToolResult.saying(bytes(raw(await self._resources.directory(server))).decode()), None
        upstream, result = await self._resources.read({"uri": arguments["uri"]}, SubrequestCaller(caller), server)
        contents = parsed(result).get("contents")
        blocks = [_block(as_object(item)) for item in contents] if isinstance(contents, list) else []
        return ToolResult.of({"content": blocks}), upstream.name


def _block(item: JsonObject) -> JsonObject:
    if "text" in item:
        return {"type": "text", "text": item["text"]}
    if str(item.get("mimeType")).startswith("image/"):
        return {"type": "image", "data": item.get("blob"), "mimeType": item["mimeType"]}
    return {"type": "resource", "resource": item}
