"""The two stdio servers that retrieval.py starts. Each reads a JSON list of tool definitions.

python retrieval_servers.py plain FILE      lists the tools as they are
python retrieval_servers.py fastmcp FILE    puts them behind FastMCP's BM25 search, with its default settings
"""

import json
import sys
from pathlib import Path


def plain(tools: list[dict]) -> None:
    for request in map(json.loads, sys.stdin.buffer):
        if "id" not in request:
            continue
        if request["method"] == "initialize":
            about = {"name": "listed", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
        elif request["method"] == "tools/list":
            reply = {"result": {"tools": tools}}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


def fastmcp(tools: list[dict]) -> None:
    """The tools are the server's own, which is FastMCP's fastest case: no search waits for another server."""
    from fastmcp import FastMCP
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    server = FastMCP("listed", transforms=[BM25SearchTransform()], dereference_schemas=False)
    for tool in tools:
        server.add_tool(Tool(name=tool["name"], description=tool.get("description"), parameters=tool["inputSchema"]))
    server.run(show_banner=False)


if __name__ == "__main__":
    {"plain": plain, "fastmcp": fastmcp}[sys.argv[1]](json.loads(Path(sys.argv[2]).read_bytes()))
