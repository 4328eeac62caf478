"""Four small MCP servers with made-up data in SQLite: `python -m tooltare.demo.servers NAME FOLDER`.

Each is a `SampleServer` made of plain functions. A function's first argument is the database; the rest give its schema.
"""

import inspect
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from tooltare.errors import RpcError
from tooltare.gateway.protocol.exchange import Caller, SuspendedExchanges
from tooltare.gateway.protocol.messages import INVALID_PARAMS
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.protocol.session import ClientSession, Listener, method_not_found
from tooltare.gateway.protocol.stdio import Stdio
from tooltare.jsondata import JsonObject
from tooltare.tools.tool import Risk
from tooltare.version import VERSION

type Database = sqlite3.Connection


def about(description: str) -> msgspec.Meta:
    return msgspec.Meta(description=description)


def rows(database: Database, query: str, *values: object) -> list[JsonObject]:
    return [dict(row) for row in database.execute(query, values)]


def row(database: Database, query: str, *values: object) -> JsonObject:
    if not (found := rows(database, query, *values)):
        raise LookupError("Not found.")
    return found[0]


class SampleServer:
    """An MCP server over stdio whose tools are the functions decorated with `tool`. `fill` makes its data."""

    def __init__(self, name: str, fill: Callable[[Database], None]) -> None:
        self.info: JsonObject = {"name": name, "version": VERSION}
        self.listeners: set[Listener] = set()
        self._fill = fill
        self._definitions: list[JsonObject] = []
        self._tools: dict[str, tuple[Callable[..., object], type[msgspec.Struct]]] = {}

    def tool[F: Callable[..., object]](self, risk: Risk) -> Callable[[F], F]:
        def add(function: F) -> F:
            _, *parameters = inspect.signature(function).parameters.values()
            fields: list[Any] = [(p.name, p.annotation, *[p.default][: p.default is not p.empty]) for p in parameters]
            shape = msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)
            schema = msgspec.json.schema(shape)["$defs"]["Arguments"]
            del schema["title"]
            hints = {"readOnlyHint": risk == Risk.READ, "destructiveHint": risk == Risk.DESTRUCTIVE}
            words = {"name": function.__name__, "description": inspect.getdoc(function)}
            self._definitions.append(words | {"inputSchema": schema, "annotations": hints})
            self._tools[function.__name__] = (function, shape)
            return function

        return add

    async def serve(self, file: Path) -> None:
        with closing(sqlite3.connect(file)) as self._database:
            self._database.row_factory = sqlite3.Row
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                if not rows(self._database, "SELECT name FROM sqlite_master"):
                    self._fill(self._database)
            stdio = Stdio()
            await stdio.open(ClientSession(self, stdio.send, SuspendedExchanges()).receive)
            await stdio.ended.wait()
            await stdio.close()

    async def describe(self) -> JsonObject:
        return {"capabilities": {"tools": {}}}

    async def handle(self, method: str, params: JsonObject, caller: Caller) -> Mapping[str, Any]:
        if method == "tools/list":
            return {"tools": self._definitions}
        if method != "tools/call":
            raise method_not_found(method)
        if params.get("name") not in self._tools:
            raise RpcError(INVALID_PARAMS, "Unknown tool")
        function, shape = self._tools[params["name"]]
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(params.get("arguments") or {}, shape))
            with self._database:
                return ToolResult.saying(msgspec.json.encode(function(self._database, **arguments)).decode()).fields
        except (LookupError, ValueError, sqlite3.Error) as error:
            return ToolResult.saying(str(error), is_error=True).fields

    async def subscribe(self, uri: str) -> None:
        raise method_not_found("resources/subscribe")

    def unsubscribe(self, uri: str) -> None:
        pass

    def on_connect(self, client: Caller) -> None:
        pass

    def roots_changed(self) -> None:
        pass
