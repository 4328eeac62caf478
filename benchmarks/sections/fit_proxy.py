"""`tooltare fit` beside headroom: the time that each adds to a later turn of 400 KB, its tokens and its prefix breaks.

One conversation grows turn by turn, and each turn is sent directly and through every proxy, in random order. Its
results are real source files, JSON rows and search output. The model is a mock in this process, which notes when each
request begins to arrive.
"""

import asyncio
import itertools
import json
import random
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.kit.bench import Bench, prepare
from benchmarks.kit.figures import Figures, Table, Target, losses, number
from benchmarks.kit.fronts import listening
from benchmarks.kit.processes import LOOPBACK, TOOLTARE, Failure, free_port
from benchmarks.kit.timing import percentile_ms
from benchmarks.programs.scripted_model import anthropic, event_stream
from benchmarks.programs.server import rows
from tooltare.gateway.api_formats import definition
from tooltare.jsondata import JsonObject
from tooltare.measure.itemise import itemise

MODEL = "claude-sonnet-4-5"
REQUEST_BYTES, RESULT_CHARS, LATER_RESULT_CHARS = 400_000, 8000, 400
DIRECT, FIT, SMALL_WINDOW = "No proxy", "tooltare fit", "tooltare fit --ceiling 32768"
HEADROOM = {"headroom": "cache", "headroom --mode token": "token"}
_SOURCE = Path(asyncio.__file__).parent
_BUILTINS = {"Read": "file_path", "Grep": "pattern", "Bash": "command"}


@dataclass(frozen=True)
class Sample:
    """One turn along one route."""

    first_byte: float  # seconds until the request began to reach the model
    whole: float  # seconds until the client had the whole reply
    received: bytes  # the request as the model got it


class MockModel(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    arrivals: list[tuple[float, bytes]] = []

    def do_POST(self) -> None:
        began, data = time.perf_counter(), self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.partition("?")[0].endswith("/messages"):
            return self.send_error(404)
        self.arrivals.append((began, data))
        usage = {"input": len(data) // 4, "cached": 0, "output": 5}
        reply = event_stream(anthropic(str(len(self.arrivals)), None, "done", usage).events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)
        return None

    def log_message(self, *_: object) -> None:
        pass


async def run(bench: Bench) -> Figures:
    bodies, later = list(_conversation(bench)), bench.amount(40, 3)
    async with _routes(bench) as routes:
        samples: dict[str, list[Sample]] = {name: [] for name in routes}
        for body in bodies:
            for name in random.sample(list(routes), len(routes)):
                samples[name].append(_send(name, routes[name], body))
                time.sleep(bench.amount(0.05, 0))  # a model's pause, in which a proxy finishes its background work
    first = {name: [sample.first_byte for sample in own[-later:]] for name, own in samples.items()}
    whole = {name: percentile_ms([sample.whole for sample in own[-later:]], 50) for name, own in samples.items()}
    added = {name: percentile_ms(own, 50) - percentile_ms(first[DIRECT], 50) for name, own in first.items()}
    sent = {name: _tokens_and_breaks(own) for name, own in samples.items()}
    table = [
        [
            name,
            number(added[name]),
            number(percentile_ms(first[name], 90) - percentile_ms(first[DIRECT], 90)),
            number(whole[name] - whole[DIRECT]),
            *(f"{figure:,}" for figure in sent[name]),
        ]
        for name in samples
    ]
    caption = (
        f"Milliseconds added to each of {later} later turns of {len(bodies[-later]) // 1000} to"
        f" {len(bodies[-1]) // 1000} KB. Tokens and prefix breaks are over all {len(bodies)} turns."
    )
    columns = ["Route", "To the first byte upstream", "90th percentile", "To the whole reply"]
    targets = [Target("Time that `fit` adds to a later turn of 400 KB", added[FIT], 10, unit=" ms")]
    peers = [name for name in HEADROOM if name in added]
    if peers:
        targets.append(Target("The same, against headroom", added[FIT] / min(map(added.__getitem__, peers)), 0.5))
    lost = [
        *losses("Tokens of a long conversation", {name: sent[name][0] for name in sent}, [FIT, *peers], "tokens"),
        *losses("Prefix breaks in it", {name: sent[name][2] for name in sent}, [FIT, *peers], "breaks"),
    ]
    columns += ["Input tokens", "Tokens of the last turn", "Prefix breaks"]
    return Figures([Table(caption, columns, table)], targets, losses=lost)


@asynccontextmanager
async def _routes(bench: Bench) -> AsyncIterator[dict[str, HTTPConnection]]:
    """A connection to the mock, and to each proxy in front of it."""
    prepare(bench.config(bench.replays(bench.usual)))
    async with AsyncExitStack() as stack:
        model = stack.enter_context(ThreadingHTTPServer((LOOPBACK, 0), MockModel))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        stack.callback(model.shutdown)
        url, ports = f"http://{LOOPBACK}:{model.server_port}", {DIRECT: model.server_port}
        for name in (FIT, SMALL_WINDOW):
            port = ports[name] = free_port()
            command = [*TOOLTARE, *name.split()[1:], "--upstream", url, "--listen", f"{LOOPBACK}:{port}"]
            await stack.enter_async_context(listening(command, port))
        for name, mode in HEADROOM.items():
            if bench.peers:
                port = ports[name] = free_port()
                command = [bench.peers.program("headroom", "headroom"), "proxy", f"--port={port}", f"--mode={mode}"]
                command += [f"--anthropic-api-url={url}", "--no-telemetry", "--no-rate-limit"]
                await stack.enter_async_context(listening(command, port, variables=_offline(bench)))
        yield {name: stack.enter_context(closing(HTTPConnection(LOOPBACK, port))) for name, port in ports.items()}


def _offline(bench: Bench) -> dict[str, str]:
    """Keeps headroom from every download and report. Its tokenizers are those that came with LiteLLM."""
    assert bench.peers
    tokenizers = next((bench.peers.folder / "headroom").glob("**/litellm/litellm_core_utils/tokenizers"))
    switches = dict.fromkeys(("HEADROOM_OFFLINE", "HF_HUB_OFFLINE"), "1") | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    switches |= dict.fromkeys(("HEADROOM_BEACON", "HEADROOM_UPDATE_CHECK"), "off")
    return bench.new_user() | switches | {"TIKTOKEN_CACHE_DIR": str(tokenizers)}


def _conversation(bench: Bench) -> Iterator[bytes]:
    """Each turn's request: large results until it weighs 400 KB, and then small ones."""
    tools = [
        {"name": name, "description": f"{name}.", "inputSchema": {"type": "object", "properties": {key: {}}}}
        for name, key in _BUILTINS.items()
    ]
    tools += [tool | {"name": f"mcp__{own.server}__{tool['name']}"} for own in bench.usual for tool in own.tools]
    messages: list[JsonObject] = [{"role": "user", "content": "Find out why the sales export drops its last row."}]
    request = {"model": MODEL, "max_tokens": 4096, "stream": True, "system": "You are a coding agent."}
    request |= {"tools": [definition(tool, "anthropic") for tool in tools], "messages": messages}
    later = bench.amount(40, 3)
    for turn in itertools.count():
        yield (body := json.dumps(request).encode())
        is_full = len(body) >= REQUEST_BYTES
        if not (later := later - is_full):
            return
        name, argument, text = _result(turn, LATER_RESULT_CHARS if is_full else RESULT_CHARS)
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": name, "input": {_BUILTINS[name]: argument}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def _result(turn: int, chars: int) -> tuple[str, str, str]:
    """In turn a file of Python's own library, a search of it, and rows of JSON from a command."""
    files = [file for file in sorted(_SOURCE.glob("*.py")) if file.stat().st_size > RESULT_CHARS]
    file = files[turn % len(files)]
    text = file.read_text("utf-8")
    if turn % 3 == 0:
        return "Read", file.name, text[:chars]
    if turn % 3 == 1:
        found = (f"{file.name}:{at}:{line}" for at, line in enumerate(text.split("\n"), 1) if "self" in line)
        return "Grep", "self", "\n".join(found)[:chars]
    return "Bash", f"export-sales --page {turn}", json.dumps(rows(100 + turn)[: chars // 200])


def _send(name: str, connection: HTTPConnection, body: bytes) -> Sample:
    headers = {"Content-Type": "application/json", "anthropic-version": "2023-06-01", "x-api-key": "dummy-key"}
    MockModel.arrivals.clear()
    began = time.perf_counter()
    connection.request("POST", "/v1/messages", body, headers)
    response = connection.getresponse()
    data, ended = response.read(), time.perf_counter()
    if response.status != 200 or len(MockModel.arrivals) != 1:
        raise Failure(f"{name} sent {len(MockModel.arrivals)} requests, and answered {response.status}: {data[:300]!r}")
    arrived, received = MockModel.arrivals[0]
    return Sample(arrived - began, ended - began, received)


def _tokens_and_breaks(samples: list[Sample]) -> tuple[int, int, int]:
    """The tokens of all requests and of the last, and how many did not begin with all that the one before had."""
    bills = [itemise(json.loads(sample.received), path="/v1/messages") for sample in samples]
    parts = [[part.digest for part in bill.parts if part.digest] for bill in bills]
    breaks = sum(after[: len(before)] != before for before, after in itertools.pairwise(parts))
    return sum(bill.total_tokens for bill in bills), bills[-1].total_tokens, breaks
