"""How long a session can be before the gateway's look-ups cost more than the tool list that it spares.

No model is called. The look-ups are real requests, and the rest is arithmetic. Each query names its tool, which
flatters the search, so this is a best case and no fair comparison with a peer. `benchmarks.trial` makes that one.
"""

import itertools
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.kit import subjects, tokens
from benchmarks.kit.bench import Bench
from benchmarks.kit.catalogues import Catalogues, count, three_sizes
from benchmarks.kit.figures import Figures, Table
from benchmarks.kit.subjects import DEFAULTS
from benchmarks.kit.tokens import Cost
from benchmarks.programs.server import prose
from tooltare.tools.catalog import Catalog

MOST_USES = 200
SESSIONS = 30
# The client's own prompt, which each look-up sends once more.
BASE_TOKENS = 10_000
ARGUMENTS = {"id": "item-1234", "limit": 20}
RESULT = prose(800)
# Against the price of an input token, as Anthropic has them.
CACHE_WRITE, CACHE_READ, OUTPUT = 1.25, 0.1, 5


@dataclass(frozen=True)
class Way:
    """One way to reach the tools: its list, and for each sampled tool its look-up and its call."""

    standing: int
    tools: Sequence[tuple[Sequence[Cost], Cost]]

    def steps(self, uses: int, seed: int) -> list[Cost]:
        """Each use is of a new tool while there are any, which is the worst case for a gateway."""
        order = random.Random(seed).sample(self.tools, len(self.tools))
        chosen = enumerate(itertools.islice(itertools.cycle(order), uses))
        return [cost for at, (look_up, call) in chosen for cost in (*(look_up if at < len(order) else ()), call)]

    def mean(self, measure: "Measure", uses: int) -> float:
        return statistics.fmean(measure(self.standing, self.steps(uses, seed)) for seed in range(SESSIONS))


type Measure = Callable[[int, Sequence[Cost]], float]


def window(standing: int, steps: Sequence[Cost]) -> float:
    return standing + sum(step.added for step in steps)


def billed(standing: int, steps: Sequence[Cost]) -> float:
    return sum(_requests(standing, steps)) + OUTPUT * sum(step.written for step in steps)


def billed_with_cache(standing: int, steps: Sequence[Cost]) -> float:
    *earlier, last = _requests(standing, steps)
    return CACHE_WRITE * last + CACHE_READ * sum(earlier) + OUTPUT * sum(step.written for step in steps)


def _requests(standing: int, steps: Sequence[Cost]) -> list[int]:
    return list(itertools.accumulate((step.added for step in steps), initial=BASE_TOKENS + standing))


MEASURES: dict[str, Measure] = {"Window": window, "Billed, with caching": billed_with_cache, "Billed, without": billed}


async def run(bench: Bench) -> Figures:
    rows, lost = [], []
    for catalogues in three_sizes(bench.catalogues, bench.amount(500, 50)):
        gateway, alone = await _ways(bench, catalogues)
        found = {name: stops_paying(gateway, alone, measure) for name, measure in MEASURES.items()}
        rows.append([f"{count(catalogues):,}", *(f"use {at}" if at else "never" for at in found.values())])
        if first := found["Billed, with caching"]:
            lost.append(
                f"With {count(catalogues):,} tools, tooltare costs more than going without from use {first} on."
            )
    caption = f"When tooltare starts to cost more than no gateway, in sessions of up to {MOST_USES} uses."
    return Figures([Table(caption, ["Tools", *MEASURES], rows)], losses=lost)


def stops_paying(gateway: Way, alone: Way, measure: Measure) -> int | None:
    return next((n for n in range(1, MOST_USES + 1) if gateway.mean(measure, n) > alone.mean(measure, n)), None)


async def _ways(bench: Bench, catalogues: Catalogues) -> tuple[Way, Way]:
    """Through the gateway, and without it."""
    every, model = Catalog.of(catalogues).tools, bench.model
    tools = random.Random(0).sample(every, min(bench.amount(MOST_USES, 5), len(every)))
    async with subjects.started(bench, [DEFAULTS], bench.replays(catalogues)) as gateways:
        gateway, uses = gateways[DEFAULTS.label], []
        for tool in tools:
            look_up = await DEFAULTS.look_up(gateway.client, tool)
            call = DEFAULTS.call(tool.server, tool.name, ARGUMENTS)
            uses.append(([tokens.cost(step, model) for step in look_up], tokens.cost((call, RESULT), model)))
    calls = [((), tokens.cost(((f"{tool.server}__{tool.name}", ARGUMENTS), RESULT), model)) for tool in tools]
    return Way(tokens.standing(gateway, model), uses), Way(tokens.standing_alone(catalogues, model), calls)
