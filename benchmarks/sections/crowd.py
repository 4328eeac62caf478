"""Many HTTP clients at once on one gateway. Every reply must be its own call's, and whole."""

import asyncio
import random
import time
from collections import Counter

from benchmarks.kit.bench import Bench
from benchmarks.kit.client import Lost
from benchmarks.kit.figures import Figures, Table, number
from benchmarks.kit.fronts import ERAS, Front, tooltare_front
from benchmarks.kit.growth import Watch
from benchmarks.kit.payloads import beside_payloads
from benchmarks.kit.subjects import WHOLE
from benchmarks.kit.timing import percentile_ms
from benchmarks.programs.server import PAYLOADS, prose

# One call in this many is large, since it is large replies that get mixed up in a shared buffer.
LARGE_ONE_IN = 50
FILLINGS = (prose(100), prose(200_000))
FAULTS = ("lost", "wrong", "doubled")


async def run(bench: Bench) -> Figures:
    clients, seconds = bench.amount((200, 60.0), (5, 1.0))
    counts: dict[str, Counter[str]] = {era: Counter() for era in ERAS}
    waits: dict[str, list[float]] = {era: [] for era in ERAS}
    async with tooltare_front(WHOLE.settled(bench, beside_payloads(bench))) as front:
        until = time.monotonic() + seconds
        crowd = [_call_until(until, front, era, at, counts[era], waits[era]) for era in ERAS for at in range(clients)]
        async with Watch(front.program) as memory:
            await asyncio.gather(*crowd)
    rows = [
        [
            era,
            *(f"{n:,}" for n in (clients, len(waits[era]), counts[era].total())),
            *(number(percentile_ms(waits[era], at)) for at in (50, 99)),
        ]
        for era in ERAS
    ]
    caption = f"Both revisions at once for {seconds:g} s, with `max_chars = 0`. {memory}"
    columns = ["MCP revision", "Clients", "Replies", "Lost, wrong or doubled", "Median ms", "99th percentile"]
    faults = [f"{counts[era][kind]:,} replies {kind} in {era}." for era in ERAS for kind in FAULTS if counts[era][kind]]
    return Figures([Table(caption, columns, rows)], [memory.target("a crowd of HTTP clients")], faults=faults)


async def _call_until(until: float, front: Front, era: str, at: int, counts: Counter[str], waits: list[float]) -> None:
    chance = random.Random(at)
    async with front.client(modern=ERAS[era]) as client:
        while True:
            text = f"{era} {at} {chance.random()} {FILLINGS[chance.randrange(LARGE_ONE_IN) == 0]}"
            try:
                reply = await client.attempt(*WHOLE.call(PAYLOADS, "echo", {"text": text}))
                waits.append(reply.seconds)
                counts["wrong"] += reply.text != text
            except Lost:
                counts["lost"] += 1
            if time.monotonic() > until:
                break
    counts["doubled"] += client.strays
