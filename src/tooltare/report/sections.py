"""The sections of a report that follow its findings. A terminal shows each as one line, unless it is given `--all`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tooltare.clients.registry import title_of
from tooltare.history.base import base_of
from tooltare.history.calls import Reliability, Weight
from tooltare.history.savings import FitSavings, Savings
from tooltare.history.summary import NotUnderstood, Summary, Totals
from tooltare.report.bill import TITLES, category_table, item_table
from tooltare.report.view import Cell, Clipped, Section, dollars, percent, signed, with_tilde
from tooltare.text import plural

ERROR_TITLES = {
    "unknown_tool": "Unknown tool",
    "bad_arguments": "Bad arguments",
    "refused": "Refused",
    "server_error": "Server error",
    "tool_error": "The tool's own",
    "call_as_text": "Left as text",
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


def details(summary: Summary) -> list[Section]:
    """Those that have anything to say."""
    sections = (
        *_latest(summary),
        _unused(summary),
        _results(summary.heaviest_results),
        _reliability(summary.totals.reliability),
        _errors_by_tool(summary.totals.reliability),
        _gateway_saving(summary.savings),
        _fit_saving(summary.fit),
        _cache(summary.totals),
        _money(summary.totals),
        not_understood(summary.unread),
    )
    return [replace(section, limit=0) for section in sections if section and (section.lines or section.rows)]


def _latest(summary: Summary) -> list[Section]:
    if not (latest := summary.latest):
        advice = "No request is on record item by item. `tooltare measure -- CLIENT` itemises the base."
        return [Section("Base prompt", (advice,), brief=advice)]
    bill, base = latest.bill, base_of(latest.bill)
    lines = [f"{bill.base_tokens:,} tokens ({bill.item_basis})."]
    if bill.basis == "reported":
        ours = bill.without_reported().total_tokens
        lines.append(f"The request's items come to {ours:,}, and the provider reported {bill.total_tokens:,}.")
    largest = sorted(base.by_category().items(), key=lambda pair: -pair[1])[:3]
    parts = ", ".join(f"{TITLES[category]} {tokens:,}" for category, tokens in largest)
    brief = f"Latest base: {bill.base_tokens:,} ({bill.item_basis}). {parts}."
    items = item_table("Base prompt", base, " ".join(lines), *bill.notes)
    return [category_table("Latest request", bill), replace(items, brief=brief)]


def _unused(summary: Summary) -> Section | None:
    if not (tools := summary.unused_tools):
        return None
    rows = tuple((_source(t.category, t.source), t.name, t.tokens, t.sessions, t.turns, t.paid_tokens) for t in tools)
    paid = f"{plural(len(tools), 'tool')} took {sum(tool.paid_tokens for tool in tools):,} input tokens"
    scope = f"{summary.itemised_sessions:,} of {plural(summary.totals.sessions, 'session')}"
    line = f"{paid}, cached or not (estimated), in the {scope} whose base is known item by item."
    heaviest = (f"{t.source}.{t.name}" if t.category == "mcp_tools" else t.name for t in tools[:3])
    brief = f"Never called: {paid}. Most: {', '.join(heaviest)}."
    headers = ("Source", "Tool", ">Tokens", ">Sessions", ">Turns", ">Paid")
    return Section("Paid for and never called", (line,), headers, rows, brief=brief)


def _source(category: str, source: str) -> str:
    return source if category == "mcp_tools" else with_tilde(title_of(source))


def _results(weights: Sequence[Weight]) -> Section:
    rows = tuple((weight.tool, weight.calls, weight.tokens, weight.largest, weight.basis) for weight in weights)
    return Section("Heaviest tool results", (), ("Tool", ">Results", ">Tokens", ">Largest", "Basis"), rows)


def _reliability(found: Reliability) -> Section:
    lines, briefs = [], []
    if found.error_interval:
        failed = f"{sum(found.errors.values()):,} of {plural(found.calls, 'tool call')} failed"
        low, high = found.error_interval
        lines.append(f"{failed}: {found.error_rate:.1%} (95% interval {low:.1%} to {high:.1%}).")
        briefs.append(f"{failed} ({found.error_rate:.1%}).")
    if found.unknown_outcomes:
        unknown = plural(found.unknown_outcomes, "call")
        lines.append(f"Left out: {unknown} whose outcome no source shows, such as a command that was still running.")
        briefs.append(f"Left out: {unknown} of unknown outcome.")
    if found.cancelled:
        lines.append(f"Left out: {plural(found.cancelled, 'call')} that the user declined or stopped.")
    if found.calls_in_scripts:
        lines.append(f"Scripts made {plural(found.calls_in_scripts, 'more call')}.")
    if found.searches:
        lines.append(f"Searches that led to no call: {found.searches_without_call:,} of {found.searches:,}.")
    if failed_requests := found.failed_requests - found.overflowed_requests:
        lines.append(f"The provider refused or never answered {plural(failed_requests, 'request')}.")
        briefs.append(f"{plural(failed_requests, 'request')} failed.")
    lines += filter(None, [overflow_words(found)])
    rows = tuple((ERROR_TITLES[kind], n, percent(n / found.calls)) for kind, n in found.errors.items() if n)
    return Section("Reliability", tuple(lines), ("Error", ">Calls", ">Rate"), rows, brief=" ".join(briefs))


def overflow_words(found: Reliability) -> str:
    ends = ((found.overflowed_requests, "refused as too long"), (found.cut_requests, "silently cut by the server"))
    said = [f"{plural(count, 'request')} {'was' if count == 1 else 'were'} {end}" for count, end in ends if count]
    return f"{', and '.join(said)}." if said else ""


def _errors_by_tool(found: Reliability) -> Section:
    rows = tuple(
        (t.tool, t.calls, t.failed, percent(t.failed / t.calls), ERROR_TITLES[max(t.errors, key=t.errors.__getitem__)])
        for t in found.by_tool
    )
    worst = [f"{tool.tool} {tool.failed:,} of {tool.calls:,}" for tool in found.by_tool[:3]]
    if as_text := found.errors["call_as_text"]:
        worst.insert(0, f"{as_text:,} left as text in the reply")
    headers = ("Tool", ">Calls", ">Failed", ">Rate", "Most often")
    lines = (f"{plural(as_text, 'call')} reached no tool, being left as text.",) if as_text else ()
    return Section("Errors by tool", lines, headers, rows, brief=f"Most failures: {', '.join(worst)}.")


def _gateway_saving(saved: Savings | None) -> Section:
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
    net, unit = saved.net_window_tokens, "tokens of a session's window"
    if saved.sessions_with_turns:
        net, unit = saved.net_input_tokens, "input tokens"
    brief = f"{title}: {_net(net, f'{abs(net):,} {unit}')} (estimated)."
    return Section(title, tuple(lines), headers, rows, brief=brief)


def _fit_saving(saved: FitSavings | None) -> Section | None:
    if not saved:
        return None
    net = _net(saved.net_tokens, f"{abs(saved.net_tokens):,} input tokens")
    line = f"Net saving from fit: {net} in {plural(saved.turns, 'turn')} ({saved.basis})."
    rows: tuple[tuple[Cell, ...], ...] = (
        ("The requests as the client sent them", saved.came_tokens),
        ("As the model got them", -saved.sent_tokens),
        (f"{plural(saved.hidden_rounds, 'extra round')} that fit added", -saved.hidden_tokens),
        ("Read again, because fit changed the cached prefix", -saved.lost_cache_tokens),
    )
    return Section("Net saving from fit", (line,), ("Part", ">Tokens"), rows, brief=line, sortable=False)


def _net(amount: float, words: str) -> str:
    return f"{words} saved" if amount > 0 else f"no saving, {words} more" if amount else "no saving"


def _cache(totals: Totals) -> Section:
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


def _money(totals: Totals) -> Section:
    rows = tuple(
        (m.model, m.turns, m.input_tokens, m.cache_read_tokens, m.output_tokens, dollars(m.usd)) for m in totals.models
    )
    lines = ["Reported usage at list prices, with cached tokens at the cached price."] if rows else []
    if any(spend.usd is None for spend in totals.models):
        lines.append("A model with no known price has no cost here.")
    if missing := totals.turns - totals.reported_turns:
        lines.append(f"Left out: {plural(missing, 'turn')} for which the provider reported no usage.")
    cost = "No model here has a list price" if totals.usd is None else f"{dollars(totals.usd).text} at list prices"
    partly = " for the priced models" if totals.usd is not None and any(m.usd is None for m in totals.models) else ""
    brief = f"{cost}{partly}. The cache supplied {percent(totals.cache.hit_rate).text} of the input." if rows else ""
    headers = ("Model", ">Turns", ">Input", ">Cached", ">Output", ">Cost")
    return Section("Money", tuple(lines), headers, rows, brief=brief)


def not_understood(unread: Sequence[NotUnderstood]) -> Section:
    if not unread:
        return Section("Not understood")
    files = {entry.file for entry in unread if not entry.rows}
    skipped = sum(entry.rows for entry in unread)
    counts = " and ".join(plural(n, noun) for n, noun in ((len(files), "file"), (skipped, "row")) if n)
    rows = tuple(
        (Clipped(with_tilde(entry.file)), entry.reason, entry.rows or None, entry.line or None) for entry in unread
    )
    line = (
        f"The figures here leave out {counts}. The doctor does not take such history for proof that a tool is unused."
    )
    first = max(unread, key=lambda entry: (not entry.rows, entry.rows))
    brief = f"Not understood: {counts} (--all). {Path(first.file).name}: {first.reason}."
    return Section("Not understood", (line,), ("File", "Reason", ">Rows", ">First at line"), rows, brief=brief)
