"""All the answers of one report. `--json` prints these values as they are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import msgspec

from tooltare.history.base import Latest, Unused, latest_bill, unused_tools
from tooltare.history.cost import Spend, spending
from tooltare.history.reliability import Reliability, reliability_of
from tooltare.history.runs import Bases, Run, read_past
from tooltare.history.savings import Baselines, Savings, savings_of
from tooltare.history.selection import Selection
from tooltare.history.windows import Cache, Weight, Window, cache_of, heaviest_results, window_of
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
    past = read_past(selection.since)
    runs = selection.of(past.runs)
    latest = latest_bill(runs, past.bases, ceiling)
    return Summary(
        _totals(runs),
        latest,
        [window for run in reversed(runs) if (window := window_of(run, ceiling))],
        heaviest_results(runs),
        unused_tools(runs, past.bases, latest),
        savings_of(runs, Baselines(_tool_list, past.bases), ceiling),
        [_side(label, choice.of(runs), past.bases, ceiling) for label, choice in choices],
    )


def _side(label: str, runs: list[Run], bases: Bases, ceiling: int | None) -> Side:
    return Side(label, _totals(runs), latest_bill(runs, bases, ceiling))


def _totals(runs: list[Run]) -> Totals:
    steps = [step for run in runs for step in run.steps]
    models = spending(steps)
    prices = [spend.usd for spend in models if spend.usd is not None]
    firsts = [main[0] for run in runs if (main := run.main)]
    return Totals(
        sessions=len(runs),
        sources=dict(Counter(run.origin for run in runs)),
        turns=len(steps),
        reported_turns=sum(spend.turns for spend in models),
        input_tokens=sum(spend.input_tokens for spend in models),
        cache_read_tokens=sum(spend.cache_read_tokens for spend in models),
        cache_write_tokens=sum(spend.cache_write_tokens for spend in models),
        output_tokens=sum(spend.output_tokens for spend in models),
        usd=sum(prices) if prices else None,
        models=models,
        median_first_turn_tokens=_median([step.tokens for step in firsts]),
        median_base_tokens=_median([step.recorded.base_tokens for step in firsts if step.recorded]),
        cache=cache_of(steps),
        reliability=reliability_of(runs),
    )


def _median(counts: list[int]) -> int | None:
    return round(median(counts)) if counts else None


def _tool_list(digest: str) -> list[JsonObject]:
    with open_store() as store:
        return read_tool_list(store, digest)
