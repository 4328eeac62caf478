"""Three replicas behind nginx while one is killed and Redis is restarted, and what Redis and tracing add to a call.

nginx runs the config that docs/how-to/replicas.md shows.
"""

import asyncio
import math
import os
import random
import re
import shutil
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.kit.bench import SYSTEM_PATH, Bench, Skipped
from benchmarks.kit.catalogues import payload_server
from benchmarks.kit.client import Client, HttpClient, Lost, Reply, over_http
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.fronts import Front, answering, listening
from benchmarks.kit.processes import LOOPBACK, TOOLTARE, Program, free_port
from benchmarks.kit.timing import Trial, median_ms, percentile_ms
from benchmarks.programs.server import PAYLOADS, prose
from tooltare.jsondata import JsonObject
from tooltare.store.redis_state import PAUSE_SECONDS

HOW_TO = Path(__file__).parents[2] / "docs" / "how-to" / "replicas.md"
TOKEN = os.urandom(16).hex()
MAX_CHARS = 4000
LARGE_ONE_IN = 10
# When each event comes, as a share of the run.
KILL_REPLICA, KILL_REDIS, START_REDIS = 0.3, 0.5, 0.65
FAULTS = (
    "Replies crossed or corrupt",
    "Writes that ran twice",
    "Writes answered but not run",
    "Other failed calls",
    "Handles read wrongly",
    "Handles lost while Redis was up",
)


@dataclass
class Run:
    """What the clients saw. Times are those of `time.monotonic`."""

    until: float
    victim: str  # the address of the replica that is killed
    connected: int = 0
    killed_at: float = math.inf
    redis_killed_at: float = math.inf
    redis_back_at: float = math.inf
    counts: Counter[str] = field(default_factory=Counter)
    waits: list[float] = field(default_factory=list)
    answered: set[str] = field(default_factory=set)  # the marks of the writes that got a result


async def run(bench: Bench) -> Figures:
    run, clients, seconds = await _failures(bench)
    facts = [
        ("Writes answered", len(run.waits)),
        *((name, run.counts[name]) for name in ("Sessions opened again", "Calls in flight on the killed replica")),
        *((name, run.counts[name]) for name in ("Long results passed whole", "Handles read whole", "Handles gone")),
        ("Faults", sum(run.counts[name] for name in FAULTS)),
    ]
    median, slow = (number(percentile_ms(run.waits, at)) for at in (50, 99))
    caption = (
        f"{clients} clients for {seconds:g} s. A write took {median} ms at the median, and 1% took over {slow} ms."
    )
    table = Table(caption, ["", "Count"], [[name, f"{count:,}"] for name, count in facts])
    faults = [f"{name}: {run.counts[name]:,}." for name in FAULTS if run.counts[name]]
    return Figures([table, await _latency(bench)], faults=faults)


async def _failures(bench: Bench) -> tuple[Run, int, float]:
    clients, seconds = bench.amount((200, 60.0), (9, 6.0))
    redis_port, log = free_port(), bench.folder() / "calls.log"
    settings = {
        "store": {"url": f"redis://{LOOPBACK}:{redis_port}/0"},
        "results": {"max_chars": MAX_CHARS},
        "risk": {"write": [f"{PAYLOADS}.echo"]},
    }
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        redis = await enter(_redis(redis_port))
        replicas = [await enter(_replica(bench, settings, str(log))) for _ in range(3)]
        addresses = [replica.url.split("/")[2] for replica in replicas]
        balancer = await enter(_nginx(bench, addresses))
        readers = [await enter(replica.client(modern=True)) for replica in replicas]
        for reader in readers:
            await reader.call(*_call("prose", size=1))
        async with over_http(balancer.program, balancer.url, TOKEN, headers={"X-Agent": "0"}) as first:
            victim = addresses.index(first.response_headers["X-Replica"])  # it holds at least one client's session
        run = Run(math.inf, addresses[victim])
        crowd = asyncio.gather(*(_write_until(run, balancer, at, readers) for at in range(clients)))
        while run.connected < clients and not crowd.done():  # or a slow machine would kill a replica with no session
            await asyncio.sleep(0.05)
        began = time.monotonic()
        run.until = began + seconds
        await asyncio.sleep(began + seconds * KILL_REPLICA - time.monotonic())
        readers.pop(victim)
        run.killed_at = await _kill(replicas[victim].program)
        await asyncio.sleep(began + seconds * KILL_REDIS - time.monotonic())
        run.redis_killed_at = time.monotonic()
        await _kill(redis.program)
        await asyncio.sleep(began + seconds * START_REDIS - time.monotonic())
        await enter(_redis(redis_port))
        run.redis_back_at = time.monotonic()
        await crowd
    ran = Counter(re.findall(r"^mark-\S+", log.read_text("utf-8"), re.MULTILINE))
    run.counts["Writes that ran twice"] = sum(count > 1 for count in ran.values())
    run.counts["Writes answered but not run"] = len(run.answered - ran.keys())
    return run, clients, seconds


async def _write_until(run: Run, balancer: Front, at: int, readers: list[Client]) -> None:
    """A third of the clients are of the older era, and stay on one replica. The others go to any."""
    chance, modern = random.Random(at), at % 3 > 0
    route = {"X-Agent": "any" if modern else str(at)}
    async with over_http(balancer.program, balancer.url, TOKEN, modern=modern, headers=route) as client:
        run.connected += 1
        while (began := time.monotonic()) < run.until:
            mark = f"mark-{at}-{chance.random()}"
            text = f"{mark} {'long ' * (MAX_CHARS // 4) * (chance.randrange(LARGE_ONE_IN) == 0)}end of {mark}"
            try:
                reply = await _write(run, client, text)
            except Lost:
                in_flight = began < run.killed_at and client.response_headers.get("X-Replica", run.victim) == run.victim
                run.counts["Calls in flight on the killed replica" if in_flight else "Other failed calls"] += 1
                continue
            run.waits.append(reply.seconds)
            run.answered.add(mark)
            if handle := re.match(r"Handle (\w+)", reply.text):
                run.counts["Replies crossed or corrupt"] += mark not in reply.text
                for reader in list(readers):
                    run.counts[await _read_back(run, reader, handle[1], text, began, readers)] += 1
            else:
                run.counts["Replies crossed or corrupt"] += reply.text != text
                run.counts["Long results passed whole"] += len(text) > MAX_CHARS
    run.counts["Replies crossed or corrupt"] += client.strays


async def _write(run: Run, client: HttpClient, text: str) -> Reply:
    """On 404 the request has not run, so a client opens a new session and sends it again."""
    try:
        return await client.attempt(*_call("echo", text=text))
    except Lost:
        if client.status != 404:
            raise
    run.counts["Sessions opened again"] += 1
    await client.greet()
    return await _write(run, client, text)


async def _read_back(run: Run, reader: Client, handle: str, text: str, made: float, readers: list[Client]) -> str:
    """Page through a stored result at one replica, and name what came of it."""
    read = ""
    while True:
        try:
            page = await reader.attempt(*_call("tooltare.read_result", handle=handle, offset=len(read)))
        except Lost:
            return "Other failed calls" if reader in readers else "Calls in flight on the killed replica"
        if page.is_error:
            if not re.search("has expired or is unknown|Can't use Redis", page.text):
                return "Handles read wrongly"
            # A replica tries Redis again only after a pause.
            outage = time.monotonic() > run.redis_killed_at and made < run.redis_back_at + 2 * PAUSE_SECONDS
            return "Handles gone" if outage else "Handles lost while Redis was up"
        heading, _, body = page.text.partition("\n")
        read += body
        if "continue with" not in heading:
            return "Handles read whole" if read == text else "Handles read wrongly"


async def _latency(bench: Bench) -> Table:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        await enter(_redis(port := free_port()))
        store, mask = {"store": {"url": f"redis://{LOOPBACK}:{port}/0"}}, {"privacy": {"mask": ["email", "secret"]}}
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": await enter(answering())}
        gone = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{LOOPBACK}:{await enter(_silent_port())}"}
        set_ups: dict[str, tuple[Mapping[str, object], Mapping[str, str]]] = {
            "Local files": ({}, {}),
            "Redis": (store, {}),
            "Local files, masking": (mask, {}),
            "Redis, masking": (store | mask, {}),
            "Tracing": ({}, tracing),
            "Tracing, to a collector that never answers": ({}, gone),
        }
        trials: dict[tuple[str, str], Trial[float]] = {}
        for label, (settings, variables) in set_ups.items():
            front = await enter(_replica(bench, settings, variables=variables))
            client = await enter(front.client(modern=True))
            handle = (await client.call(*_call("prose", size=100_000))).text.split()[1].rstrip(":")
            calls = {
                "100 B": _call("echo", text=prose(100)),
                "100 KB, stored": _call("prose", size=100_000),
                "A page of that": _call("tooltare.read_result", handle=handle),
            }
            trials |= {(label, size): partial(_seconds, client, call) for size, call in calls.items()}
        ms = await median_ms(trials, *bench.amount((10, 0.05), (1, 0.0)))
    rows = [[label, *(number(ms[label, size]) for size in calls)] for label in set_ups]
    return Table(
        "Median milliseconds for one call over HTTP. Redis and the collector are on loopback.", ["", *calls], rows
    )


async def _seconds(client: Client, call: tuple[str, JsonObject]) -> float:
    return (await client.call(*call)).seconds


def _call(tool: str, **args: object) -> tuple[str, JsonObject]:
    return "call_tool_write", {"name": tool if "." in tool else f"{PAYLOADS}.{tool}", "args": args}


async def _kill(program: Program) -> float:
    program.process.kill()
    await program.process.wait()
    return time.monotonic()


def _program(name: str) -> str:
    if path := shutil.which(name, path=f"{SYSTEM_PATH}{os.pathsep}/usr/sbin"):
        return path
    raise Skipped(f"it needs the program {name}")


@asynccontextmanager
async def _redis(port: int) -> AsyncIterator[Front]:
    """It saves nothing, so a restart loses all that it held."""
    async with listening([_program("redis-server"), "--bind", LOOPBACK, "--port", str(port), "--save", ""], port) as up:
        yield up


@asynccontextmanager
async def _replica(
    bench: Bench, settings: Mapping[str, object], *log: str, variables: Mapping[str, str] = {}
) -> AsyncIterator[Front]:
    """With a home of its own, as on another machine."""
    common = {"search": {"semantic": False}, "http": {"tokens": {"agents": {"token": TOKEN}}}}
    config, port = bench.config({PAYLOADS: [*payload_server(), *log]}, {**common, **settings}), free_port()
    command = [*TOOLTARE, "serve", "--config", config, "--http", f"{LOOPBACK}:{port}"]
    async with listening(command, port, variables={**bench.new_user(), **variables}) as front:
        yield Front(front.program, front.url, TOKEN)


@asynccontextmanager
async def _nginx(bench: Bench, addresses: list[str]) -> AsyncIterator[Front]:
    folder, port = bench.folder(), free_port()
    site = HOW_TO.read_text("utf-8").split("```nginx\n")[1].partition("```")[0]
    site = re.sub(r"10\.0\.0\.(\d):8765", lambda match: addresses[int(match[1]) - 1], site)
    site = site.replace("listen 8080;", f"listen {LOOPBACK}:{port}; add_header X-Replica $upstream_addr always;")
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = f"daemon off; master_process off; pid {folder}/pid; events {{ worker_connections 1000; }}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {temporary}\n{site}}}", "utf-8")
    async with listening([_program("nginx"), "-e", "stderr", "-c", str(folder / "nginx.conf")], port) as front:
        yield front


@asynccontextmanager
async def _silent_port() -> AsyncIterator[int]:
    with socket.create_server((LOOPBACK, 0)) as listener:
        yield listener.getsockname()[1]
