"""A server made with the official SDK, on loopback."""

import asyncio
import contextlib
import socket
from typing import Annotated

import uvicorn
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field


class Word(BaseModel):
    word: str


class _Uvicorn(uvicorn.Server):
    capture_signals = contextlib.nullcontext


class SdkServer:
    def __init__(self, *, transport="http", issuer=None, **options):
        self._transport, self._issuer, self._options = transport, issuer, options
        self.port = 0
        self.writes = []
        self.waiting, self.cancelled = asyncio.Event(), asyncio.Event()

    async def __aenter__(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/{'sse' if self._transport == 'sse' else 'mcp'}"
        mcp = self._build()
        app = mcp.sse_app() if self._transport == "sse" else mcp.streamable_http_app(**self._options)
        self._server = _Uvicorn(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        self._serving = asyncio.create_task(self._server.serve([listener]))
        return self

    async def __aexit__(self, *_):
        for listener in getattr(self._server, "servers", []):
            listener.close()
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        self._server.should_exit = True
        await self._serving

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    async def verify_token(self, token):
        scopes = self._issuer.access.get(token)
        return (
            None if scopes is None else AccessToken(token=token, client_id="client", scopes=scopes, resource=self.url)
        )

    def _build(self):
        guard = {}
        if self._issuer:
            auth = AuthSettings(
                issuer_url=self._issuer.url,
                resource_server_url=self.url,
                required_scopes=["read"],
                validate_token_resource=True,
            )
            guard = {"auth": auth, "token_verifier": self}
        mcp = MCPServer("tracker", log_level="CRITICAL", **guard)

        @mcp.tool()
        async def echo(text: str = "hi", times: int = 1) -> str:
            return text * times

        @mcp.tool()
        async def write(text: str) -> str:
            self.writes.append(text)
            return text

        @mcp.tool(name="größe")
        async def regional(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
            return region

        @mcp.tool()
        async def count(ctx: Context) -> str:
            for step in (1, 2, 3):
                await ctx.report_progress(step, 3)
            return "counted"

        @mcp.tool()
        async def confirm(ctx: Context) -> str:
            return (await ctx.elicit("Go on?", Word)).data.word

        @mcp.tool()
        async def grow(ctx: Context) -> str:
            mcp.add_tool(echo, name="grown")
            await ctx.session.send_tool_list_changed()
            return "grew"

        @mcp.tool()
        async def announce(ctx: Context) -> str:
            await ctx.notify_tools_changed()  # reaches modern listeners only
            return "announced"

        @mcp.tool()
        async def wait() -> str:
            self.waiting.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled.set()

        return mcp
