"""The demo's own config, and a client for a real gateway process that runs on it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import tomlkit

from tooltare import paths
from tooltare.errors import TooltareError, UpstreamError
from tooltare.gateway.protocol.connection import NOBODY
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.jsondata import JsonObject
from tooltare.processes import workers
from tooltare.settings import Server

SERVERS = ("documents", "crm", "tracker", "chat")
LANE = "support"


def write_config(folder: Path) -> Path:
    program, *words = workers.command("tooltare.demo.servers")
    servers = {name: {"command": program, "args": [*words, name, str(folder)]} for name in SERVERS}
    lane = {"tools": ["tracker.*", "chat.post_message", "!*.delete_*"], "mode": "direct"}
    file = folder / paths.CONFIG_NAME
    file.write_text(tomlkit.dumps({"servers": servers, "lanes": {LANE: lane}, "search": {"semantic": False}}), "utf-8")
    return file


class GatewayClient:
    """An MCP client of one `tooltare serve` process."""

    def __init__(self, gateway: Upstream) -> None:
        self._gateway = gateway

    @property
    def tools(self) -> list[JsonObject]:
        return self._gateway.manifest.lists["tools"] if self._gateway.manifest else []

    async def call(self, tool: str, **arguments: object) -> ToolResult:
        return ToolResult(await self._gateway.ask("tools/call", {"name": tool, "arguments": arguments}, NOBODY))


@asynccontextmanager
async def serving(config: Path, *options: str) -> AsyncIterator[GatewayClient]:
    program, *words = workers.command("tooltare", "serve", "--config", str(config), *options)
    gateway = Upstream("gateway", Server(command=program, args=tuple(words)), ClientContext())
    try:
        await gateway.ready(NOBODY)
        yield GatewayClient(gateway)
    except UpstreamError as error:
        raise TooltareError(f"The demo's gateway {error}") from error
    finally:
        await gateway.close()
