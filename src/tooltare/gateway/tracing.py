"""The gateway's spans and metrics, by OpenTelemetry's conventions for MCP. Imported only when telemetry is on.

A client's request is a SERVER span, and each request that it leads to is a CLIENT span inside it. The figures are
taken from the rows of the log, so their totals are those of `log` and `report`.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from tooltare.clients.transcripts import BYTES_PER_TOKEN
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.exchange import Caller
from tooltare.gateway.protocol.result import Fields, ToolResult
from tooltare.jsondata import JsonObject
from tooltare.settings import Server
from tooltare.store.calls import Call
from tooltare.telemetry import Attributes, Telemetry
from tooltare.tools.names import RESERVED_SERVER


class GatewayTracer:
    """Turns a gateway's requests and logged calls into spans and metrics."""

    def __init__(self, telemetry: Telemetry, *, over_http: bool) -> None:
        self._telemetry, self._over_http = telemetry, over_http

    async def serve[T: Mapping[str, Any]](self, method: str, tool: str, caller: Caller, work: Awaitable[T]) -> T:
        """Trace a client's request. `method` and `tool` must be known names, since any other is the model's text."""
        attributes = _operation(method, tool, modern=caller.peer.modern, over_http=self._over_http)
        name = f"{method} {tool}".strip()
        with self._telemetry.span(name, "SERVER", attributes, "mcp.server.operation.duration", caller.meta):
            return _noting_error(await work, attributes)

    async def send(
        self,
        name: str,
        server: Server,
        method: str,
        params: JsonObject,
        request: Callable[[JsonObject], Awaitable[Fields]],
        *,
        modern: bool,
    ) -> Fields:
        """Trace a request to the server `name`, and give the server the trace context in `_meta`."""
        tool = params["name"] if method == "tools/call" else ""
        attributes = _operation(method, tool, modern=modern, over_http=bool(server.url)) | {"tooltare.server": name}
        with self._telemetry.span(f"{method} {tool}".strip(), "CLIENT", attributes, "mcp.client.operation.duration"):
            return _noting_error(await request(params | {"_meta": self._telemetry.trace_context()}), attributes)

    def logged(self, call: Call) -> None:
        """Count a finished call, search or script."""
        labels: Attributes = {"tooltare.kind": call.kind, "tooltare.server": call.server, "tooltare.tool": call.tool}
        self._telemetry.count("tooltare.calls", "{call}", 1, labels | {"tooltare.outcome": call.outcome})
        # What a script prints, and a page that is read back, take back a part of what was held.
        from_server = call.result_bytes if call.server not in ("", RESERVED_SERVER) else 0
        held = 0 if call.kind == "search" else round((from_server - call.shown_bytes) / BYTES_PER_TOKEN)
        self._telemetry.count("tooltare.tokens.held_back", "{token}", held, labels, may_fall=True)
        if call.kind == "call" and call.script:
            return
        sizes = {"tooltare.result_bytes": call.result_bytes, "tooltare.shown_bytes": call.shown_bytes}
        figures = labels | sizes | {"tooltare.outcome": call.outcome}
        if not self._telemetry.annotate(figures):  # from the shell or the Python API, where no request has a span
            figures |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.tool}
            figures |= {} if call.outcome == "ok" else {"error.type": call.outcome}
            ended = call.time + call.seconds
            self._telemetry.past_span(f"execute_tool {call.tool}".strip(), "INTERNAL", figures, call.time, ended, {})


def _operation(method: str, tool: str, *, modern: bool, over_http: bool) -> Attributes:
    attributes: Attributes = {"mcp.method.name": method, "network.transport": "tcp" if over_http else "pipe"}
    attributes |= {"mcp.protocol.version": eras.MODERN} if modern else {}
    attributes |= {"gen_ai.operation.name": "execute_tool"} if method == "tools/call" else {}
    return attributes | ({"gen_ai.tool.name": tool} if tool else {})


def _noting_error[T: Mapping[str, Any]](result: T, attributes: Attributes) -> T:
    if ToolResult(dict(result)).is_error:
        attributes["error.type"] = "tool_error"
    return result
