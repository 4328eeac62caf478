"""Serve a saved `tools/list` reply over stdio: `first_request_server.py CATALOGUE.json [CALLS.log]`.

A call is answered with its tool's name, which is also added to the log.
"""

import json
import sys
from pathlib import Path

catalogue = json.loads(Path(sys.argv[1]).read_bytes())


def result(method, params):
    if method == "initialize":
        return {
            "protocolVersion": min(params["protocolVersion"], "2025-11-25"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": Path(sys.argv[1]).stem, "version": "1"},
        } | ({"instructions": catalogue["instructions"]} if catalogue.get("instructions") else {})
    if method == "tools/call":
        for log in sys.argv[2:]:
            with Path(log).open("a", encoding="utf-8") as file:
                print(params["name"], file=file)
        return {"content": [{"type": "text", "text": f"ran {params['name']}"}]}
    return {"tools/list": {"tools": catalogue["tools"]}, "ping": {}}.get(method)


for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" in message and "method" in message:
        found = result(message["method"], message.get("params"))
        answer = {"error": {"code": -32601, "message": "Method not found"}} if found is None else {"result": found}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
