"""How soon each gateway is of use, and how much memory it holds."""

import asyncio
import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from benchmarks.kit import subjects
from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import Commands
from benchmarks.kit.client import over_stdio
from benchmarks.kit.figures import Bars, Figures, Table, Target, losses, number
from benchmarks.kit.payloads import SMALL, beside_payloads
from benchmarks.kit.subjects import COMPRESSOR, DEFAULTS, FASTMCP, FASTMCP_CODE, FASTMCP_SEARCH, Started, Subject
from benchmarks.kit.timing import Trial, in_turns
from benchmarks.programs.server import PAYLOADS

COLD, WARM = "tooltare, cold cache", "tooltare, warm cache"
WATCH_SECONDS = 0.3  # after the first list, for servers that start in the background
CALLS_BEFORE_WEIGHING = 20
REST_SECONDS = 60


@dataclass(frozen=True)
class Start:
    to_list: float
    to_result: float


async def run(bench: Bench) -> Figures:
    servers, delay = beside_payloads(bench), bench.amount(1.0, 0.1)
    slow = await _starts(bench, {name: [*words, "--delay", str(delay)] for name, words in servers.items()})
    instant = await _starts(bench, servers)
    memory = await _memory(bench, servers)
    to_list = {label: one.to_list for label, one in slow.items()}
    rows = [
        [label, *(number(1000 * s) for one in (slow, instant) for s in (one[label].to_list, one[label].to_result))]
        for label in slow
    ]
    caption = f"Median milliseconds from the spawn, with {len(servers)} servers that each take {delay:g} s, or no time."
    columns = ["", "First list", "First result", "First list, instant servers", "First result, instant servers"]
    weights = [
        [label, *("" if one is None else number(one) for one in megabytes)] for label, megabytes in memory.items()
    ]
    tables = [
        Table(caption, columns, rows),
        Table(
            "Resident megabytes. Helpers are the processes that a gateway starts for itself. Servers are not counted.",
            ["", "Process, after calls", "With helpers", "After a search", "After a script too", "A minute later"],
            weights,
        ),
    ]
    started = await _servers_started(DEFAULTS.settled(bench, servers))
    targets = [Target("Servers started for the first list, warm cache", started, 0, unit="")]
    if not bench.peers:
        return Figures(tables, targets)
    idle, used = ({label: weight[at] or 0 for label, weight in memory.items()} for at in (0, -1))
    ours, peers = DEFAULTS.label, [COMPRESSOR, FASTMCP]
    targets = [
        Target(f"Spawn to first list, cold cache, against {FASTMCP}", to_list[COLD] / to_list[FASTMCP], 0.15),
        Target(f"Spawn to first list, warm cache, against {FASTMCP}", to_list[WARM] / to_list[FASTMCP], 0.25),
        *targets,
        Target(f"Memory before the first search or script, against {FASTMCP}", idle[ours] / idle[FASTMCP], 0.5),
        Target(f"Memory a minute after the last use, against {FASTMCP_CODE}", used[ours] / used[FASTMCP_CODE], 1),
    ]
    in_time, at_once = ({label: 1000 * one.to_result for label, one in starts.items()} for starts in (slow, instant))
    lost = [
        *losses("Spawn to first result", in_time, [COLD, *peers], "ms"),
        *losses("Spawn to first result, cold cache and instant servers", at_once, [COLD, *peers], "ms"),
        *losses("Memory before the first search or script", idle, [ours, *peers], "MB"),
        *losses("Memory a minute after a search and a script, with helpers", used, [ours, FASTMCP_CODE], "MB"),
    ]
    bars = [
        Bars("Seconds to the first tool list", {label: to_list[label] for label in (COLD, *peers)}),
        Bars("Megabytes before a search or script", {label: idle[label] for label in (ours, *peers)}),
    ]
    return Figures(tables, targets, bars, lost)


async def _starts(bench: Bench, servers: Commands) -> dict[str, Start]:
    warm = DEFAULTS.settled(bench, servers)
    trials: dict[str, Trial[Start]] = {
        COLD: lambda: _start(DEFAULTS, warm, bench.new_user()),
        WARM: partial(_start, DEFAULTS, warm),
        **{
            peer.label: partial(_start, peer, peer.command(bench, servers))
            for peer in subjects.peers_named(bench, COMPRESSOR, FASTMCP)
        },
    }
    samples = await in_turns(trials, bench.amount(3, 1), budget_seconds=10)
    return {
        label: Start(
            statistics.median(one.to_list for one in found),
            statistics.median(one.to_result for one in found),
        )
        for label, found in samples.items()
    }


async def _start(subject: Subject, command: list[str], variables: Mapping[str, str] = {}) -> Start:
    async with over_stdio(command, variables) as client:
        await client.tools()
        listed = time.perf_counter()
        await client.call(*subject.call(PAYLOADS, SMALL.tool, SMALL.arguments))
        return Start(listed - client.program.started, time.perf_counter() - client.program.started)


async def _servers_started(command: list[str]) -> int:
    async with over_stdio(command) as client:
        await client.tools()
        await asyncio.sleep(WATCH_SECONDS)
        return len(client.program.servers())


async def _memory(bench: Bench, servers: Commands) -> dict[str, list[float | None]]:
    peers = subjects.peers_named(bench, COMPRESSOR, FASTMCP, FASTMCP_SEARCH, FASTMCP_CODE)
    async with subjects.started(bench, [DEFAULTS, *peers], servers) as gateways:
        weights = {label: await _weigh(bench, gateway) for label, gateway in gateways.items()}
        await asyncio.sleep(bench.amount(REST_SECONDS, 0))
        return {label: [*weights[label], _with_helpers(gateway)] for label, gateway in gateways.items()}


def _with_helpers(gateway: Started) -> float:
    program = gateway.client.program
    return program.megabytes() + sum(program.helper_megabytes())


async def _weigh(bench: Bench, gateway: Started) -> list[float | None]:
    label, client, program = gateway.subject.label, gateway.client, gateway.client.program

    if label != FASTMCP_CODE:  # each of its calls is a script
        for _ in range(CALLS_BEFORE_WEIGHING):
            await gateway.call(PAYLOADS, SMALL.tool, SMALL.arguments)
    await asyncio.sleep(bench.amount(1.0, 0))  # the log is written a little later
    weights = [program.megabytes(), _with_helpers(gateway), None, None]
    if search := {DEFAULTS.label: "retrieve_tools", FASTMCP_SEARCH: "search_tools", FASTMCP_CODE: "search"}.get(label):
        await client.call(search, {"query": "read a file"})
        weights[2] = _with_helpers(gateway)
    if script := {DEFAULTS.label: "call_tool_read", FASTMCP_CODE: "execute"}.get(label):
        await client.call(script, {"code": "1 + 1"})
        weights[3] = _with_helpers(gateway)
    return weights
