"""All the answers of one report. `--json` prints these values as they are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import msgspec

from tooltare.clients.transcripts import Session
from tooltare.history.base import Latest, Unused, latest_bill, unused_tools
from tooltare.history.calls import Reliability, Weight, heaviest_results, reliability_of
from tooltare.history.cost import Spend, spending
from tooltare.history.savings import Baselines, Savings, savings_of
from tooltare.history.selection import Selection
from tooltare.history.sessions import read_sessions
from tooltare.history.windows import Cache, Window, cache_of, window_of
from tooltare.jsondata import JsonObject
from tooltare.store.calls import read_tool_list
from tooltare.store.database import open_store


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
        data: dict[str, Any] = msgspec.to_builtins(replace(self, latest=None, comparison=[]))
        sides = [
            {"label": s.label, "totals": s.totals, "latest": s.latest and s.latest.to_json()} for s in self.comparison
        ]
        return data | {"latest": self.latest and self.latest.to_json(), "comparison": sides}


def summarise(selection: Selection, sides: Sequence[str] = (), ceiling: int | None = None) -> Summary:
    """`sides` are the lanes or periods to compare."""
    choices = [(label, selection.side(label)) for label in sides]
    sessions = selection.of(read_sessions(since=selection.since, idle=True))
    latest = latest_bill(sessions, ceiling)
    return Summary(
        _totals(sessions),
        latest,
        [window for session in reversed(sessions) if (window := window_of(session, ceiling))],
        heaviest_results(sessions),
        unused_tools(sessions, latest),
        savings_of(sessions, Baselines(_tool_list), ceiling),
        [_side(label, choice.of(sessions), ceiling) for label, choice in choices],
    )


def _side(label: str, sessions: list[Session], ceiling: int | None) -> Side:
    return Side(label, _totals(sessions), latest_bill(sessions, ceiling))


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


def _tool_list(digest: str) -> list[JsonObject]:
    with open_store() as store:
        return read_tool_list(store, digest)
