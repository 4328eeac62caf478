"""How often `retrieve_tools` finds the right tool, in how many tokens and how fast, beside FastMCP's BM25 search.

    python benchmarks/retrieval.py --data FOLDER [--fastmcp PYTHON] [--sets NAME...] [--tools N]

FOLDER holds a folder for each set. Its tools.jsonl has a tool definition with its `server` on each line, and its
queries.jsonl has `query` and `gold`, a list of [server, name] that is empty when no tool fits. Every engine is a
real server, asked over stdio.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from tooltare.catalog.catalog import Catalog
from tooltare.catalog.tool import Listing
from tooltare.config.settings import SearchSettings
from tooltare.search.finder import Finder
from tooltare.tokens.models import model_named

SERVERS = str(Path(__file__).with_name("retrieval_servers.py"))
COLUMNS = ("hit@1", "hit@5", "shown", "signature", "tokens", "ms", "told none", "false none")
TIMED_QUERIES = 40  # of each set, with --tools

type Name = tuple[str, str]  # server and tool
type Ask = Callable[[str], "Reply"]


@dataclass(frozen=True)
class Labelled:
    servers: dict[str, list[dict]]
    queries: list[tuple[str, set[Name]]]

    @property
    def catalog(self) -> Catalog:
        return Catalog.of(Listing(server, tuple(tools)) for server, tools in self.servers.items())


@dataclass(frozen=True)
class Reply:
    text: str
    hits: list[Name]
    callable: set[Name]  # the hits that came with their parameters
    none: bool  # it says that nothing fits
    seconds: float


def read_set(folder: Path) -> Labelled:
    servers = defaultdict(list)
    for tool in map(json.loads, (folder / "tools.jsonl").read_bytes().splitlines()):
        servers[tool.pop("server")].append(tool)
    rows = map(json.loads, (folder / "queries.jsonl").read_bytes().splitlines())
    return Labelled(dict(servers), [(row["query"], set(map(tuple, row["gold"]))) for row in rows])


def grown(sets: list[Labelled], size: int) -> Labelled:
    """All the sets' tools, repeated under new server names until there are `size`, and some queries of each set."""
    pool = [(f"{n}-{name}", tool) for n, one in enumerate(sets) for name, own in one.servers.items() for tool in own]
    servers = defaultdict(list)
    for count, (name, tool) in enumerate(islice(cycle(pool), size)):
        servers[f"s{count // len(pool)}-{name.partition('-')[0]}"].append(tool | {"name": f"{tool['name']}_{count}"})
    return Labelled(dict(servers), [query for one in sets for query in one.queries[:TIMED_QUERIES]])


@contextmanager
def session(command: list[str], tool: str) -> Iterator[Callable[[str], tuple[str, float]]]:
    """A function that calls the server's search tool, and gives the text and the time of the round trip."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        numbers = iter(range(sys.maxsize))

        def send(**message: object) -> None:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        def request(method: str, params: dict) -> dict:
            number = next(numbers)
            send(id=number, method=method, params=params)
            for message in map(json.loads, server.stdout):
                if message.get("id") == number:
                    if "error" in message:
                        raise SystemExit(f"{method} failed: {message['error']}")
                    return message["result"]
            raise SystemExit(f"This ended without an answer: {' '.join(command)}")

        def search(query: str) -> tuple[str, float]:
            start = time.perf_counter()
            result = request("tools/call", {"name": tool, "arguments": {"query": query}})
            seconds = time.perf_counter() - start
            text = "".join(part["text"] for part in result["content"])
            if result.get("isError"):
                raise SystemExit(f"The search for {query!r} failed: {text}")
            return text, seconds

        client = {"name": "benchmark", "version": "1"}
        request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        send(method="notifications/initialized")
        search("build the index")
        yield search


@contextmanager
def tooltare(labelled: Labelled, scratch: Path, *, semantic: bool) -> Iterator[Ask]:
    lines = ["[search]", f"semantic = {json.dumps(semantic)}"]
    for number, (server, tools) in enumerate(labelled.servers.items()):
        (scratch / f"{number}.json").write_text(json.dumps(tools), encoding="utf-8")
        arguments = ["-S", SERVERS, "plain", str(scratch / f"{number}.json")]
        lines += [f"[servers.{json.dumps(server)}]", f"command = {json.dumps(sys.executable)}"]
        lines += [f"args = {json.dumps(arguments)}"]
    config = scratch / "tooltare.toml"
    config.write_text("\n".join(lines), encoding="utf-8")
    program = [sys.executable, "-m", "tooltare"]
    status = subprocess.run([*program, "status", "--wait", "--config", config], capture_output=True, encoding="utf-8")
    if semantic and "hybrid" not in status.stdout:
        raise SystemExit(f"Search is not hybrid:\n{status.stdout}{status.stderr}")
    names = {tool.id: (tool.server, tool.name) for tool in labelled.catalog.tools}
    with session([*program, "serve", "--config", str(config)], "retrieve_tools") as search:

        def ask(query: str) -> Reply:
            text, seconds = search(query)
            found = [(names[name], mark) for name, mark in re.findall(r"(?m)^([\w.]+)(\(?)", text) if name in names]
            signed = {name for name, mark in found if mark}
            return Reply(text, [name for name, _ in found], signed, text.startswith("No good match"), seconds)

        yield ask


@contextmanager
def fastmcp(labelled: Labelled, scratch: Path, python: str) -> Iterator[Ask]:
    """Each tool is named `server_tool`, as it is when FastMCP mounts a server."""
    tools = {f"{server}_{tool['name']}": (server, tool) for server, own in labelled.servers.items() for tool in own}
    file = scratch / "all.json"
    file.write_text(json.dumps([tool | {"name": name} for name, (_, tool) in tools.items()]), encoding="utf-8")
    with session([python, SERVERS, "fastmcp", str(file)], "search_tools") as search:

        def ask(query: str) -> Reply:
            text, seconds = search(query)
            found = [tools[entry["name"]] for entry in json.loads(text or "[]")]
            hits = [(server, tool["name"]) for server, tool in found]
            return Reply(text, hits, set(hits), not hits, seconds)

        yield ask


def score(labelled: Labelled, ask: Ask) -> dict[str, float]:
    count = model_named("gpt-4o").count
    replies = [(ask(query), gold) for query, gold in labelled.queries]
    served = [(reply, gold) for reply, gold in replies if gold]
    shares = {
        "hit@1": [bool(gold & set(reply.hits[:1])) for reply, gold in served],
        "hit@5": [bool(gold & set(reply.hits[:5])) for reply, gold in served],
        "shown": [bool(gold & set(reply.hits)) for reply, gold in served],
        "signature": [bool(gold & reply.callable) for reply, gold in served],
        "told none": [reply.none for reply, gold in replies if not gold],
        "false none": [reply.none for reply, _ in served],
    }
    return {column: 100 * statistics.mean(values) for column, values in shares.items() if values} | {
        "tokens": statistics.mean(count(reply.text) for reply, _ in served),
        "ms": 1000 * statistics.median(reply.seconds for reply, _ in replies),
    }


def print_row(name: str, engine: str, cells: dict[str, float]) -> None:
    figures = (f"{cells[column]:.1f}" if column in cells else "" for column in COLUMNS)
    print(f"| {name} | {engine} | {' | '.join(figures)} |", flush=True)


def print_quality(sets: dict[str, Labelled], engines: dict[str, Callable]) -> None:
    print(f"| set | engine | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 2)}|")
    rows = defaultdict(list)
    for name, labelled in sets.items():
        for engine, start in engines.items():
            with start(labelled) as ask:
                rows[engine].append(score(labelled, ask))
            print_row(name, engine, rows[engine][-1])
    for engine, own in rows.items():
        columns = {column: [row[column] for row in own if column in row] for column in COLUMNS}
        print_row("mean", engine, {column: statistics.mean(values) for column, values in columns.items() if values})


def print_speed(labelled: Labelled, engines: dict[str, Callable]) -> None:
    def row(engine: str, seconds: list[float]) -> None:
        slow = statistics.quantiles(seconds, n=20)[-1]
        print(f"| {engine} | {1000 * statistics.median(seconds):.2f} | {1000 * slow:.2f} |", flush=True)

    print("| engine | median ms | 95th percentile |\n|---|---|---|")
    catalog, finder, seconds = labelled.catalog, Finder(SearchSettings(semantic=False)), []
    for query in ["build the index", *(query for query, _ in labelled.queries)]:
        start = time.perf_counter()
        finder.answer(catalog, query)
        seconds.append(time.perf_counter() - start)
    row("lexical, in process", seconds[1:])
    for engine, begin in engines.items():
        with begin(labelled) as ask:
            row(engine, [ask(query).seconds for query, _ in labelled.queries])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="only these sets")
    parser.add_argument("--fastmcp", metavar="PYTHON", help="an interpreter that has FastMCP installed")
    parser.add_argument("--tools", type=int, metavar="N", help="time searches of N tools instead")
    parser.add_argument("--home", type=Path, metavar="FOLDER", help="keep the model and vectors here between runs")
    options = parser.parse_args()
    folders = sorted(file.parent for file in options.data.glob("*/queries.jsonl"))
    sets = {folder.name: read_set(folder) for folder in folders if not options.sets or folder.name in options.sets}
    if not sets:
        parser.error(f"{options.data} holds no such set: a folder with tools.jsonl and queries.jsonl")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ |= {"TOOLTARE_HOME": str(options.home or scratch / "home"), "FASTMCP_CHECK_FOR_UPDATES": "off"}
        engines = {
            "hybrid": lambda labelled: tooltare(labelled, scratch, semantic=True),
            "lexical": lambda labelled: tooltare(labelled, scratch, semantic=False),
        }
        if options.fastmcp:
            engines["FastMCP"] = lambda labelled: fastmcp(labelled, scratch, options.fastmcp)
        if options.tools:
            print_speed(grown(list(sets.values()), options.tools), engines)
        else:
            print_quality(sets, engines)


if __name__ == "__main__":
    main()
