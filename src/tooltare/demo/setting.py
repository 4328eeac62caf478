"""The demo's own config, and a client for a real gateway process that runs on it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import tomlkit

from tooltare import paths, workers
from tooltare.config.settings import Server
from tooltare.errors import TooltareError
from tooltare.protocol.channel import Broken
from tooltare.protocol.connection import NOBODY
from tooltare.protocol.messages import Json
from tooltare.protocol.result import ToolResult
from tooltare.upstream.audience import Audience
from tooltare.upstream.upstream import Upstream

SERVERS = ("documents", "crm", "tracker", "chat")
LANE = "support"


def write_config(folder: Path) -> Path:
    program, *words = workers.command("tooltare.demo.servers")
    servers = {name: {"command": program, "args": [*words, name, str(folder)]} for name in SERVERS}
    lane = {"tools": ["tracker.*", "chat.post_message", "!*.delete_*"], "mode": "direct"}
    file = folder / paths.CONFIG_NAME
    file.write_text(tomlkit.dumps({"servers": servers, "lanes": {LANE: lane}, "search": {"semantic": False}}), "utf-8")
    return file


class Client:
    def __init__(self, gateway: Upstream) -> None:
        self._gateway = gateway

    @property
    def tools(self) -> list[Json]:
        return self._gateway.card.lists["tools"] if self._gateway.card else []

    async def call(self, tool: str, **arguments: object) -> ToolResult:
        return ToolResult(await self._gateway.ask("tools/call", {"name": tool, "arguments": arguments}, NOBODY))


@asynccontextmanager
async def serving(config: Path, *options: str) -> AsyncIterator[Client]:
    program, *words = workers.command("tooltare", "serve", "--config", str(config), *options)
    gateway = Upstream("gateway", Server(command=program, args=tuple(words)), Audience())
    try:
        await gateway.ready(NOBODY)
        yield Client(gateway)
    except Broken as error:
        raise TooltareError(f"The demo's gateway {error}") from error
    finally:
        await gateway.close()
