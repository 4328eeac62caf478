"""An MCP server over stdio that replays a saved catalogue, or else serves payloads of any size.

A payload is built once and then replayed, so that a timing is the gateway's and not this server's.
"""

import argparse
import json
import random
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

PAYLOADS = "payloads"
REVISION = "2025-11-25"
_WORDS = ("renewal", "pricing", "we", "should", "review", "the", "rollout", "before", "Friday", "café", '"soon"')


def _tool(name: str, description: str, **types: str) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {key: {"type": kind} for key, kind in types.items()},
        "required": [*types],
    }
    return {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": True}}


PAYLOAD_TOOLS = [
    _tool("echo", "Return the text.", text="string"),
    _tool("prose", "Return this many characters of prose.", size="integer"),
    _tool("rows", "Return sales opportunities, as JSON in a text block.", count="integer"),
    _tool("records", "Return sales opportunities, as structured content.", count="integer"),
]


def prose(size: int) -> str:
    chance = random.Random(size)
    return "\n".join(" ".join(chance.choices(_WORDS, k=16)) for _ in range(size // 80 + 1))[:size]


def rows(count: int) -> list[dict[str, Any]]:
    """Each is about 200 bytes of JSON."""
    chance = random.Random(count)
    return [
        {
            "Id": f"OPP-{number:06}",
            "Account": chance.choice(
                ["Aster Limited", "Birch Werke GmbH", "Cedar Incorporated", "Dahlia Laboratories"]
            ),
            "Owner": chance.choice(["Field Sales", "Inside Sales", "Partner Channel", "Équipe Paris"]),
            "StageName": chance.choice(["Prospecting", "Negotiation", "Closed Won"]),
            "Amount": chance.randrange(400_000) / 4 if chance.randrange(50) else None,
            "Probability": chance.randrange(100),
            "Region": chance.choice(["Americas", "Europe", "Asia Pacific"]),
            "CloseDate": f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
        }
        for number in range(count)
    ]


def _result(text: str, **fields: object) -> bytes:
    return json.dumps({"content": [{"type": "text", "text": text}], **fields}).encode()


@cache
def _payload(name: str, amount: int) -> bytes:
    if name == "records":
        return _result(f"{amount} records", structuredContent={"records": rows(amount)})
    return _result(json.dumps(rows(amount)) if name == "rows" else prose(amount))


class Server:
    def __init__(self, catalogue: str, log: Path | None) -> None:
        self._payloads, self._log = catalogue == PAYLOADS, log
        self._saved = {"tools": PAYLOAD_TOOLS} if self._payloads else json.loads(Path(catalogue).read_bytes())

    def answer(self, method: str, params: dict[str, Any]) -> bytes | None:
        if method == "tools/call":
            return self._call(params["name"], params.get("arguments") or {})
        if method == "initialize":
            hello = {
                "protocolVersion": min(params["protocolVersion"], REVISION),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "replay", "version": "1"},
            }
            told = self._saved.get("instructions")
            return json.dumps(hello | ({"instructions": told} if told else {})).encode()
        if method == "tools/list":
            return json.dumps({"tools": self._saved["tools"]}).encode()
        return b"{}" if method == "ping" else None

    def _call(self, name: str, arguments: dict[str, Any]) -> bytes:
        echo = self._payloads and name == "echo"
        if self._log:
            with self._log.open("a", encoding="utf-8") as file:
                file.write(f"{arguments['text'] if echo else name}\n")
        if echo:
            return _result(arguments["text"])
        return _payload(name, *arguments.values()) if self._payloads else _result(f"ran {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", help=f"a file that `tooltare audit --save` wrote, or `{PAYLOADS}`")
    parser.add_argument(
        "log", nargs="?", type=Path, help="add a line for each call: the tool's name, or an echo's text"
    )
    parser.add_argument("--delay", type=float, default=0, metavar="SECONDS", help="take this long to start")
    args = parser.parse_args()
    time.sleep(args.delay)
    server = Server(args.catalogue, args.log)
    with open(sys.stdout.fileno(), "wb") as out:  # noqa: PTH123
        for message in map(json.loads, sys.stdin.buffer):
            if "id" in message and "method" in message:
                result = server.answer(message["method"], message.get("params") or {})
                body = b'"result":' + result if result else b'"error":{"code":-32601,"message":"Method not found"}'
                out.write(b'{"jsonrpc":"2.0","id":%b,%b}\n' % (json.dumps(message["id"]).encode(), body))
                out.flush()


if __name__ == "__main__":
    main()
