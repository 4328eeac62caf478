"""All the answers of one report. `--json` prints these values as they are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, cast

import msgspec

from tooltare.clients.transcripts import Session
from tooltare.history.base import Latest, Unused, latest_bill, unused_tools
from tooltare.history.calls import Reliability, Weight, heaviest_results, reliability_of
from tooltare.history.cost import Spend, spending
from tooltare.history.savings import Savings, savings_of
from tooltare.history.sessions import Selection, read_sessions
from tooltare.history.windows import Cache, Window, cache_of, window_of


@dataclass(frozen=True)
class Totals:
    sessions: int
    sources: dict[str, int]  # sessions, by the fullest source of each
    turns: int
    reported_turns: int  # the sums below are over these
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usd: float | None  # of the models that have a price
    models: list[Spend]
    median_first_turn_tokens: int | None
    median_base_tokens: int | None
    cache: Cache
    reliability: Reliability


@dataclass(frozen=True)
class Side:
    label: str
    totals: Totals
    latest: Latest | None


@dataclass(frozen=True)
class Summary:
    """Every figure of one report."""

    totals: Totals
    latest: Latest | None
    windows: list[Window]  # newest first
    heaviest_results: list[Weight]
    unused_tools: list[Unused]
    savings: Savings | None
    comparison: list[Side]

    def to_json(self) -> dict[str, Any]:
        return cast(dict[str, Any], msgspec.to_builtins(self, enc_hook=Latest.to_json))


def summarise(selection: Selection, sides: Sequence[str] = (), ceiling: int | None = None) -> Summary:
    """`sides` are the lanes or periods to compare."""
    choices = [(label, selection.side(label)) for label in sides]
    sessions = selection.of(read_sessions(since=selection.since, idle=True))
    latest = latest_bill(sessions, ceiling)
    compared = [(label, choice.of(sessions)) for label, choice in choices]
    return Summary(
        _totals(sessions),
        latest,
        [window for session in reversed(sessions) if (window := window_of(session, ceiling))],
        heaviest_results(sessions),
        unused_tools(sessions, latest),
        savings_of(sessions, ceiling),
        [Side(label, _totals(own), latest_bill(own, ceiling)) for label, own in compared],
    )


def _totals(sessions: list[Session]) -> Totals:
    turns = [turn for session in sessions for turn in session.turns]
    models = spending(turns)
    prices = [spend.usd for spend in models if spend.usd is not None]
    firsts = [main[0] for session in sessions if (main := session.main_turns)]
    return Totals(
        sessions=len(sessions),
        sources=dict(Counter("recording" if session.recording else session.origin for session in sessions)),
        turns=len(turns),
        reported_turns=sum(spend.turns for spend in models),
        input_tokens=sum(spend.input_tokens for spend in models),
        cache_read_tokens=sum(spend.cache_read_tokens for spend in models),
        cache_write_tokens=sum(spend.cache_write_tokens for spend in models),
        output_tokens=sum(spend.output_tokens for spend in models),
        usd=sum(prices) if prices else None,
        models=models,
        median_first_turn_tokens=_median([turn.input_tokens for turn in firsts]),
        median_base_tokens=_median([turn.recorded.base_tokens for turn in firsts if turn.recorded]),
        cache=cache_of(turns),
        reliability=reliability_of(sessions),
    )


def _median(counts: list[int]) -> int | None:
    return round(median(counts)) if counts else None
