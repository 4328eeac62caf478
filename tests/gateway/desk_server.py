"""A server whose tools answer with the result in a file, and write to a journal: `desk_server.py FOLDER`."""

import json
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])
if (delay := folder / "start_seconds").exists():
    time.sleep(float(delay.read_text("utf-8")))
for line in sys.stdin:
    message = json.loads(line)
    result = {}
    if message["method"] == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "desk"}}
    elif message["method"] == "tools/list":
        result = {"tools": json.loads((folder / "tools.json").read_bytes())}
    elif message["method"] == "tools/call":
        with (folder / "calls").open("a", encoding="utf-8") as calls:
            calls.write(line)
        if (message["params"].get("arguments") or {}).get("title") == "hang":
            continue
        file = folder / f"{message['params']['name']}.txt"
        result = {"content": [{"type": "text", "text": file.read_text("utf-8") if file.exists() else "ok"}]}
    if "id" in message:
        known = message["method"] in ("initialize", "tools/list", "tools/call")
        reply = {"result": result} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
