"""A few tools behind a gate that records its calls."""

import asyncio
import json

import msgspec

from tooltare.gateway.protocol.result import ToolResult
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Listing, Risk

READ = {"readOnlyHint": True}
WRITE = {"destructiveHint": False}
TEXT = {"type": "string"}
IMAGE = {"type": "image", "data": "aW1hZ2U=", "mimeType": "image/png"}
ROWS = [{"id": number, "amount": None if number == 41 else number / 2} for number in range(100)]


def tool(name, hints, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": f"The {name} tool.", "inputSchema": schema, "annotations": hints}


CATALOG = Catalog.of(
    [
        Listing(
            "crm",
            (
                tool("query", READ, ["soql"], soql=TEXT, limit={"type": "integer"}),
                tool("update", WRITE, ["id"], id={"type": "integer"}, data={"type": "object"}),
                tool("erase", {}, ["id"], id={"type": "integer"}),
            ),
        ),
        Listing(
            "test-lab",
            (
                tool("echo", READ, **{"from": TEXT, "max-size": {}, "value": {}, "cursor": TEXT}),
                tool("assign", READ, to=TEXT | {"nullable": True}),
                tool("reply", READ, ["result"], result={"type": "object"}),
                tool("read", READ),
                tool("save", WRITE, body=TEXT, files={"type": "array", "items": {"properties": {"body": TEXT}}}),
                tool("fail", READ),
                tool("hold", READ),
                tool("hold-write", WRITE),
                tool("fail-write", WRITE),
            ),
        ),
        Listing("time", (tool("now", READ),)),
    ]
)


def _written(arguments):
    return msgspec.json.format(msgspec.json.encode(arguments), indent=0).decode()


class Desk:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.calls = []
        self.file = ""  # what `read` answers with
        self.held = asyncio.Queue()  # an event for each call that waits; setting it answers the call
        self.cancelled = asyncio.Event()

    async def run(self, code, ceiling=Risk.DESTRUCTIVE, **options):
        async def gate(name, arguments):
            if CATALOG.by_id[name].risk > ceiling:
                return ToolResult.saying("above the ceiling", is_error=True)
            self.calls.append((name, arguments))
            return await self._answer(name.partition(".")[2], arguments)

        return await self.sandbox.run(code, CATALOG, ceiling, gate, **options)

    async def output(self, code, ceiling=Risk.DESTRUCTIVE, **options):
        outcome = await self.run(code, ceiling, **options)
        assert (outcome.failure, outcome.result.is_error) == (None, False), outcome.result.text
        return outcome.result.text

    async def error(self, code, ceiling=Risk.DESTRUCTIVE, failure="failed"):
        outcome = await self.run(code, ceiling)
        assert (outcome.failure, outcome.result.is_error) == (failure, True), outcome.result.text
        return outcome.result.text

    async def _answer(self, name, arguments):
        if name.startswith("fail"):
            return ToolResult.saying("404 not found", is_error=True)
        if name == "read":
            return ToolResult.saying(self.file)
        if name == "reply":
            return ToolResult.of(arguments["result"])
        if name.startswith("hold"):
            self.held.put_nowait(release := asyncio.Event())
            try:
                await release.wait()
            except asyncio.CancelledError:
                self.cancelled.set()
                raise
        return ToolResult.saying(json.dumps(ROWS) if name == "query" else _written(arguments))
