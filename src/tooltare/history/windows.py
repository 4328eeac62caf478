"""How a session's window fills, how much of it the provider's cache supplied, and what broke the cache."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from tooltare.clients.transcripts import Session, Turn
from tooltare.models.model import model_named


@dataclass(frozen=True)
class Compaction:
    turn: int  # counted from 1
    before: int
    floor: int


@dataclass(frozen=True)
class Window:
    """The size of each request in one session's main conversation."""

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


def window_of(session: Session, ceiling: int | None) -> Window | None:
    """`ceiling` is the user's own figure, which beats the model's."""
    if not (turns := session.main_turns):
        return None
    last = turns[-1]
    rises = [turn.input_tokens - earlier.input_tokens for earlier, turn in pairwise(turns) if not turn.compacted]
    growth = round(sum(rises) / len(rises)) if rises else None
    ceiling, reserved = ceiling or ceiling_of(turns), (last.recorded and last.recorded.reserved) or 0
    bases = tuple(t.recorded.base_tokens for t in turns if t.recorded and t.recorded.base_tokens <= t.input_tokens)
    sizes = tuple(turn.input_tokens for turn in turns)
    room = max(ceiling - reserved - sizes[-1], 0) if ceiling else None
    return Window(
        session=session.id,
        client=session.client,
        lane=session.lane,
        started=session.started,
        model=last.model,
        basis=next((turn.recorded.basis for turn in turns if turn.recorded and not turn.usage), "reported"),
        ceiling=ceiling,
        reserved=reserved,
        tokens=sizes,
        base_tokens=bases if len(bases) == len(turns) else (),
        growth=growth,
        turns_left=room // growth if room is not None and growth and growth > 0 else None,
        compactions=tuple(Compaction(n, sizes[n - 2], sizes[n - 1]) for n, t in enumerate(turns[1:], 2) if t.compacted),
        breaks=tuple(number for number, turn in enumerate(turns, 1) if turn.prefix_break and not turn.compacted),
    )


def ceiling_of(turns: list[Turn]) -> int | None:
    """A session that outgrew its model's usual window had a larger one, of a size that nothing here states."""
    last = turns[-1]
    ceiling = last.recorded.ceiling if last.recorded else model_named(last.model).ceiling
    peak = max(turn.input_tokens for turn in turns if turn.model == last.model)
    return ceiling if ceiling and peak <= ceiling else None


@dataclass(frozen=True)
class Cause:
    """An item of the prompt whose change broke the cached prefix."""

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


def cache_of(turns: Sequence[Turn]) -> Cache:
    times: Counter[tuple[str, str, str, str]] = Counter()
    tokens: Counter[tuple[str, str, str, str]] = Counter()
    for turn in turns:
        if broken := turn.prefix_break:
            key: tuple[str, str, str, str] = (broken.category, broken.source, broken.name, broken.change)
            if turn.compacted:
                key = ("messages", "", "conversation", "compacted")
            times[key] += 1
            tokens[key] += broken.tokens
    usages = [turn.usage for turn in turns if turn.usage]
    whole = sum(usage.input for usage in usages)
    return Cache(
        sum(usage.cache_read for usage in usages) / whole if whole else None,
        tuple(Cause(*key, times[key], lost) for key, lost in tokens.most_common()),
    )
