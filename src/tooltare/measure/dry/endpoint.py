"""A loopback endpoint that stands in for a model. It keeps request bodies in memory, and never a header."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

import msgspec
from aiohttp import web

from tooltare.errors import TooltareError
from tooltare.files import MAX_FILE_BYTES
from tooltare.measure.dry.replies import Answer, answerer
from tooltare.protocol.messages import Json
from tooltare.wire.request import api_of, read_prompt

_COUNTING = ("/count_tokens", "/count-tokens", "/count-tokens:rawPredict", ":countTokens")


@dataclass(frozen=True)
class Request:
    path: str
    body: Json
    size: int
    offers_tools: bool

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream")) or self.path.endswith(":streamGenerateContent")


def main_request(requests: Sequence[Request]) -> Request | None:
    """The agent's first turn. Title and routing requests may come before it, but they offer no tools."""
    with_tools = (request for request in requests if request.offers_tools)
    return next(with_tools, None) or max(requests, key=lambda request: (request.streamed, request.size), default=None)


class Endpoint:
    def __init__(self, script: Callable[[Request], Answer | None] = lambda _: None) -> None:
        """`script` may give an answer of its own in place of the word "done"."""
        self.requests: list[Request] = []
        self.strays: list[str] = []  # paths of the requests that were not understood
        self.answered = asyncio.Event()  # the agent's first turn has arrived
        self._script = script
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=MAX_FILE_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket).start()
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, incoming: web.Request) -> web.Response:
        if "upgrade" in incoming.headers and incoming.method == "GET":
            return web.Response(status=426)  # Codex then drops WebSocket for HTTP at once
        path, data = unquote(incoming.rel_url.raw_path), await incoming.read()
        try:
            body = msgspec.json.decode(data, type=dict)
        except (msgspec.DecodeError, UnicodeError):
            body = {}
        if path.endswith(_COUNTING):
            return _count(body, path)
        answer = answerer(path)
        if answer is None or api_of(body, path) is None:
            if incoming.method == "POST":
                self.strays.append(path)
            return web.Response(status=404)
        request = Request(path, body, len(data), bool(read_prompt(body, path).tools))
        self.requests.append(request)
        if request.offers_tools:
            self.answered.set()
        reply = self._script(request) or answer(body)
        if request.streamed:
            return web.Response(text=reply.stream(), content_type="text/event-stream")
        return web.json_response(reply.whole)


def _count(body: Json, path: str) -> web.Response:
    """Claude Code may decide from this figure whether to defer tools, so it is a real count."""
    from tooltare.measure.itemise import itemise

    try:
        tokens = itemise(body, path=path).total_tokens
    except TooltareError:
        return web.Response(status=404)
    return web.json_response({"input_tokens": tokens, "totalTokens": tokens})
