"""An MCP server for the doctor's tests: `server.py TOOLS.json [DELAY]`. A few tool names have a behaviour."""

import json
import sys
import time
from pathlib import Path

card = json.loads(Path(sys.argv[1]).read_bytes())
time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name):
    if name == "switch_workspace":
        card["tools"].append({"name": f"workspace_{len(card['tools'])}", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
        time.sleep(0.3)
    text = "".join(f"order {n}, paid, shipped\n" for n in range(1200)) if name == "export_orders" else "ok"
    return {"content": [{"type": "text", "text": text}], "isError": name == "sync_issue"}


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    if request["method"] == "initialize":
        about = {"serverInfo": {"name": "planted", "version": "1"}, "instructions": card["instructions"]}
        tools = {"tools": {"listChanged": True}}
        send(id=request["id"], result={"protocolVersion": "2025-06-18", "capabilities": tools, **about})
    elif request["method"] == "tools/list":
        send(id=request["id"], result={"tools": card["tools"]})
    elif request["method"] == "tools/call":
        send(id=request["id"], result=call(request["params"]["name"]))
    else:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
