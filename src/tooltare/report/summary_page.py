"""A summary as a page, which both the browser and the terminal draw."""

from collections.abc import Mapping

from tooltare.clients.registry import title_of
from tooltare.history.base import base_of
from tooltare.history.summary import Summary, Totals
from tooltare.history.windows import Window
from tooltare.report import sections
from tooltare.report.bill import category_table, change_table, item_table, stack, tree
from tooltare.report.view import Curve, Figure, Page, Section, dollars, homeless, percent, words
from tooltare.text import plural

TITLE = "Where the window goes"
# The newest sessions get a chart. More would only make the file heavy and its menu useless.
MAX_CURVES = 100
_SOURCES = {"recording": "recorded", "transcript": "from transcripts", "log": "from the gateway's log alone"}


def page_of(summary: Summary, filters: Mapping[str, str]) -> Page:
    totals, latest = summary.totals, summary.latest.bill if summary.latest else None
    chosen = ", ".join(f"{name} {homeless(value)}" for name, value in filters.items())
    if not totals.sessions:
        advice = "`tooltare record -- CLIENT` records one."
        return Page(TITLE, (f"No session matches {chosen}." if chosen else f"There are no sessions yet. {advice}",))
    sources = ", ".join(f"{count:,} {_SOURCES[source]}" for source, count in totals.sources.items())
    scope = (
        f"{plural(totals.sessions, 'session')} ({sources}), {plural(totals.turns, 'turn')}{chosen and f'; {chosen}'}."
    )
    sender = title_of(summary.latest.session.client) if summary.latest else ""
    stacks = [stack(f"Latest request on record: {sender}, {latest.model}", latest)] if latest else []
    compared = [sections.comparison(summary.comparison)]
    if len(bills := [(side.label, base_of(side.latest.bill)) for side in summary.comparison if side.latest]) == 2:
        stacks = [stack(f"{label}: latest base", bill, in_window=False) for label, bill in bills]
        compared.append(change_table(bills[0][1], bills[1][1]))
    elif latest:
        compared.append(category_table(stacks[0].label, latest, stacks[0].remark))
    parts = (
        *compared,
        _base(summary),
        sections.sessions(summary.windows),
        sections.results(summary.heaviest_results),
        sections.unused(summary.unused_tools),
        sections.cache(totals),
        sections.reliability(totals.reliability),
        sections.savings(summary.savings),
        sections.money(totals),
    )
    return Page(
        TITLE,
        (scope,),
        _figures(summary, totals),
        tuple(stacks),
        tree(latest.items, {}, latest.client) if latest else None,
        tuple(map(_curve, summary.windows[:MAX_CURVES])),
        tuple(section for section in parts if section.lines or section.rows),
    )


def _base(summary: Summary) -> Section:
    if not (latest := summary.latest):
        return Section("Base prompt", ("No request is on record here. `tooltare record -- CLIENT` itemises them.",))
    bill = latest.bill
    lines = [f"{bill.base_tokens:,} tokens ({bill.item_basis})."]
    if bill.basis == "reported":
        ours = bill.without_reported().total_tokens
        lines.append(f"The whole request comes to {ours:,}, and the provider reported {bill.total_tokens:,}.")
    return item_table("Base prompt", base_of(bill), " ".join(lines))


def _figures(summary: Summary, totals: Totals) -> tuple[Figure, ...]:
    figures = []
    if latest := summary.latest:
        figures.append(Figure("Base prompt", words(latest.bill.base_tokens), f"tokens, {latest.bill.item_basis}"))
    if totals.reported_turns:
        figures.append(Figure("Input", words(totals.input_tokens), "tokens, reported"))
        figures.append(Figure("Cache hit rate", percent(totals.cache.hit_rate).text, "of input, reported"))
    if calls := totals.reliability.calls:
        figures.append(Figure("Error rate", percent(totals.reliability.error_rate).text, f"of {plural(calls, 'call')}"))
    if totals.usd is not None:
        partly = any(spend.usd is None for spend in totals.models)
        figures.append(Figure("Cost", dollars(totals.usd).text, "of the priced models" if partly else "at list prices"))
    return tuple(figures)


def _curve(window: Window) -> Curve:
    return Curve(
        " · ".join(
            filter(None, (sections.when(window.started), title_of(window.client), window.lane, window.session[:13]))
        ),
        sections.outlook(window),
        window.tokens,
        window.base_tokens,
        window.ceiling,
        tuple(compaction.turn - 1 for compaction in window.compactions),
        tuple(turn - 1 for turn in window.breaks),
    )
