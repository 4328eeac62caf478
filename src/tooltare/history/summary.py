"""All the answers of one report. `--json` prints these values as they are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, cast

import msgspec

from tooltare.clients.transcripts import Session, Unread
from tooltare.history.advice import Advice, advice_for
from tooltare.history.base import Bases, Latest, Unused, Use, unused_tools
from tooltare.history.calls import Reliability, Weight, heaviest_results, reliability_of
from tooltare.history.composition import Content, Share, combined, composition_of, shares_of
from tooltare.history.cost import Spend, spending
from tooltare.history.cuts import CutSaving, cuts_of
from tooltare.history.missed import MissedCut, missed_cuts
from tooltare.history.savings import FitSavings, Savings, fit_savings_of, savings_of
from tooltare.history.selection import Selection
from tooltare.history.sessions import read_sessions
from tooltare.history.windows import Cache, Window, cache_of, window_of
from tooltare.settings import Settings

MAX_CONTENTS = 200


@dataclass(frozen=True)
class Totals:
    """The sums and medians of a set of sessions."""

    sessions: int
    sources: dict[str, int]  # sessions, by the fullest source of each
    clients: dict[str, int]  # sessions, by client
    turns: int
    reported_turns: int  # the sums below are over these
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usd: float | None  # of the models that have a price
    models: list[Spend]
    median_first_turn_tokens: int | None
    median_base_tokens: int | None  # counted where a session was recorded, and otherwise estimated
    base_basis: str  # `counted` if every session's base was, and otherwise `estimated`
    median_peak_tokens: int | None
    cache: Cache
    reliability: Reliability


@dataclass(frozen=True)
class Side:
    """One of the two lanes or periods in a comparison."""

    label: str
    totals: Totals
    latest: Latest | None
    # Of its sessions of the clients that both sides have, if that leaves any out on either side.
    like_for_like: Totals | None = None


@dataclass(frozen=True)
class NotUnderstood:
    """A file that could not be read, or those of its rows that were not understood for one reason."""

    file: str
    reason: str
    rows: int  # 0 for the whole file
    line: int  # of the first such row, or 0


@dataclass(frozen=True)
class Summary:
    """Every figure of one report."""

    next_steps: list[Advice]
    cuts: list[CutSaving]
    missed_cuts: list[MissedCut]
    totals: Totals
    latest: Latest | None
    composition: tuple[Share, ...]  # of the input of all requests
    contents: tuple[Content, ...]  # the heaviest files, programs and tools
    rereads: int
    reread_input_tokens: int
    windows: list[Window]  # newest first
    heaviest_results: list[Weight]
    unused_tools: list[Unused]
    itemised_sessions: int  # whose base is known item by item, as `unused_tools` and most cuts need
    savings: Savings | None
    fit: FitSavings | None
    comparison: list[Side]
    unread: list[NotUnderstood]

    def to_json(self) -> dict[str, Any]:
        return cast(dict[str, Any], msgspec.to_builtins(self, enc_hook=Latest.to_json))


def summarise(
    selection: Selection, sides: Sequence[str] = (), ceiling: int | None = None, settings: Settings | None = None
) -> Summary:
    """`sides` are the lanes or periods to compare. `settings` has the lanes, whose cuts the model may have missed."""
    choices = [(label, selection.side(label)) for label in sides]
    found = selection.of(read_sessions(since=selection.since, idle=True))
    sessions = [session for session in found if session.started or not session.unread]
    bases, compositions = Bases(sessions, ceiling), [composition_of(session) for session in sessions]
    carried = [base for session in sessions for base in bases.carried(session)]
    whole = combined(compositions)
    windows = (window_of(session, own, ceiling) for session, own in zip(sessions, compositions, strict=True))
    cuts = cuts_of(sessions, carried, ceiling)
    return Summary(
        next_steps=advice_for(sessions, cuts, ceiling),
        cuts=cuts,
        missed_cuts=missed_cuts(sessions, settings or Settings()),
        totals=_totals(sessions),
        latest=bases.latest(sessions),
        composition=shares_of(whole.input),
        contents=whole.heaviest(MAX_CONTENTS),
        rereads=sum(content.rereads for content in whole.contents.values()),
        reread_input_tokens=sum(content.reread_input_tokens for content in whole.contents.values()),
        windows=[window for window in windows if window][::-1],
        heaviest_results=heaviest_results(sessions),
        unused_tools=unused_tools(carried, Use(sessions)),
        itemised_sessions=len({base.session.id for base in carried}),
        savings=savings_of(sessions, ceiling),
        fit=fit_savings_of(sessions),
        comparison=_sides([(label, choice.of(sessions)) for label, choice in choices], bases),
        unread=_not_understood(unread for session in found for unread in session.unread),
    )


def _sides(sides: list[tuple[str, list[Session]]], bases: Bases) -> list[Side]:
    """Clients differ more than any cut does, so the sides are compared on the clients that both have."""
    clients = [{session.client for session in sessions} for _, sessions in sides]
    shared = set.intersection(*clients) if clients else set()
    narrowed = bool(shared) and any(own != shared for own in clients)
    compared = []
    for label, sessions in sides:
        like = [session for session in sessions if session.client in shared] if narrowed else sessions
        compared.append(Side(label, _totals(sessions), bases.latest(like), _totals(like) if narrowed else None))
    return compared


def _not_understood(found: Iterable[Unread]) -> list[NotUnderstood]:
    """One for each file and reason. A database holds many sessions."""
    grouped: dict[tuple[str, str], list[Unread]] = defaultdict(list)
    for unread in found:
        grouped[str(unread.path), unread.reason].append(unread)
    return [NotUnderstood(*key, sum(unread.rows for unread in own), own[0].line) for key, own in grouped.items()]


def _totals(sessions: list[Session]) -> Totals:
    turns = [turn for session in sessions for turn in session.turns]
    models = spending(turns)
    prices = [spend.usd for spend in models if spend.usd is not None]
    mains = [main for session in sessions if (main := session.main_requests)]
    return Totals(
        sessions=len(sessions),
        sources=dict(Counter("recording" if session.recording else session.origin for session in sessions)),
        clients=dict(Counter(session.client for session in sessions)),
        turns=len(turns),
        reported_turns=sum(spend.turns for spend in models),
        input_tokens=sum(spend.input_tokens for spend in models),
        cache_read_tokens=sum(spend.cache_read_tokens for spend in models),
        cache_write_tokens=sum(spend.cache_write_tokens for spend in models),
        output_tokens=sum(spend.output_tokens for spend in models),
        usd=sum(prices) if prices else None,
        models=models,
        median_first_turn_tokens=_median([main[0].input_tokens for main in mains]),
        median_base_tokens=_median([main[0].base_tokens for main in mains]),
        median_peak_tokens=_median([max(turn.input_tokens for turn in main) for main in mains]),
        base_basis="counted"
        if all(m[0].recorded and m[0].recorded.item_basis == "counted" for m in mains)
        else "estimated",
        cache=cache_of(turns),
        reliability=reliability_of(sessions),
    )


def _median(counts: list[int]) -> int | None:
    return round(median(counts)) if counts else None
