"""The gateways under test: how each is started, and how a model finds and calls a tool through it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from benchmarks.kit.bench import Bench, prepare
from benchmarks.kit.catalogues import Commands, entries
from benchmarks.kit.client import Call, Client, Reply, over_stdio
from benchmarks.kit.peers import Peers
from benchmarks.kit.processes import PROGRAMS, TOOLTARE
from tooltare.jsondata import JsonObject
from tooltare.tools.tool import Tool

type Step = tuple[Call, str]  # what the model asks, and what it reads


@dataclass(frozen=True)
class Subject(ABC):
    label: str

    @abstractmethod
    def command(self, bench: Bench, servers: Commands) -> list[str]: ...

    @abstractmethod
    def call(self, server: str, tool: str, arguments: JsonObject) -> Call: ...

    @abstractmethod
    async def look_up(self, client: Client, tool: Tool) -> list[Step]:
        """The steps that a model takes until it has seen this tool's parameters."""

    def settled(self, bench: Bench, servers: Commands) -> list[str]:
        """The command, with caches as daily use leaves them."""
        return self.command(bench, servers)


@dataclass(frozen=True)
class Tooltare(Subject):
    settings: Mapping[str, object] = field(default_factory=dict)

    @property
    def _direct(self) -> bool:
        return self.settings.get("mode") == "direct"

    def command(self, bench: Bench, servers: Commands) -> list[str]:
        return [*TOOLTARE, "serve", "--config", bench.config(servers, self.settings)]

    def settled(self, bench: Bench, servers: Commands) -> list[str]:
        command = self.command(bench, servers)
        prepare(command[-1])
        return command

    def call(self, server: str, tool: str, arguments: JsonObject) -> Call:
        if self._direct:
            return f"{server}__{tool}", arguments
        return "call_tool_destructive", {"name": f"{server}.{tool}", "args": arguments}

    async def look_up(self, client: Client, tool: Tool) -> list[Step]:
        if self._direct:
            return []
        steps = [await step(client, "retrieve_tools", query=task_for(tool))]
        if f"\n{tool.id}(" not in f"\n{steps[0][1]}":
            steps.append(await step(client, "retrieve_tools", query=tool.id))
        return steps


@dataclass(frozen=True)
class Compressor(Subject):
    peers: Peers
    level: str

    def command(self, bench: Bench, servers: Commands) -> list[str]:
        program = self.peers.program("mcp-compressor", "mcp-compressor")
        return [program, "-c", self.level, "--config", bench.json_file({"mcpServers": entries(servers)})]

    def call(self, server: str, tool: str, arguments: JsonObject) -> Call:
        return f"{server}_invoke_tool", {"tool_name": tool, "tool_input": arguments}

    async def look_up(self, client: Client, tool: Tool) -> list[Step]:
        return [await step(client, f"{tool.server}_get_tool_schema", tool_name=tool.name)]


@dataclass(frozen=True)
class FastMcp(Subject):
    peers: Peers
    mode: str

    def command(self, bench: Bench, servers: Commands) -> list[str]:
        return self.serving(bench.json_file({"mcpServers": entries(servers)}))

    def serving(self, file: str) -> list[str]:
        return [self.peers.program("fastmcp", "python"), str(PROGRAMS / "fastmcp_gateway.py"), self.mode, file]

    def call(self, server: str, tool: str, arguments: JsonObject) -> Call:
        name = f"{server}_{tool}"
        if self.mode == "code":
            return "execute", {"code": f"return await call_tool({json.dumps(name)}, {arguments!r})"}
        return ("call_tool", {"name": name, "arguments": arguments}) if self.mode == "search" else (name, arguments)

    async def look_up(self, client: Client, tool: Tool) -> list[Step]:
        name = f"{tool.server}_{tool.name}"
        found = await step(client, "search" if self.mode == "code" else "search_tools", query=task_for(tool))
        if f"### {name}\n" in found[1]:
            return [found]
        if self.mode == "code":
            return [found, await step(client, "get_schema", tools=[name])]
        return [found, await step(client, "search_tools", query=name)]


DEFAULTS = Tooltare("tooltare")
WHOLE = Tooltare("tooltare, `max_chars = 0`", {"results": {"max_chars": 0}})
DIRECT = Tooltare("tooltare, direct mode", {"mode": "direct"})
COMPRESSOR = "mcp-compressor"
FASTMCP = "FastMCP"
FASTMCP_SEARCH = "FastMCP, search"
FASTMCP_CODE = "FastMCP, code mode"
COMPRESSOR_MAX = "mcp-compressor, `-c max`"
NO_GATEWAY = "No gateway"
TOKEN_SAVERS = (COMPRESSOR, COMPRESSOR_MAX, FASTMCP_SEARCH, FASTMCP_CODE)


def peers_named(bench: Bench, *labels: str) -> list[Subject]:
    """None of them, in a run without peers."""
    if bench.peers is None:
        return []
    known = [
        Compressor(COMPRESSOR, bench.peers, "medium"),
        Compressor(COMPRESSOR_MAX, bench.peers, "max"),
        FastMcp(FASTMCP, bench.peers, "plain"),
        FastMcp(FASTMCP_SEARCH, bench.peers, "search"),
        FastMcp(FASTMCP_CODE, bench.peers, "code"),
    ]
    return [subject for subject in known if subject.label in labels]


def task_for(tool: Tool) -> str:
    """Its server and its name as plain words: a fair guess at a query, and the same for every search."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{tool.server} {tool.name}"))).lower()


async def step(client: Client, tool: str, /, **arguments: object) -> Step:
    return (tool, arguments), (await client.call(tool, arguments)).text


@dataclass(frozen=True)
class Started:
    subject: Subject
    client: Client
    tools: list[JsonObject]

    async def call(self, server: str, tool: str, arguments: JsonObject) -> Reply:
        return await self.client.call(*self.subject.call(server, tool, arguments))


@asynccontextmanager
async def started(bench: Bench, subjects: Sequence[Subject], servers: Commands) -> AsyncIterator[dict[str, Started]]:
    """Each subject, by its label, in front of its own copy of the servers."""
    async with AsyncExitStack() as stack:
        every = {}
        for subject in subjects:
            client = await stack.enter_async_context(over_stdio(subject.settled(bench, servers)))
            every[subject.label] = Started(subject, client, await client.tools())
        yield every
