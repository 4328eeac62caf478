"""Two lanes or two periods, side by side, with the differences first."""

from collections.abc import Callable
from dataclasses import replace

from tooltare.clients.registry import title_of
from tooltare.history.base import base_of
from tooltare.history.summary import Side, Totals
from tooltare.report.bill import change_table, stack
from tooltare.report.view import Amount, Cell, Section, Stack, dollars, percent, size, words


def _per_turn(amount: float | None, totals: Totals) -> float | None:
    return amount / totals.reported_turns if amount is not None and totals.reported_turns else None


# Each is per session, per turn or per call, so that sides of different sizes compare.
_RATES: dict[str, Callable[[Totals], Cell]] = {
    "Base, median": lambda t: t.median_base_tokens,
    "First request, median": lambda t: t.median_first_turn_tokens,
    "Peak, median": lambda t: t.median_peak_tokens,
    "Input per turn": lambda t: round(t.input_tokens / t.reported_turns) if t.reported_turns else None,
    "Turns per session": lambda t: Amount(f"{t.turns / t.sessions:,.1f}", t.turns / t.sessions) if t.turns else None,
    "Cost per turn": lambda t: dollars(_per_turn(t.usd, t) if all(m.usd is not None for m in t.models) else None),
    "Cache hit rate": lambda t: percent(t.cache.hit_rate),
    "Error rate": lambda t: percent(t.reliability.error_rate),
}
_SHARES = ("Cache hit rate", "Error rate")
_COUNTS: dict[str, Callable[[Totals], int]] = {
    "Overflows": lambda t: t.reliability.overflowed_requests + t.reliability.cut_requests,
    "Sessions": lambda t: t.sessions,
    "Tool calls": lambda t: t.reliability.calls,
    "Searches with no call": lambda t: t.reliability.searches_without_call,
}


def differences(before: Side, after: Side) -> tuple[str, ...]:
    """The finding, and whatever keeps the two sides from being like for like."""
    if empty := [side.label for side in (before, after) if not side.totals.sessions]:
        return tuple(f"No session matches {label!r}." for label in empty)
    old, new = _compared(before), _compared(after)
    changes = []
    for name in ("First request, median", "Input per turn", "Error rate"):
        was, now = _RATES[name](old), _RATES[name](new)
        if size(was) is not None and size(now) is not None:
            change = "" if name in _SHARES else f" ({words(_change(name, was, now))})"
            changes.append(f"{name.partition(',')[0].lower()} {words(was)} to {words(now)}{change}")
    lines = [f"From {before.label} to {after.label}: {', '.join(changes) or 'no figure is known for both'}."]
    for side, totals in ((before, old), (after, new)):
        if overflows := _COUNTS["Overflows"](totals):
            lines[0] += f" {side.label} overflowed in {overflows:,} of its requests."
    clients = [" and ".join(map(title_of, sorted(totals.clients))) for totals in (old, new)]
    models = [{spend.model for spend in totals.models} for totals in (old, new)]
    if clients[0] != clients[1]:
        lines.append(f"The sides are different clients ({clients[0]}; {clients[1]}), so this is not like for like.")
    elif before.like_for_like:
        lines.append(f"Only {clients[0]} is compared: the other clients have sessions on one side alone.")
    elif all(models) and not models[0] & models[1]:
        lines.append("The sides ran different models, whose tokens and prices differ.")
    return tuple(lines)


def side_by_side(before: Side, after: Side) -> Section:
    old, new = _compared(before), _compared(after)
    rows: list[tuple[Cell, ...]] = []
    for name, measure in _RATES.items():
        was, now = measure(old), measure(new)
        # A count is not set against an estimate, whose error would pass for a change.
        unlike = name == "Base, median" and old.base_basis != new.base_basis
        if not unlike and (size(was) is not None or size(now) is not None):
            rows.append((name, was, now, _change(name, was, now)))
    rows += [(name, count(old), count(new), "") for name, count in _COUNTS.items() if count(old) or count(new)]
    lines = []
    if (first := old.reliability.error_interval) and (second := new.reliability.error_interval):
        overlap = max(first[0], second[0]) <= min(first[1], second[1])
        verdict = "overlap, so these samples don't tell them apart" if overlap else "don't overlap"
        lines.append(f"The error rates' 95% intervals {verdict}.")
    headers = ("Measure", f">{before.label}", f">{after.label}", ">Change")
    return Section("Side by side", tuple(lines), headers, tuple(rows), limit=None, leads=True, sortable=False)


def base_changes(before: Side, after: Side) -> tuple[tuple[Stack, ...], Section | None]:
    """The latest base of each side, and for one client, the items that changed."""
    if not (before.latest and after.latest):
        return (), None
    old, new = base_of(before.latest.bill), base_of(after.latest.bill)
    stacks = tuple(
        stack(f"{side.label}: latest base", bill, in_window=False) for side, bill in ((before, old), (after, new))
    )
    if before.latest.session.client != after.latest.session.client:
        return stacks, None
    table = change_table(old, new)
    headers = (*table.headers[:2], f">{before.label}", f">{after.label}", ">Change")
    return stacks, replace(table, headers=headers, limit=3, leads=True)


def _compared(side: Side) -> Totals:
    return side.like_for_like or side.totals


def _change(name: str, was: Cell, now: Cell) -> Cell:
    old, new = size(was), size(now)
    if old is None or new is None:
        return None
    if name in _SHARES:
        return f"{100 * (new - old):+.1f} points"
    return f"{new / old - 1:+.0%}" if old else None
