"""A plain server on loopback, whose answer to any method a test can replace."""

import json
from types import SimpleNamespace

from aiohttp import web

from tooltare.gateway.protocol import eras

EVENTS = {"content-type": "text/event-stream"}


class Site:
    """`handle` answers every request."""

    ssl = None

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.ssl).start()
        self.origin = f"{'https' if self.ssl else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()


class Scripted(Site):
    """Each keyword is a JSON-RPC or HTTP method (`call` is `tools/call`, `every` is all) and the function for it."""

    def __init__(self, *, ssl=None, tools=({"name": "echo", "inputSchema": {}},), **script):
        self.ssl, self.tools, self.script = ssl, list(tools), script
        self.seen = []
        self.session = 0

    @property
    def url(self):
        return f"{self.origin}/mcp"

    def got(self, method):
        return [entry for entry in self.seen if entry.method == method]

    async def handle(self, request):
        message = await request.json() if request.method == "POST" else {}
        method = message.get("method", request.method).rpartition("/")[2]
        entry = SimpleNamespace(
            method=method, id=message.get("id"), message=message, headers=request.headers, http=request
        )
        self.seen.append(entry)
        handler = self.script.get(method) or self.script.get("every")
        answer = await handler(entry) if handler else None
        return self._usual(entry) if answer is None else answer

    def _usual(self, entry):
        offers = {"capabilities": {"tools": {}}}
        if entry.method == "initialize":
            self.session += 1
            hello = reply(entry, offers | {"protocolVersion": "2025-06-18"})
            return web.json_response(hello, headers={"mcp-session-id": f"s{self.session}"})
        if entry.id is None:
            return web.Response(status=405 if entry.method == "GET" else 202)
        results = {"discover": offers | {"supportedVersions": [eras.MODERN]}, "list": {"tools": self.tools}}
        return web.json_response(reply(entry, results.get(entry.method, saying("hi"))))


def saying(text):
    return {"content": [{"type": "text", "text": text}]}


def reply(entry, result):
    return {"jsonrpc": "2.0", "id": entry.id, "result": result}


def event(message):
    return f"data: {json.dumps(message)}\n\n".encode()


def answering(status=200, **options):
    async def handler(entry):
        return web.Response(status=status, **options)

    return handler


def rejecting(status, code, text="No"):
    return answering(status, text=json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": text}}))


async def stream(entry, *chunks):
    response = web.StreamResponse(headers=EVENTS)
    await response.prepare(entry.http)
    for chunk in chunks:
        await response.write(chunk)
    return response


def hang_up(entry):
    entry.http.transport.close()
    return web.Response()
