"""How a session's window fills, how much of it the provider's cache supplied, and what broke the cache."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from tooltare.clients.transcripts import Session, Turn
from tooltare.history.composition import Composition, Content, Share, shares_of
from tooltare.models.model import model_named

CONTENTS_PER_SESSION = 10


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
    peak: int  # the largest request, which may be one that was refused
    peak_share: float | None  # of the ceiling
    reserved: int
    tokens: tuple[int, ...]  # of each request of the main conversation
    first_base_tokens: int  # counted if the first request was recorded, and otherwise estimated
    base_tokens: tuple[int, ...]  # likewise, where every one was recorded and none is over its reported total
    growth: int | None  # the mean from one turn to the next, compactions aside
    turns_left: int | None  # at that growth, before the prompt and the reserved output reach the ceiling
    compactions: tuple[Compaction, ...]
    breaks: tuple[int, ...]  # the turns, counted from 1, at which the cached prefix broke
    overflows: tuple[int, ...]  # likewise, the requests that were refused as too long or silently cut
    composition: tuple[Share, ...]  # of all its requests
    last_composition: tuple[Share, ...]  # of its last request
    contents: tuple[Content, ...]  # the heaviest


def window_of(session: Session, composition: Composition, ceiling: int | None) -> Window | None:
    """`ceiling` is the user's own figure, which beats the model's."""
    if not (turns := session.main_requests):
        return None
    last, sizes = turns[-1], tuple(turn.input_tokens for turn in turns)
    rises = [turn.input_tokens - earlier.input_tokens for earlier, turn in pairwise(turns) if not turn.compacted]
    growth = round(sum(rises) / len(rises)) if rises else None
    ceiling, reserved = ceiling or ceiling_of(turns), (last.recorded and last.recorded.reserved) or 0
    room = max(ceiling - reserved - sizes[-1], 0) if ceiling else None
    return Window(
        session=session.id,
        client=session.client,
        lane=session.lane,
        started=session.started,
        model=last.model,
        basis=next((t.recorded.basis for t in turns if t.recorded and t.recorded.basis != "reported"), "reported"),
        ceiling=ceiling,
        peak=max(sizes),
        peak_share=max(sizes) / ceiling if ceiling else None,
        reserved=reserved,
        tokens=sizes,
        base_tokens=tuple(t.base_tokens for t in turns) if all(map(_has_counted_base, turns)) else (),
        first_base_tokens=turns[0].base_tokens,
        growth=growth,
        turns_left=room // growth if room is not None and growth and growth > 0 else None,
        compactions=tuple(Compaction(n, sizes[n - 2], sizes[n - 1]) for n, t in enumerate(turns[1:], 2) if t.compacted),
        breaks=tuple(number for number, turn in enumerate(turns, 1) if turn.prefix_break and not turn.compacted),
        overflows=tuple(number for number, turn in enumerate(turns, 1) if turn.overflowed),
        composition=shares_of(composition.input),
        last_composition=shares_of(composition.last),
        contents=composition.heaviest(CONTENTS_PER_SESSION),
    )


def _has_counted_base(turn: Turn) -> bool:
    return turn.recorded is not None and turn.base_tokens <= turn.input_tokens


def ceiling_of(turns: list[Turn]) -> int | None:
    """The window that the transcript or the recording states, or else the model's usual one.

    A session whose requests were accepted beyond that had a larger window, of a size that nothing here states.
    """
    last = turns[-1]
    ceiling = last.ceiling or (None if last.recorded else model_named(last.model).ceiling)
    stated = last.ceiling and not last.recorded
    peak = max((turn.input_tokens for turn in turns if turn.model == last.model and not turn.overflowed), default=0)
    return ceiling if ceiling and (stated or peak <= ceiling) else None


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
