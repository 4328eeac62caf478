"""How much of the input the provider's cache supplied, and what stopped it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tooltare.report.summary.runs import Step


@dataclass(frozen=True)
class Cause:
    category: str
    source: str
    name: str
    change: str
    times: int
    tokens: int  # that a cache could no longer supply


@dataclass(frozen=True)
class Cache:
    hit_rate: float | None  # tokens read from the cache, over all reported input
    breaks: tuple[Cause, ...]


def cache_of(steps: Sequence[Step]) -> Cache:
    times: Counter[tuple[str, str, str, str]] = Counter()
    tokens: Counter[tuple[str, str, str, str]] = Counter()
    for step in steps:
        if broken := step.prefix_break:
            key: tuple[str, str, str, str] = (broken.category, broken.source, broken.name, broken.change)
            if step.compacted:
                key = ("messages", "", "conversation", "compacted")
            times[key] += 1
            tokens[key] += broken.tokens
    usages = [step.reported for step in steps if step.reported]
    whole = sum(usage.input for usage in usages)
    return Cache(
        sum(usage.cache_read for usage in usages) / whole if whole else None,
        tuple(Cause(*key, times[key], lost) for key, lost in tokens.most_common()),
    )
