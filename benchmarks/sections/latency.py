"""What each gateway adds to a call over stdio, and how many calls it carries."""

import asyncio
import statistics
import time
from functools import partial

from benchmarks.kit import subjects
from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import payload_server
from benchmarks.kit.client import over_stdio
from benchmarks.kit.figures import Bars, Figures, Table, Target, losses, number
from benchmarks.kit.payloads import JSON, JSON_AS_TEXT, SMALL, TEXT, Sender, added_ms, beside_payloads
from benchmarks.kit.processes import Failure
from benchmarks.kit.subjects import COMPRESSOR, DEFAULTS, DIRECT, FASTMCP, NO_GATEWAY, WHOLE
from benchmarks.kit.timing import in_turns
from benchmarks.programs.server import PAYLOADS

IN_FLIGHT = 32
RATE = f"Calls/s, {IN_FLIGHT} in flight"


async def run(bench: Bench) -> Figures:
    peers = subjects.peers_named(bench, COMPRESSOR, FASTMCP, subjects.FASTMCP_SEARCH)
    async with (
        subjects.started(bench, [DEFAULTS, WHOLE, DIRECT, *peers], beside_payloads(bench)) as gateways,
        over_stdio(payload_server()) as direct,
    ):
        senders: dict[str, Sender] = {label: partial(one.call, PAYLOADS) for label, one in gateways.items()}
        added = await added_ms(bench, senders, direct, (SMALL, TEXT, JSON, JSON_AS_TEXT))
        bursts = {label: partial(_rate, send, bench.amount(0.4, 0.1)) for label, send in senders.items()}
        bursts[NO_GATEWAY] = partial(_rate, direct.call, bench.amount(0.4, 0.1))
        samples = await in_turns(bursts, bench.amount(7, 2), budget_seconds=4)
    rates = {label: statistics.median(found) for label, found in samples.items()}
    rows = [[label, *(number(ms[label]) for ms in added.values()), number(rates[label])] for label in senders]
    alone = [f"({number(ms[NO_GATEWAY])})" for ms in added.values()]
    caption = "Median milliseconds added to a call. In brackets is the whole time of the call with no gateway."
    table = Table(caption, ["", *added, RATE], [*rows, [NO_GATEWAY, *alone, number(rates[NO_GATEWAY])]])
    shown = [DEFAULTS.label, *(peer.label for peer in peers)]
    drawn = [label for label in shown if label != subjects.FASTMCP_SEARCH]  # beside it, the others would not show
    lost = [line for size, ms in added.items() for line in losses(f"Latency added to {size}", ms, shown, "ms")]
    return Figures(
        [table],
        _targets(added, rates) if peers else [],
        [
            Bars(f"Milliseconds added to a call of {payload.label}", {key: added[payload.label][key] for key in drawn})
            for payload in (SMALL, JSON)
        ],
        lost + losses(RATE, rates, shown, "a second", more_is_better=True),
    )


async def _rate(send: Sender, seconds: float) -> float:
    async def keep_calling(worker: int) -> int:
        done = 0
        while time.perf_counter() < began + seconds:
            text = f"{worker}:{done}:".ljust(100, "x")
            if (await send("echo", {"text": text})).text != text:
                raise Failure("A reply went to the wrong call.")
            done += 1
        return done

    began = time.perf_counter()
    return sum(await asyncio.gather(*map(keep_calling, range(IN_FLIGHT)))) / (time.perf_counter() - began)


def _targets(added: dict[str, dict[str, float]], rates: dict[str, float]) -> list[Target]:
    small, large, ours = added[SMALL.label], added[JSON.label], DEFAULTS.label
    against = f"against {COMPRESSOR}"
    return [
        Target(f"Latency added to 100 B, {against}", small[ours] / small[COMPRESSOR], 1),
        Target(f"Latency added to 100 B, against {FASTMCP}", small[ours] / small[FASTMCP], 0.1),
        Target(f"Latency added to 1 MB of JSON, whole, {against}", large[WHOLE.label] / large[COMPRESSOR], 0.5),
        Target(f"Latency added to 1 MB of JSON, shortened, {against}", large[ours] / large[COMPRESSOR], 0.5),
        Target(f"{RATE}, {against}", rates[ours] / rates[COMPRESSOR], 1.5, at_least=True),
    ]
