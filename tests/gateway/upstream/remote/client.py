"""A remote server as the gateway uses it."""

import asyncio

import pytest

from tooltare.errors import UpstreamError
from tooltare.gateway.protocol.eras import Peer
from tooltare.gateway.protocol.exchange import Caller
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.settings import Server


class Client(Caller):
    wants_progress = True

    def __init__(self, url, *, modern=False, name="tracker", **settings):
        self.peer = Peer("test", modern, {"elicitation": {}})
        self.client = self
        self.reports, self.changes = [], asyncio.Queue()
        server = Server(url=url, **settings)
        self.upstream = Upstream(name, server, ClientContext(self), lambda _, event, __: self.changes.put_nowait(event))

    def progress(self, params):
        self.reports.append(params["progress"])

    async def ask(self, question):
        return {"action": "accept", "content": {"word": "yes"}}

    async def call(self, tool, **arguments):
        return ToolResult(await self.upstream.ask("tools/call", {"name": tool, "arguments": arguments}, self)).text

    async def fault(self, tool="echo", **arguments):
        with pytest.raises(UpstreamError) as caught:
            await self.call(tool, **arguments)
        return str(caught.value)

    async def hears(self, event):
        while await self.changes.get() != event:
            pass

    @property
    def tools(self):
        return [tool["name"] for tool in self.upstream.manifest.lists["tools"]]

    async def close(self):
        await self.upstream.close()
