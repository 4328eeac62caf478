"""Labelled sets of searches, and the engines that answer them. Every engine is a real server, asked over stdio."""

import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.kit.bench import Bench, Skipped, prepare
from benchmarks.kit.catalogues import Catalogues, json_lines
from benchmarks.kit.client import over_stdio
from benchmarks.kit.peers import Peers
from benchmarks.kit.processes import TOOLTARE, Failure
from benchmarks.kit.subjects import FASTMCP, FastMcp
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Listing

WARM_UP = "build the index"

type Name = tuple[str, str]  # server and tool


@dataclass(frozen=True)
class Labelled:
    catalogues: Catalogues
    queries: list[tuple[str, set[Name]]]  # each with the tools that fit it, which may be none


@dataclass(frozen=True)
class Answer:
    text: str
    hits: list[Name]
    signed: set[Name]  # the hits that came with their parameters
    none: bool  # it says that nothing fits
    seconds: float


type Ask = Callable[[str], Awaitable[Answer]]
type Engine = Callable[[Catalogues], AbstractAsyncContextManager[Ask]]


def read_sets(bench: Bench) -> dict[str, Labelled]:
    """tools.jsonl has a definition with its `server` on each line. queries.jsonl has `query`, and `gold` names."""
    root = bench.needs("search-sets")
    folders = sorted(file.parent for file in root.glob("**/queries.jsonl"))
    if not folders:
        raise Skipped(f"{root} holds no folder with tools.jsonl and queries.jsonl")
    return {folder.name: _read_set(folder) for folder in folders}


def engines(bench: Bench) -> dict[str, Engine]:
    ours: dict[str, Engine] = {mode: partial(_tooltare, bench, mode) for mode in ("hybrid", "lexical")}
    return ours | ({FASTMCP: partial(_fastmcp, bench, bench.peers)} if bench.peers else {})


def _read_set(folder: Path) -> Labelled:
    servers = defaultdict(list)
    for tool in json_lines(folder / "tools.jsonl"):
        servers[tool.pop("server")].append(tool)
    queries = [(row["query"], set(map(tuple, row["gold"]))) for row in json_lines(folder / "queries.jsonl")]
    return Labelled([Listing(server, tuple(tools)) for server, tools in servers.items()], queries)


@asynccontextmanager
async def _tooltare(bench: Bench, mode: str, catalogues: Catalogues) -> AsyncIterator[Ask]:
    config = bench.config(bench.replays(catalogues), {"search": {"semantic": mode == "hybrid"}})
    if prepare(config) != mode:
        raise Failure("Search is not hybrid. `tooltare status --wait` says why.")
    names = {tool.id: (tool.server, tool.name) for tool in Catalog.of(catalogues).tools}
    async with over_stdio([*TOOLTARE, "serve", "--config", config]) as client:

        async def ask(query: str) -> Answer:
            reply = await client.call("retrieve_tools", {"query": query})
            text = reply.text
            found = [(names[name], mark) for name, mark in re.findall(r"(?m)^([\w.]+)(\(?)", text) if name in names]
            signed = {name for name, mark in found if mark}
            return Answer(text, [name for name, _ in found], signed, text.startswith("No good match"), reply.seconds)

        await ask(WARM_UP)
        yield ask


@asynccontextmanager
async def _fastmcp(bench: Bench, peers: Peers, catalogues: Catalogues) -> AsyncIterator[Ask]:
    """Each tool is named `server_tool`, as it is when FastMCP mounts a server."""
    tools = {f"{one.server}_{tool['name']}": (one.server, tool) for one in catalogues for tool in one.tools}
    file = bench.json_file([tool | {"name": name} for name, (_, tool) in tools.items()])
    async with over_stdio(FastMcp(FASTMCP, peers, "own").serving(file)) as client:

        async def ask(query: str) -> Answer:
            reply = await client.call("search_tools", {"query": query})
            found = [tools[entry["name"]] for entry in json.loads(reply.text or "[]")]
            hits = [(server, tool["name"]) for server, tool in found]
            return Answer(reply.text, hits, set(hits), not hits, reply.seconds)

        await ask(WARM_UP)
        yield ask
