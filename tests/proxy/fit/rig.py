"""An agent, the proxy with `fit`, and a strict provider behind it, all in this process."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
from aiohttp import web

from tests.proxy.fit.providers import Refusal, require
from tooltare.proxy.address import ModelServer, listener_for, url_at
from tooltare.proxy.fit.fitter import Fitter
from tooltare.proxy.relay import relaying
from tooltare.settings import FitSettings, SearchSettings, Settings

_SERVERS = {
    "weather": ("forecast", "rainfall", "wind"),
    "calendar": ("meeting", "reminder", "holiday"),
    "billing": ("invoice", "refund", "coupon"),
    "garden": ("seedling", "compost", "sprinkler"),
    "library": ("novel", "atlas", "loan"),
}
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [
    ("bash", "Run a shell command.", SCHEMA),
    *(
        (f"{server}_{verb}_{thing}", f"{verb.title()} a {thing}. {'It needs an account. ' * 5}", SCHEMA)
        for server, things in _SERVERS.items()
        for thing in things
        for verb in ("get", "create", "delete")
    ),
]


def call(name, /, **arguments):
    return ("call", name, arguments)


def text(words):
    return ("text", words)


def find(query):
    return call("find_tools", query=query)


class HangUpOn(web.StreamResponse):
    """A reply that has the client hang up, and waits until the proxy has recorded the turn."""

    def __init__(self, rig, hang_up):
        super().__init__()
        self.rig, self.hang_up = rig, hang_up

    async def prepare(self, request):
        self.hang_up()
        await self.recorded()
        return await super().prepare(request)

    async def recorded(self):
        async with asyncio.timeout(20):
            while not self.rig.kept:
                await asyncio.sleep(0.01)


def prose(label, words):
    """About a token for each word, by any tokenizer."""
    return f"{label} {'the cat sat and ate his big red hat ' * (words // 9)}end of {label}"


class Provider:
    """Answers with the next of its `replies`: a list of steps, a function from the body to one, or a web response."""

    def __init__(self, api, window):
        self.api, self.window = api, window
        self.replies, self.accepted, self.refused, self.raw = [], [], [], []

    def tokens(self, body):
        return len(json.dumps(self.api.prefix(body), separators=(",", ":"))) // 4

    async def __call__(self, request):
        self.raw.append(await request.content.read())
        self.headers, body = request.headers, json.loads(self.raw[-1])
        tokens, limit = self.tokens(body), self.api.output_limit(body)
        try:
            self.api.check(body, request.headers)
            too_long = f"prompt is too long: {tokens + limit} tokens > {self.window} maximum"
            require(not self.window or tokens + limit <= self.window, too_long)
            steps = self.replies.pop(0)
            steps = steps(body) if callable(steps) else steps
        except Refusal as refusal:
            self.refused.append(refusal.message)
            return web.json_response({"error": {"message": refusal.message}}, status=refusal.status)
        if isinstance(steps, web.StreamResponse):
            return steps
        self.accepted.append(body)
        streams = body.get("stream") or "alt" in request.query
        reply = self.api.reply(body, steps, tokens, streams)
        if not streams:
            return web.json_response(reply)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in reply:
            await response.write(event[:9])  # events need not end where chunks do
            await asyncio.sleep(0)
            await response.write(event[9:])
        return response


class Rig:
    def __init__(self, api, stream, tools, window, options):
        self.api, self.stream, self.tools, self.options = api, stream, tools, options
        self.provider = Provider(api, window)
        self.history, self.said, self.kept, self.extra = [], [], [], {}
        self._proxy = AsyncExitStack()

    async def restart(self):
        await self._proxy.aclose()
        options = dict(self.options)
        settings = Settings(search=SearchSettings(semantic=False), fit=FitSettings(**options.pop("fit", {})))
        inspect = options.pop("inspect", None)
        self.fitter = self._proxy.enter_context(Fitter(settings, say=self.said.append, **options))
        listener = listener_for(self.upstream, ":0")
        relay = relaying(self.upstream, listener, self.kept.append, fitter=self.fitter, inspect=inspect)
        await self._proxy.enter_async_context(relay)
        self.client = await self._proxy.enter_async_context(aiohttp.ClientSession(url_at(listener)))

    def body(self):
        return self.api.request(self.tools, self.history, self.stream) | self.extra

    async def post(self, *replies, body=None):
        """Send the conversation, and return the status and the bytes that the client gets."""
        self.provider.replies = list(replies)
        self.posted = json.dumps(body or self.body()).encode()
        response = await self.client.post(self.api.path(self.stream), data=self.posted)
        return response.status, await response.read()

    async def turn(self, *replies, user=None, result="ok"):
        """One turn, in which the model gives `replies`. The client runs the calls that it gets, and returns them."""
        self.history += self.api.user(user) if user else []
        status, self.received = await self.post(*replies)
        assert status == 200, self.received
        assert not self.provider.replies
        messages, calls, self.text, self.reported = self.api.read(self.received, self.stream)
        self.history += messages + (self.api.results(calls, [result] * len(calls)) if calls else [])
        return [(name, arguments) for _, name, arguments in calls]

    @property
    def sent(self):
        return self.provider.accepted[-1]

    @property
    def offered(self):
        return self.api.visible(self.sent)

    def breaks(self):
        """The positions of the accepted requests that do not extend the one before, byte for byte."""
        prefixes = [[json.dumps(part) for part in self.api.prefix(body)] for body in self.provider.accepted]
        return [at for at in range(1, len(prefixes)) if prefixes[at][: len(prefixes[at - 1])] != prefixes[at - 1]]


@asynccontextmanager
async def fitting(api, *, stream=False, tools=TOOLS, window=None, **options):
    """`window` is the provider's own, and `options` are those of the `Fitter`."""
    rig = Rig(api, stream, tools, window, options)
    runner = web.ServerRunner(web.Server(rig.provider), shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    rig.upstream = ModelServer.parse(f"http://127.0.0.1:{runner.addresses[0][1]}")
    try:
        await rig.restart()
        yield rig
    finally:
        await rig._proxy.aclose()
        await runner.cleanup()
