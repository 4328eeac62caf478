# mypy: disable-error-code="import-not-found"
"""FastMCP as a gateway. It runs in FastMCP's own environment.

    fastmcp_gateway.py plain|search|code FILE    in front of the servers of an `mcpServers` file
    fastmcp_gateway.py own FILE                  its search, with default settings, over a list of definitions

One mounted proxy for each server is its fastest set-up, and five hits in Markdown its shortest search answer that has
the parameters. With `own` no search waits for another server, which is its fastest case.
"""

import json
import sys
from pathlib import Path
from typing import Any

from fastmcp import FastMCP
from fastmcp.server import create_proxy


def _transforms(mode: str) -> list[Any]:
    """Each is imported only for its own mode, since start-up is timed."""
    if mode == "plain":
        return []
    if mode == "code":
        from fastmcp.experimental.transforms.code_mode import CodeMode, GetSchemas, Search

        return [CodeMode(discovery_tools=[Search(default_detail="detailed", default_limit=5), GetSchemas()])]
    from fastmcp.server.transforms.search import BM25SearchTransform, serialize_tools_for_output_markdown

    serializer = serialize_tools_for_output_markdown if mode == "search" else None
    return [BM25SearchTransform(search_result_serializer=serializer)]


def main(mode: str, file: str) -> None:
    given = json.loads(Path(file).read_bytes())
    gateway = FastMCP("peer", transforms=_transforms(mode), dereference_schemas=False)
    if mode == "own":
        from fastmcp.tools import Tool

        for tool in given:
            gateway.add_tool(
                Tool(name=tool["name"], description=tool.get("description"), parameters=tool["inputSchema"])
            )
    else:
        for name, entry in given["mcpServers"].items():
            gateway.mount(create_proxy({"mcpServers": {name: entry}}), namespace=name)
    gateway.run(show_banner=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
