"""What `tooltare record` adds to the first event of a reply, and to the gaps between events while it itemises.

A mock model and the proxy each run in a process of their own. Each body is sent both directly and proxied, so that
both meet the same load. Every request holds new text, which keeps the itemiser busy throughout.
"""

import hashlib
import itertools
import json
import random
import sys
import time
from contextlib import closing
from http.client import HTTPConnection

from benchmarks.kit.bench import Bench
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.fronts import listening
from benchmarks.kit.processes import LOOPBACK, PROGRAMS, TOOLTARE, Failure, free_port
from benchmarks.kit.timing import percentile_ms
from benchmarks.programs.server import prose
from benchmarks.programs.ticking_model import EVENTS

REQUEST_BYTES, NEW_BYTES = 400_000, 4000
WARM_UP = 10


async def run(bench: Bench) -> Figures:
    requests, model_port = bench.amount(150, 5), free_port()
    async with listening(
        [sys.executable, str(PROGRAMS / "ticking_model.py"), str(model_port)], model_port, ""
    ) as model:
        port = free_port()
        async with listening([*TOOLTARE, "record", "--upstream", model.url, "--listen", f"{LOOPBACK}:{port}"], port):
            with (
                closing(HTTPConnection(LOOPBACK, model_port)) as direct,
                closing(HTTPConnection(LOOPBACK, port)) as proxy,
            ):
                history = prose(REQUEST_BYTES - NEW_BYTES)
                added = [_added(direct, proxy, _body(history, turn)) for turn in range(WARM_UP + requests)][WARM_UP:]
    rows = [
        [label, *(number(percentile_ms(seconds, at)) for at in (50, 90))]
        for label, seconds in zip(
            ("To the first event", "To the longest gap between later events"), zip(*added, strict=True), strict=True
        )
    ]
    caption = f"Milliseconds, over {requests} requests of {REQUEST_BYTES // 1000} KB."
    return Figures([Table(caption, ["Added by the proxy", "Median", "90th percentile"], rows)])


def _body(history: str, turn: int) -> bytes:
    """One long conversation, whose last message differs each time."""
    said = [history, "Go on.", prose(NEW_BYTES + turn)]
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    return json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": messages}).encode()


def _added(direct: HTTPConnection, proxy: HTTPConnection, body: bytes) -> tuple[float, float]:
    """In random order, since whichever follows a proxied request meets the itemiser at work."""
    found = {connection: _timed(connection, body) for connection in random.sample([direct, proxy], 2)}
    return found[proxy][0] - found[direct][0], found[proxy][1] - found[direct][1]


def _timed(connection: HTTPConnection, body: bytes) -> tuple[float, float]:
    """The seconds to the first event, and the longest wait for a later one."""
    began = time.perf_counter()
    connection.request("POST", "/v1/messages", body)
    response = connection.getresponse()
    times = []
    for _ in range(EVENTS):
        response.readline()
        times.append(time.perf_counter())
    if response.read() != hashlib.sha256(body).digest():
        raise Failure("The model received other bytes than were sent.")
    return times[0] - began, max(later - earlier for earlier, later in itertools.pairwise(times))
