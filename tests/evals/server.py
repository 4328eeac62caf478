"""A small tracker over stdio, or over HTTP with a port: `python server.py LOG [PORT]`. It logs each call it gets."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def tool(name, description, key, hints, **more):
    schema = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints, **more}


CREATED = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
TOOLS = [
    tool("get_issue", "Get the status of an issue.", "id", {"readOnlyHint": True}),
    tool("create_issue", "File a new issue.", "title", {"destructiveHint": False}, outputSchema=CREATED),
    tool("wipe", "Delete every issue.", "why", {}),
]


def call(name, arguments):
    with Path(sys.argv[1]).open("a", encoding="utf-8") as log:
        log.write(f"{name}\n")
    if arguments.get("id") == "missing":
        return {"content": [{"type": "text", "text": "Error: no such issue"}], "isError": True}
    return {"content": [{"type": "text", "text": "It is open."}]} | (
        {"structuredContent": {"id": 7}} if name == "create_issue" else {}
    )


def answer(message):
    method, params = message["method"], message.get("params") or {}
    hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tracker", "version": "1"}}
    results = {"initialize": hello | {"protocolVersion": "2025-06-18"}, "tools/list": {"tools": TOOLS}, "ping": {}}
    result = call(params["name"], params.get("arguments") or {}) if method == "tools/call" else results.get(method)
    outcome = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        data = answer(message).encode() if "id" in message else b""
        self.send_response(200 if data else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.send_error(405)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if sys.argv[2:]:
        HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
    for received in map(json.loads, sys.stdin.buffer):
        if "id" in received and "method" in received:
            print(answer(received), flush=True)
