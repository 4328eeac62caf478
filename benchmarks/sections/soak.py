"""A long mix of calls, scripts and searches while the servers are killed and hung; then ten gateways on one store.

A call to a failing server may come back as an error. It must come back once, and never run twice.
"""

import asyncio
import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.kit.bench import Bench, prepare
from benchmarks.kit.catalogues import payload_server
from benchmarks.kit.client import Call, Client, Lost, over_stdio
from benchmarks.kit.figures import Figures, Table
from benchmarks.kit.growth import Watch
from benchmarks.kit.payloads import SHORTENED
from benchmarks.kit.processes import TOOLTARE, Program
from benchmarks.kit.subjects import DEFAULTS
from tooltare.gateway.sandbox.sandbox import SPARE_SECONDS
from tooltare.store.database import open_store

SERVERS = ("a", "b", "c", "d")
IN_FLIGHT = 32
MIX = {"call": 970, "script": 15, "search": 10, "large result": 5}
CALL_TIMEOUT = 1
# What is done to a server, and for how long it hangs first. The longest hang outlasts the timeout.
MISHAPS = (("kill", 0), ("resume", 0.1), ("kill", 0), ("kill", 0.1), ("kill", 0), ("resume", CALL_TIMEOUT + 0.2))
CALM_SECONDS = 0.3
RECOVERY_SECONDS = 45  # above the longest pause before a restart
GATEWAYS = 10
_SERVER_FAULT = re.compile(rf"Server ({'|'.join(SERVERS)}) ")


async def run(bench: Bench) -> Figures:
    total, folder = bench.amount(100_000, 1500), bench.folder()
    logs = {name: folder / f"{name}.log" for name in SERVERS}
    servers = {name: payload_server(str(log)) for name, log in logs.items()}
    config = bench.config(servers, each={"call_timeout": CALL_TIMEOUT})
    prepare(config)
    counts: Counter[str] = Counter()
    async with over_stdio([*TOOLTARE, "serve", "--config", config]) as client:
        descriptors, processes = await _at_rest(client)
        tickets = iter(range(total))
        mishaps = asyncio.create_task(_make_trouble(client.program, counts))
        async with Watch(client.program) as memory:
            await asyncio.gather(*(_work(client, tickets, counts) for _ in range(IN_FLIGHT)))
        mishaps.cancel()
        descriptors_after, processes_after = await _at_rest(client)
    ran = Counter(line for log in logs.values() for line in log.read_text("utf-8").splitlines() if line.startswith("#"))
    wrong = {
        "Replies lost": counts["lost"],
        "Replies doubled": client.strays,
        "Replies crossed or corrupt": counts["wrong"],
        "Calls that ran twice": sum(times > 1 for times in ran.values()),
        "Descriptors gained": max(descriptors_after - descriptors, 0),
        "Processes gained": max(processes_after - processes, 0),
        "Processes left after the exit": len(client.program.left_behind),
    } | await _share_a_store(bench)
    seen = {
        "Calls, scripts and searches": total,
        "Scripts among them": counts["script"],
        "Servers killed": counts["kill"],
        "Servers hung": counts["hang"],
        "Errors that name a failing server": counts["server fault"],
        "Faults": sum(wrong.values()),
    }
    return Figures(
        [Table(str(memory), ["", "Count"], [[name, f"{n:,}"] for name, n in seen.items()])],
        [memory.target("the soak")],
        faults=[f"{name}: {n:,}." for name, n in wrong.items() if n],
    )


def _request(kind: str, server: str, ticket: int) -> tuple[Call, str]:
    """The call, and a pattern for the start of its answer."""
    mark = f"#{ticket}#" if ticket >= 0 else "at rest"
    if kind == "script":
        return ("call_tool_read", {"code": f"print(await servers.{server}.echo(text={mark!r}))"}), f"{mark}$"
    if kind == "search":
        return ("retrieve_tools", {"query": f"{server} sales opportunities {ticket}"}), r"(?s).*\.(rows|records)\b"
    if kind == "large result":
        size = 30_000 + ticket % 100
        return DEFAULTS.call(server, "prose", {"size": size}), f"{SHORTENED}.* {size:,} characters"
    return DEFAULTS.call(server, "echo", {"text": mark}), f"{mark}$"


def judge(text: str, expected: str, *, is_error: bool) -> str:
    if is_error:
        return "server fault" if _SERVER_FAULT.search(text) else "wrong"
    return "right" if re.match(expected, text) else "wrong"


async def _work(client: Client, tickets: Iterator[int], counts: Counter[str]) -> None:
    for ticket in tickets:
        chance = random.Random(ticket)
        kind = chance.choices(list(MIX), list(MIX.values()))[0]
        call, expected = _request(kind, chance.choice(SERVERS), ticket)
        try:
            reply = await client.attempt(*call)
            text = reply.output if kind == "script" else reply.text
            counts.update((kind, judge(text, expected, is_error=reply.is_error)))
        except Lost:
            counts.update((kind, "lost"))


async def _make_trouble(gateway: Program, counts: Counter[str]) -> None:
    chance = random.Random(0)
    while True:
        for ending, hang in MISHAPS:
            await asyncio.sleep(CALM_SECONDS)
            if servers := gateway.servers():
                with suppress(psutil.NoSuchProcess):
                    await _mishap(chance.choice(servers), ending, hang)
                    counts.update({"kill": ending == "kill", "hang": hang > 0})


async def _mishap(server: psutil.Process, ending: str, hang: float) -> None:
    try:
        server.suspend()
        await asyncio.sleep(hang)
    finally:
        server.kill() if ending == "kill" else server.resume()


async def _at_rest(client: Client) -> tuple[int, int]:
    """Descriptors and processes, once every server answers every kind of request."""
    try:
        async with asyncio.timeout(RECOVERY_SECONDS):
            for call, _ in (_request(kind, server, -1) for server in SERVERS for kind in MIX):
                while (await client.attempt(*call)).is_error:
                    await asyncio.sleep(0.2)
    except TimeoutError:
        raise client.program.failure("did not bring its servers back.") from None
    await asyncio.sleep(SPARE_SECONDS + 1)
    return client.program.descriptors(), len(client.program.descendants())


async def _share_a_store(bench: Bench) -> dict[str, int]:
    """They start together on a store that does not exist yet, so they also race to create it."""
    user, calls, gateways = bench.new_user(), bench.amount(2000, 50), bench.amount(GATEWAYS, 3)
    command = DEFAULTS.command(bench, {"a": payload_server()})

    async def one() -> int:
        async with over_stdio(command, user) as client:
            await client.tools()
            for _ in range(calls):
                await client.call(*DEFAULTS.call("a", "echo", {"text": "x"}))
            return len(re.findall("locked|unlogged", client.program.stderr))

    errors = sum(await asyncio.gather(*(one() for _ in range(gateways))))
    with open_store(Path(user["TOOLTARE_HOME"], "state", "store.db")) as store:
        (logged,) = store.execute("SELECT count(*) FROM calls").fetchone()
    return {
        f"Lock errors, {gateways} gateways on one store": errors,
        f"Of their {gateways * calls:,} calls, not logged exactly once": abs(gateways * calls - logged),
    }
