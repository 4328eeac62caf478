"""Timing several things in turns, so that all of them meet the same load."""

import random
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence

type Trial[T] = Callable[[], Awaitable[T]]


async def in_turns[K, T](
    trials: Mapping[K, Trial[T]], rounds: int, *, turn_seconds: float = 0, budget_seconds: float = float("inf")
) -> dict[K, list[T]]:
    """Each round has a new order. A turn repeats its trial for `turn_seconds`. Past its budget, a trial sits out."""
    samples: dict[K, list[T]] = {key: [] for key in trials}
    spent, chance = dict.fromkeys(trials, 0.0), random.Random(0)
    for _ in range(rounds):
        for key in chance.sample(list(trials), len(trials)):
            if spent[key] < budget_seconds:
                began = time.perf_counter()
                samples[key].append(await trials[key]())
                while time.perf_counter() - began < turn_seconds:
                    samples[key].append(await trials[key]())
                spent[key] += time.perf_counter() - began
    return samples


async def median_ms[K](trials: Mapping[K, Trial[float]], rounds: int, turn_seconds: float = 0) -> dict[K, float]:
    """Of trials that give seconds, after one round of warming up."""
    await in_turns(trials, 1, turn_seconds=turn_seconds)
    samples = await in_turns(trials, rounds, turn_seconds=turn_seconds)
    return {key: 1000 * statistics.median(seconds) for key, seconds in samples.items()}


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def percentile_ms(seconds: Sequence[float], percent: int) -> float:
    return 1000 * sorted(seconds)[round((len(seconds) - 1) * percent / 100)] if seconds else float("nan")
