"""An MCP server over stdio whose one tool returns any number of rows.

Each answer is built once and then replayed, so that a timing is the gateway's and not this server's.
"""

import json
import random
import sys
from functools import cache

TOOL = {
    "name": "query",
    "description": "Return some sales opportunities.",
    "inputSchema": {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]},
    "annotations": {"readOnlyHint": True},
}


def rows(count):
    chance = random.Random(count)
    return [
        {
            "Id": f"OPP-{number:06}",
            "Account": chance.choice(["Aster Ltd", "Birch GmbH", "Cedar Inc", "Dahlia Labs"]),
            "Owner": chance.choice(["Ana", "Bo", "Cy", "Dée"]),
            "StageName": chance.choice(["Prospecting", "Negotiation", "Closed Won"]),
            "Amount": chance.randrange(400_000) / 4 if chance.randrange(50) else None,
            "Probability": chance.randrange(100),
            "Region": chance.choice(["AMER", "EMEA", "APAC"]),
            "CloseDate": f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
        }
        for number in range(count)
    ]


@cache
def rows_result(count):
    return json.dumps({"content": [{"type": "text", "text": json.dumps(rows(count))}]})


def answer(method, params):
    if method == "tools/call":
        return f'"result":{rows_result(params["arguments"]["count"])}'
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "rows", "version": "1"},
    }
    result = {"initialize": hello, "tools/list": {"tools": [TOOL]}, "ping": {}}.get(method)
    return (
        '"error":{"code":-32601,"message":"Method not found"}' if result is None else f'"result":{json.dumps(result)}'
    )


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin.buffer):
        if "id" in message and "method" in message:
            body = answer(message["method"], message.get("params"))
            print(f'{{"jsonrpc":"2.0","id":{json.dumps(message["id"])},{body}}}', flush=True)
