"""How a session's window fills."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tooltare.history.recordings import BYTES_PER_TOKEN
from tooltare.history.runs import Run, Step
from tooltare.models.model import model_named


@dataclass(frozen=True)
class Compaction:
    turn: int  # counted from 1
    before: int
    floor: int


@dataclass(frozen=True)
class Window:
    session: str
    client: str
    lane: str | None
    started: float
    model: str
    basis: str
    ceiling: int | None
    reserved: int
    tokens: tuple[int, ...]  # of each request of the main conversation
    base_tokens: tuple[int, ...]  # likewise, where every one was recorded and none is over its reported total
    growth: int | None  # the mean from one turn to the next, compactions aside
    turns_left: int | None  # at that growth, before the prompt and the reserved output reach the ceiling
    compactions: tuple[Compaction, ...]
    breaks: tuple[int, ...]  # the turns, counted from 1, at which the cached prefix broke


def window_of(run: Run, ceiling: int | None) -> Window | None:
    """`ceiling` is the user's own figure, which beats the model's."""
    if not (steps := run.main):
        return None
    last = steps[-1]
    rises = [step.tokens - earlier.tokens for earlier, step in pairwise(steps) if not step.compacted]
    growth = round(sum(rises) / len(rises)) if rises else None
    ceiling, reserved = ceiling or ceiling_of(steps), (last.recorded and last.recorded.reserved) or 0
    bases = tuple(s.recorded.base_tokens for s in steps if s.recorded and s.recorded.base_tokens <= s.tokens)
    return Window(
        session=run.id,
        client=run.client,
        lane=run.lane,
        started=run.started,
        model=last.model,
        basis=next((step.recorded.basis for step in steps if step.recorded and not step.reported), "reported"),
        ceiling=ceiling,
        reserved=reserved,
        tokens=tuple(step.tokens for step in steps),
        base_tokens=bases if len(bases) == len(steps) else (),
        growth=growth,
        turns_left=max(ceiling - reserved - last.tokens, 0) // growth if ceiling and growth and growth > 0 else None,
        compactions=tuple(
            Compaction(number, earlier.tokens, step.tokens)
            for number, (earlier, step) in enumerate(pairwise(steps), 2)
            if step.compacted
        ),
        breaks=tuple(number for number, step in enumerate(steps, 1) if step.prefix_break and not step.compacted),
    )


def ceiling_of(steps: list[Step]) -> int | None:
    """A session that outgrew its model's usual window had a larger one, of a size that nothing here states."""
    last = steps[-1]
    ceiling = last.recorded.ceiling if last.recorded else model_named(last.model).ceiling
    return ceiling if ceiling and all(step.tokens <= ceiling for step in steps if step.model == last.model) else None


# MERGED: How much of the input the provider's cache supplied, and what stopped it.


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


# MERGED: Which tools' results weigh most.


@dataclass(frozen=True)
class Weight:
    tool: str
    calls: int
    tokens: int
    largest: int
    basis: str


def heaviest_results(runs: Iterable[Run]) -> list[Weight]:
    """Of what the model was shown, so without the results that stayed inside a script."""
    sizes: dict[tuple[str, str], list[int]] = defaultdict(list)
    estimated = set()
    for run in runs:
        counted = {step.time for step in run.steps if step.recorded and step.recorded.item_basis == "counted"}
        for call in run.calls:
            recorded = call.recorded.result_tokens if call.recorded else 0
            if tokens := recorded or -(-call.result_bytes // BYTES_PER_TOKEN):
                sizes[call.server, call.tool].append(tokens)
                if not (recorded and call.recorded and call.recorded.time in counted):
                    estimated.add((call.server, call.tool))
    weights = (
        Weight(
            ".".join(filter(None, key)), len(own), sum(own), max(own), "estimated" if key in estimated else "counted"
        )
        for key, own in sizes.items()
    )
    return sorted(weights, key=lambda weight: -weight.tokens)
