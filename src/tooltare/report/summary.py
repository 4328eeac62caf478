"""A summary as a page, which both the browser and the terminal draw."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from tooltare.clients.registry import title_of
from tooltare.history.base import Unused, base_of
from tooltare.history.calls import Reliability, Weight
from tooltare.history.savings import Savings
from tooltare.history.summary import Side, Summary, Totals
from tooltare.history.windows import Window
from tooltare.report.bill import TITLES, category_table, change_table, item_table, stack, tree
from tooltare.report.view import Cell, Curve, Figure, Page, Section, dollars, homeless, percent, signed
from tooltare.text import plural

ERROR_TITLES = {
    "unknown_tool": "Unknown tool",
    "bad_arguments": "Bad arguments",
    "refused": "Refused",
    "server_error": "Server error",
    "tool_error": "The tool's own, or other",
}
SAVING_TITLES = {
    "standing": "Tool list (standing)",
    "loaded_definitions": "Definitions not loaded",
    "results": "Results kept out",
    "searches": "Searches",
    "scripts": "Scripts and their output",
    "detours": "Read-backs, rejected calls",
    "extra_turns": "Extra turns",
}


def when(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"


def outlook(window: Window) -> str:
    """How one session's window filled, in a sentence or two."""
    first, last = window.tokens[0], window.tokens[-1]
    words = f"{first:,} to {last:,} tokens ({window.basis}) in {plural(len(window.tokens), 'turn')}."
    if window.turns_left is not None:
        words += f" At {window.growth:+,} a turn, about {plural(window.turns_left, 'turn')} before the ceiling."
    elif not window.ceiling:
        words += " The ceiling is unknown: give it with --ceiling."
    if floors := [f"{compaction.floor:,}" for compaction in window.compactions]:
        words += f" Floor after each compaction: {'; '.join(floors)}."
    return words


def _sessions(windows: Sequence[Window]) -> Section:
    rows = tuple(
        (
            when(window.started),
            title_of(window.client) + (f" ({window.lane})" if window.lane else ""),
            len(window.tokens),
            window.tokens[0],
            window.tokens[-1],
            window.turns_left,
            window.compactions[-1].floor if window.compactions else None,
        )
        for window in windows
    )
    headers = ("Started", "Client", ">Turns", ">First", ">Last", ">Turns left", ">Floor")
    return Section("Sessions", (), headers, rows)


def results(weights: Sequence[Weight]) -> Section:
    rows = tuple((weight.tool, weight.calls, weight.tokens, weight.largest, weight.basis) for weight in weights)
    return Section("Heaviest tool results", (), ("Tool", ">Results", ">Tokens", ">Largest", "Basis"), rows)


def unused(tools: Sequence[Unused]) -> Section:
    rows = tuple((_source(t.category, t.source), t.name, t.tokens, t.turns, t.paid_tokens) for t in tools)
    paid = sum(tool.paid_tokens for tool in tools)
    lines = (
        (f"{plural(len(tools), 'tool')} took {paid:,} input tokens in all, cached or not (estimated).",)
        if tools
        else ()
    )
    return Section("Paid for and never called", lines, ("Source", "Tool", ">Tokens", ">Turns", ">Paid"), rows)


def _source(category: str, source: str) -> str:
    return source if category == "mcp_tools" else homeless(title_of(source))


def cache(totals: Totals) -> Section:
    lines = []
    if totals.reported_turns and not totals.cache_read_tokens:
        lines.append("The provider reported no input as read from its cache.")
    elif totals.cache.hit_rate is not None:
        read, whole = totals.cache_read_tokens, totals.input_tokens
        lines.append(f"Hit rate {totals.cache.hit_rate:.1%}: {read:,} of {whole:,} input tokens (reported).")
    rows = tuple(
        (
            ": ".join(filter(None, (_source(c.category, c.source), c.name))),
            TITLES.get(c.category, "Model"),
            c.change,
            c.times,
            c.tokens,
        )
        for c in totals.cache.breaks
    )
    if not rows and "recording" in totals.sources:
        lines.append("No recorded request broke the prefix.")
    return Section(
        "Cache", tuple(lines), ("What broke the prefix", "Category", "Change", ">Times", ">Tokens lost"), rows
    )


def reliability(found: Reliability) -> Section:
    lines = []
    if found.calls:
        lines.append(f"{sum(found.errors.values()):,} of {plural(found.calls, 'tool call')} failed: {_rate(found)}.")
    if found.calls_in_scripts:
        lines.append(f"Scripts made {plural(found.calls_in_scripts, 'more call')}.")
    if found.searches:
        lines.append(f"Searches that led to no call: {found.searches_without_call:,} of {found.searches:,}.")
    if found.failed_requests:
        lines.append(f"The provider refused or never answered {plural(found.failed_requests, 'request')}.")
    rows = tuple((ERROR_TITLES[kind], n, percent(n / found.calls)) for kind, n in found.errors.items() if n)
    return Section("Reliability", tuple(lines), ("Error", ">Calls", ">Rate"), rows)


def _rate(found: Reliability) -> str:
    low, high = found.error_interval or (0, 1)
    return f"{found.error_rate:.1%} (95% interval {low:.1%} to {high:.1%})"


def money(totals: Totals) -> Section:
    rows = tuple(
        (m.model, m.turns, m.input_tokens, m.cache_read_tokens, m.output_tokens, dollars(m.usd)) for m in totals.models
    )
    lines = ["Reported usage at list prices, with cached tokens at the cached price."] if rows else []
    if any(spend.usd is None for spend in totals.models):
        lines.append("A model with no known price has no cost here.")
    if missing := totals.turns - totals.reported_turns:
        lines.append(f"Left out: {plural(missing, 'turn')} for which the provider reported no usage.")
    return Section("Money", tuple(lines), ("Model", ">Turns", ">Input", ">Cached", ">Output", ">Cost"), rows)


def savings(saved: Savings | None) -> Section:
    title = "Net saving from the gateway"
    if not saved:
        return Section(title)
    lines = [
        f"Estimated for {plural(saved.sessions, 'session')}, against what the client would have sent by itself.",
        f"Window: {_net(saved.net_window_tokens, f'{abs(saved.net_window_tokens):,} tokens')} by the end of a session.",
    ]
    headers: tuple[str, ...] = ("Saved (+) or added (-)", ">Window")
    if saved.sessions_with_turns:
        headers += (">Input, all turns",)
        over = f"over {plural(saved.sessions_with_turns, 'session')} with {plural(saved.extra_turns, 'extra turn')}"
        lines.append(f"Input: {_net(saved.net_input_tokens, f'{abs(saved.net_input_tokens):,} tokens')}, {over}.")
    else:
        lines.append("Extra turns and money need a recording or a transcript, so they are left out.")
    if saved.net_usd is not None:
        lines.append(f"Money: {_net(saved.net_usd, dollars(abs(saved.net_usd)).text)}.")
    rows = tuple(
        (name, signed(saved.window_tokens[line]), signed(saved.input_tokens[line]))[: len(headers)]
        for line, name in SAVING_TITLES.items()
        if line == "standing" or saved.window_tokens[line] or saved.input_tokens[line]
    )
    return Section(title, tuple(lines), headers, rows, limit=None)


def _net(amount: float, words: str) -> str:
    return f"{words} saved" if amount > 0 else f"no saving, {words} more" if amount else "no saving"


def comparison(sides: Sequence[Side]) -> Section:
    def per_turn(amount: float | None, totals: Totals) -> float | None:
        return amount / totals.reported_turns if amount is not None and totals.reported_turns else None

    measures: dict[str, Callable[[Totals], Cell]] = {
        "Sessions": lambda t: t.sessions,
        "Turns": lambda t: t.turns,
        "Base, median": lambda t: t.median_base_tokens,
        "First request, median": lambda t: t.median_first_turn_tokens,
        "Input per turn": lambda t: round(t.input_tokens / t.reported_turns) if t.reported_turns else None,
        "Cache hit rate": lambda t: percent(t.cache.hit_rate),
        "Cost per turn": lambda t: dollars(per_turn(t.usd, t) if all(m.usd is not None for m in t.models) else None),
        "Tool calls": lambda t: t.reliability.calls,
        "Error rate": lambda t: percent(t.reliability.error_rate),
        **{f"Errors: {name.lower()}": _errors_of(kind) for kind, name in ERROR_TITLES.items()},
        "Searches": lambda t: t.reliability.searches,
        "Searches with no call": lambda t: t.reliability.searches_without_call,
    }
    rows = tuple((name, *(measure(side.totals) for side in sides)) for name, measure in measures.items() if sides)
    lines = [f"No session matches {side.label!r}." for side in sides if not side.totals.sessions]
    if len(intervals := [found for side in sides if (found := side.totals.reliability.error_interval)]) == 2:
        overlap = max(low for low, _ in intervals) <= min(high for _, high in intervals)
        verdict = "overlap, so these samples don't tell them apart" if overlap else "don't overlap"
        lines.append(f"The error rates' 95% intervals {verdict}.")
    return Section("Side by side", tuple(lines), ("Measure", *(f">{side.label}" for side in sides)), rows, limit=None)


def _errors_of(kind: str) -> Callable[[Totals], Cell]:
    return lambda totals: totals.reliability.errors[kind]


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
    compared = [comparison(summary.comparison)]
    if len(bills := [(side.label, base_of(side.latest.bill)) for side in summary.comparison if side.latest]) == 2:
        stacks = [stack(f"{label}: latest base", bill, in_window=False) for label, bill in bills]
        compared.append(change_table(bills[0][1], bills[1][1]))
    elif latest:
        compared.append(category_table(stacks[0].label, latest, stacks[0].remark))
    parts = (
        *compared,
        _base(summary),
        _sessions(summary.windows),
        results(summary.heaviest_results),
        unused(summary.unused_tools),
        cache(totals),
        reliability(totals.reliability),
        savings(summary.savings),
        money(totals),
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
        figures.append(Figure("Base prompt", latest.bill.base_tokens, f"tokens, {latest.bill.item_basis}"))
    if totals.reported_turns:
        figures.append(Figure("Input", totals.input_tokens, "tokens, reported"))
        figures.append(Figure("Cache hit rate", percent(totals.cache.hit_rate).text, "of input, reported"))
    if calls := totals.reliability.calls:
        figures.append(Figure("Error rate", percent(totals.reliability.error_rate).text, f"of {plural(calls, 'call')}"))
    if totals.usd is not None:
        partly = any(spend.usd is None for spend in totals.models)
        figures.append(Figure("Cost", dollars(totals.usd).text, "of the priced models" if partly else "at list prices"))
    return tuple(figures)


def _curve(window: Window) -> Curve:
    return Curve(
        " · ".join(filter(None, (when(window.started), title_of(window.client), window.lane, window.session[:13]))),
        outlook(window),
        window.tokens,
        window.base_tokens,
        window.ceiling,
        tuple(compaction.turn - 1 for compaction in window.compactions),
        tuple(turn - 1 for turn in window.breaks),
    )
