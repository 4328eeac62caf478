"""Programs that listen on a loopback port: gateways, proxies, and a stand-in for what is behind them."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from benchmarks.kit.client import Client, over_http
from benchmarks.kit.processes import LOOPBACK, Program, free_port, running
from benchmarks.programs.server import REVISION
from tooltare.files import read_text
from tooltare.gateway.http import token_file
from tooltare.gateway.protocol import eras

ERAS = {REVISION: False, eras.MODERN: True}  # whether each is modern


@dataclass(frozen=True)
class Front:
    program: Program
    url: str
    token: str = ""

    def client(self, *, modern: bool = False) -> AbstractAsyncContextManager[Client]:
        return over_http(self.program, self.url, self.token, modern=modern)


@asynccontextmanager
async def listening(
    command: Sequence[str], port: int, path: str = "/mcp", variables: Mapping[str, str] = {}
) -> AsyncIterator[Front]:
    async with running(command, variables, talks=False) as program:
        await program.listening(port)
        yield Front(program, f"http://{LOOPBACK}:{port}{path}")


@asynccontextmanager
async def tooltare_front(serve: Sequence[str]) -> AsyncIterator[Front]:
    """As it ships, so every request carries the token."""
    port = free_port()
    async with listening([*serve, "--http", f"{LOOPBACK}:{port}"], port) as front:
        yield Front(front.program, front.url, read_text(token_file()).strip())


@asynccontextmanager
async def answering(reply: bytes = b"") -> AsyncIterator[str]:
    """The URL of a server in this event loop that gives one reply to every request."""

    async def answer(request: web.BaseRequest) -> web.Response:
        await request.content.read()
        return web.Response(body=reply, content_type="application/json" if reply else None)

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0).start()
    try:
        yield f"http://{LOOPBACK}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
