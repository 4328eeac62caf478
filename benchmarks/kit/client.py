"""An MCP client for stdio and HTTP that does no more than it must, so that it adds little to a timing.

A reply is timed when its last byte has arrived, before it is parsed.
"""

import asyncio
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import aiohttp
import msgspec

from benchmarks.kit.processes import Failure, Program, running
from benchmarks.programs.server import REVISION
from tooltare.gateway.protocol import eras
from tooltare.jsondata import JsonObject

# Above the slowest peer's start. A reply that takes longer is lost.
PATIENCE_SECONDS = 120
_INFO = {"name": "benchmark", "version": "1"}

type Call = tuple[str, JsonObject]  # a listed tool's name, and its arguments


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    result: msgspec.Raw = msgspec.Raw(b"{}")
    error: Any = None


_decode = msgspec.json.Decoder(_Message).decode


class Lost(Failure):
    """A request got no reply."""


@dataclass(frozen=True)
class Reply:
    raw: msgspec.Raw
    seconds: float

    @cached_property
    def result(self) -> JsonObject:
        return msgspec.json.decode(self.raw, type=dict[str, Any])

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.result["content"] if block["type"] == "text")

    @property
    def output(self) -> str:
        """What a script printed, without the notes that follow it."""
        return str(self.result["content"][0]["text"])

    @property
    def is_error(self) -> bool:
        return bool(self.result.get("isError"))


class Client(ABC):
    def __init__(self, program: Program, *, modern: bool = False) -> None:
        self.program, self.modern = program, modern
        self.instructions = ""
        self.strays = 0  # replies to no open request
        self._ids = itertools.count(1)
        self._envelope = {"_meta": {eras.VERSION: eras.MODERN, eras.CAPABILITIES: {}, eras.CLIENT_INFO: _INFO}}

    async def greet(self) -> None:
        if self.modern:
            hello = await self.request("server/discover", {})
        else:
            about = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": _INFO}
            hello = await self.request("initialize", about)
            await self._notify({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self.instructions = hello.result.get("instructions", "")

    async def request(self, method: str, params: JsonObject) -> Reply:
        params = params | self._envelope if self.modern else params
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        data, began = msgspec.json.encode(message), time.perf_counter()
        reply, arrived = await self._exchange(message, data)
        if reply.error:
            raise self.program.failure(f"refused {method}: {reply.error}")
        return Reply(reply.result, arrived - began)

    async def tools(self) -> list[JsonObject]:
        return list((await self.request("tools/list", {})).result["tools"])

    async def attempt(self, name: str, arguments: JsonObject) -> Reply:
        """The result may be an error."""
        return await self.request("tools/call", {"name": name, "arguments": arguments})

    async def call(self, name: str, arguments: JsonObject) -> Reply:
        reply = await self.attempt(name, arguments)
        if reply.is_error:
            raise self.program.failure(f"failed {name}: {reply.text[:500]}")
        return reply

    @abstractmethod
    async def _notify(self, message: JsonObject) -> None: ...

    @abstractmethod
    async def _exchange(self, message: JsonObject, data: bytes) -> tuple[_Message, float]:
        """The reply, and when it arrived."""


class StdioClient(Client):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        assert program.process.stdin and program.process.stdout
        self._stdin, self._stdout = program.process.stdin, program.process.stdout
        self._waiting: dict[object, asyncio.Future[tuple[_Message, float]]] = {}

    async def read(self) -> None:
        while (line := await self._stdout.readline()).endswith(b"\n"):
            arrived, message = time.perf_counter(), _decode(line)
            if message.method is None:
                if (waiter := self._waiting.pop(message.id, None)) and not waiter.done():
                    waiter.set_result((message, arrived))
                else:
                    self.strays += 1
        self._give_up(list(self._waiting))

    async def watch(self) -> None:
        """One timer for all requests, since one for each would show in the timings."""
        while True:
            open_before = list(self._waiting)
            await asyncio.sleep(PATIENCE_SECONDS)
            self._give_up(open_before)

    def _give_up(self, ids: Sequence[object]) -> None:
        for number in ids:
            if (waiter := self._waiting.pop(number, None)) and not waiter.done():
                waiter.set_exception(Lost(str(self.program.failure("gave no reply."))))

    async def _notify(self, message: JsonObject) -> None:
        self._stdin.write(msgspec.json.encode(message) + b"\n")

    async def _exchange(self, message: JsonObject, data: bytes) -> tuple[_Message, float]:
        if self._stdout.at_eof():
            raise self.program.failure("has ended.")
        self._waiting[message["id"]] = asyncio.get_running_loop().create_future()
        self._stdin.write(data + b"\n")
        return await self._waiting[message["id"]]


class HttpClient(Client):
    def __init__(self, program: Program, session: aiohttp.ClientSession, url: str, *, modern: bool) -> None:
        super().__init__(program, modern=modern)
        self._session, self._url = session, url
        self._headers = {"MCP-Protocol-Version": eras.MODERN if modern else REVISION}
        self.status = 0  # of the last response, or 0 if none came
        self.response_headers: Mapping[str, str] = {}

    async def _notify(self, message: JsonObject) -> None:
        await self._post(message, msgspec.json.encode(message))

    async def _exchange(self, message: JsonObject, data: bytes) -> tuple[_Message, float]:
        bodies, arrived = await self._post(message, data)
        replies = [reply for reply in map(_decode, bodies) if reply.method is None]
        own = [reply for reply in replies if reply.id == message["id"]][:1]
        self.strays += len(replies) - len(own)
        if not own:
            raise Lost(f"{self._url} gave no reply: {bodies[:1]!r:.300}")
        return own[0], arrived

    async def _post(self, message: JsonObject, data: bytes) -> tuple[list[bytes], float]:
        headers, self.status, self.response_headers = dict(self._headers), 0, {}
        if self.modern:
            name = message["params"].get("name")
            headers |= {"Mcp-Method": message["method"]} | ({"Mcp-Name": name} if name else {})
        try:
            async with self._session.post(self._url, data=data, headers=headers) as response:
                self.status, self.response_headers = response.status, response.headers
                body, arrived = await response.read(), time.perf_counter()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Lost(f"{self._url} gave no reply: {error!r}") from error
        if response.status == 404 and "Mcp-Session-Id" in self._headers:
            del self._headers["Mcp-Session-Id"]
            raise Lost(f"{self._url} does not know this session.")
        if session := response.headers.get("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session
        if response.content_type == "text/event-stream":
            events = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
            return [event for event in events if event.strip()], arrived
        return [body] if response.content_type == "application/json" else [], arrived


@asynccontextmanager
async def over_stdio(command: Sequence[str], variables: Mapping[str, str] = {}) -> AsyncIterator[Client]:
    """Start a server, and greet it."""
    async with running(command, variables) as program:
        client = StdioClient(program)
        tasks = [asyncio.create_task(client.read()), asyncio.create_task(client.watch())]
        try:
            await client.greet()
            yield client
        finally:
            for task in tasks:
                task.cancel()


@asynccontextmanager
async def over_http(
    program: Program, url: str, token: str = "", *, modern: bool = False, headers: Mapping[str, str] = {}
) -> AsyncIterator[HttpClient]:
    """Greet a running server, on a connection of this client's own."""
    headers = {**headers, "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(PATIENCE_SECONDS)) as session:
        client = HttpClient(program, session, url, modern=modern)
        await client.greet()
        yield client
