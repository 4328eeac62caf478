"""What `tooltare record` adds to the first event of a reply, and to the gaps between events while it itemises.

A mock model and the proxy each run in a process of their own. Each body is sent both directly and proxied, so that
both meet the same load. Every request holds new text, which keeps the itemiser busy throughout.
"""

import argparse
import asyncio
import hashlib
import http.client
import itertools
import json
import multiprocessing
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time

from aiohttp import web

EVENTS = 5
EVENT_SECONDS = 0.005
WARM_UP = 10
WORDS = re.findall(r"[a-z]+", argparse.__doc__)


def serve_model(listener: socket.socket) -> None:
    async def answer(request: web.Request) -> web.StreamResponse:
        body = await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(EVENTS):
            await response.write(b'data: {"type": "ping"}\n')
            await asyncio.sleep(EVENT_SECONDS)
        await response.write(hashlib.sha256(body).digest())
        return response

    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/messages", answer)
    web.run_app(app, sock=listener, print=None)


def bodies(size: int):
    """One long conversation, whose last message differs each time."""
    draw = random.Random(0)
    history = " ".join(draw.choices(WORDS, k=size))[: size - 4000]
    while True:
        said = [history, "Go on.", " ".join(draw.choices(WORDS, k=4000))[:4000]]
        messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
        yield json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": messages}).encode()


def timed(connection: http.client.HTTPConnection, body: bytes) -> tuple[float, float]:
    """The milliseconds to the first event, and the longest wait for a later one."""
    start = time.perf_counter()
    connection.request("POST", "/v1/messages", body)
    response = connection.getresponse()
    times = []
    for _ in range(EVENTS):
        response.readline()
        times.append(time.perf_counter())
    if response.read() != hashlib.sha256(body).digest():
        raise SystemExit("The model received other bytes than were sent.")
    return 1000 * (times[0] - start), 1000 * max(later - earlier for earlier, later in itertools.pairwise(times))


def timed_pair(connections: list[http.client.HTTPConnection], body: bytes) -> list[tuple[float, float]]:
    """In random order, since whichever follows a proxied request meets the itemiser at work."""
    figures = {connection: timed(connection, body) for connection in random.sample(connections, 2)}
    return [figures[connection] for connection in connections]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kilobytes", type=int, default=400)
    parser.add_argument("--requests", type=int, default=300)
    args = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as home:
        multiprocessing.Process(target=serve_model, args=(listener,), daemon=True).start()
        port = listener.getsockname()[1]
        command = [
            sys.executable,
            "-m",
            "tooltare",
            "record",
            "--upstream",
            f"http://127.0.0.1:{port}",
            "--listen",
            ":0",
        ]
        variables = os.environ | {"TOOLTARE_HOME": home, "HOME": home}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables, cwd=home) as proxy:
            try:
                ports = port, int(re.search(r":(\d+)", proxy.stderr.readline())[1])
                connections = [http.client.HTTPConnection("127.0.0.1", number) for number in ports]
                sent = itertools.islice(bodies(args.kilobytes * 1000), args.requests + WARM_UP)
                pairs = [timed_pair(connections, body) for body in sent][WARM_UP:]
            finally:
                proxy.terminate()
            print(proxy.communicate()[1].splitlines()[-1])
    for index, label in enumerate(("First event", "Longest gap")):
        direct, proxied = ([pair[side][index] for pair in pairs] for side in (0, 1))
        added = [through - alone for alone, through in zip(direct, proxied, strict=True)]
        print(
            f"{label}: median {statistics.median(direct):.2f} ms direct, {statistics.median(proxied):.2f} ms proxied;"
            f" added: median {statistics.median(added):.2f} ms,"
            f" 90th percentile {statistics.quantiles(added, n=10)[-1]:.2f} ms"
        )


if __name__ == "__main__":
    main()
