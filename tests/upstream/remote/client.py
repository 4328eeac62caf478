"""A remote server as the gateway uses it."""

import asyncio

import pytest

from tooltare.config.settings import Server
from tooltare.protocol.caller import Caller
from tooltare.protocol.channel import Broken
from tooltare.protocol.eras import Peer
from tooltare.protocol.result import ToolResult
from tooltare.upstream.audience import Audience
from tooltare.upstream.upstream import Upstream


class Client(Caller):
    wants_progress = True

    def __init__(self, url, *, modern=False, name="tracker", **settings):
        self.peer = Peer("test", modern, {"elicitation": {}})
        self.client = self
        self.reports, self.changes = [], asyncio.Queue()
        server = Server(url=url, **settings)
        self.upstream = Upstream(name, server, Audience(self), lambda _, event, __: self.changes.put_nowait(event))

    def progress(self, params):
        self.reports.append(params["progress"])

    async def ask(self, question):
        return {"action": "accept", "content": {"word": "yes"}}

    async def call(self, tool, **arguments):
        return ToolResult(await self.upstream.ask("tools/call", {"name": tool, "arguments": arguments}, self)).text

    async def fault(self, tool="echo", **arguments):
        with pytest.raises(Broken) as caught:
            await self.call(tool, **arguments)
        return str(caught.value)

    async def hears(self, event):
        while await self.changes.get() != event:
            pass

    @property
    def tools(self):
        return [tool["name"] for tool in self.upstream.card.lists["tools"]]

    async def close(self):
        await self.upstream.close()
