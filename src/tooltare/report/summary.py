"""The page of `tooltare report`: the finding, what filled the window, and the sessions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from tooltare.clients.registry import TERMINAL_NAMES, title_of
from tooltare.clients.transcripts import ContentKind
from tooltare.history.composition import Content
from tooltare.history.cuts import CutKind, CutSaving
from tooltare.history.missed import MissedCut
from tooltare.history.summary import Summary, Totals
from tooltare.history.windows import Window
from tooltare.report import comparison, sections
from tooltare.report.bill import stack, tree
from tooltare.report.view import (
    CONTENT_HEADERS,
    Amount,
    Bar,
    Cell,
    Clipped,
    Curve,
    Figure,
    Node,
    Page,
    Section,
    dollars,
    percent,
    signed,
    with_tilde,
    words,
)
from tooltare.text import plural

TITLE = "Where the window goes"
KIND_TITLES: dict[ContentKind, str] = {
    "base": "Base prompt",
    "reads": "File reads",
    "search": "Search",
    "shell": "Shell output",
    "web": "Web",
    "mcp": "MCP results",
    "agents": "Subagents' results",
    "tool_inputs": "Tool inputs",
    "messages": "Messages",
    "other": "Other",
}
_CUT_TITLES: dict[CutKind, str] = {
    "fit": "fit",
    "lane": "A lane",
    "doctor": "The doctor's fixes",
    "output_limit": "An output limit",
}
_SOURCES = {"recording": "recorded", "transcript": "from transcripts", "log": "from the gateway's log alone"}
SCREEN_LINES = 40
_SESSIONS_SHOWN = 3
_NEAR_CEILING = 0.8
_NAME_CHARS = 60


def page_of(summary: Summary, filters: Mapping[str, str]) -> Page:
    totals = summary.totals
    chosen = ", ".join(f"{name} {with_tilde(value)}" for name, value in filters.items())
    if not totals.sessions:
        advice = "There are no sessions yet. `tooltare record -- CLIENT` records one."
        unread = (sections.not_understood(summary.unread),) if summary.unread else ()
        return Page(TITLE, (f"No session matches {chosen}." if chosen else advice,), sections=unread)
    sources = ", ".join(f"{count:,} {_SOURCES[source]}" for source, count in totals.sources.items())
    scope = f"{plural(totals.sessions, 'session')} ({sources}), {plural(totals.turns, 'turn')}"
    details = sections.details(summary)
    whole = [
        _missed(summary.missed_cuts),
        _composition(summary),
        _cuts(summary.cuts),
        _contents(summary),
        _sessions(summary.windows, _SESSIONS_SHOWN if summary.windows[1:] else 0),
    ]
    page = Page(
        TITLE,
        (*_finding(summary), f"{scope}{chosen and f'; {chosen}'}."),
        _figures(totals),
        curves=tuple(map(_curve, summary.windows)),
        sections=(*(section for section in whole if section.rows), *details),
        max_lines=SCREEN_LINES,
        sparkline=len(summary.windows) == 1,
        closing=() if summary.next_steps else _nothing_to_do(summary),
        steps=tuple(advice.step for advice in summary.next_steps),
    )
    if latest := summary.latest:
        label = f"Latest request on record: {title_of(latest.session.client)}, {latest.bill.model}"
        page = replace(page, stacks=(stack(label, latest.bill),), tree=tree(latest.bill.items, {}, latest.bill.client))
    return _compared(page, summary) if summary.comparison else page


def _compared(page: Page, summary: Summary) -> Page:
    """The comparison comes first. What is about both sides together follows it, and a terminal leaves that out."""
    stacks, changes = comparison.base_changes(*summary.comparison)
    leading = (comparison.side_by_side(*summary.comparison), *filter(None, [changes]))
    return replace(
        page,
        lines=(*comparison.differences(*summary.comparison), *_first_missed(summary), page.lines[-1]),
        figures=(),
        stacks=stacks or page.stacks,
        sections=(*leading, *(replace(section, limit=0, leads=False) for section in page.sections)),
        sparkline=False,
    )


def _finding(summary: Summary) -> list[str]:
    named = sorted((share for share in summary.composition if share.kind != "other"), key=lambda share: -share.tokens)
    lines = []
    if top := [f"{_in_sentence(share.kind)} {share.share:.0%}" for share in named[:3] if share.share >= 0.005]:
        total = sum(share.tokens for share in summary.composition)
        lines.append(f"Of {total:,} input tokens: {', '.join(top)}.")
    near = sum((window.peak_share or 0) >= _NEAR_CEILING for window in summary.windows)
    if overflows := sections.overflow_words(summary.totals.reliability):
        lines.insert(0, overflows)
    elif near:
        lines.append(
            f"{near:,} of {plural(len(summary.windows), 'session')} passed {_NEAR_CEILING:.0%} of the ceiling."
        )
    return [*lines, *_first_missed(summary)]


def _first_missed(summary: Summary) -> list[str]:
    return [f"{missed.subject}: {missed.evidence} {missed.advice}" for missed in summary.missed_cuts[:1]]


def _nothing_to_do(summary: Summary) -> tuple[str, ...]:
    if not summary.cuts:
        return ()
    unknown = [cut.client for cut in summary.cuts if cut.itemised_sessions < cut.all_sessions / 2]
    if unknown and unknown[0] in TERMINAL_NAMES:
        return (
            "No cut of the conversation would have saved much. Few of these sessions itemise their base:",
            f"`tooltare measure -- {unknown[0]}` does, and says what would cut it.",
        )
    return ("No cut would have saved much on these sessions.",)


def _missed(missed: Sequence[MissedCut]) -> Section:
    rows = tuple((one.subject, one.evidence, one.advice) for one in missed)
    brief = f"The model has missed {plural(len(missed) - 1, 'more cut')} (--all)." if missed[1:] else ""
    return Section("Cuts that the model has missed", (), ("Cut", "Why", "What to do"), rows, 0, brief, leads=True)


def _cuts(cuts: Sequence[CutSaving]) -> Section:
    """A cut that changes nothing has no row."""
    rows = tuple(
        (
            _CUT_TITLES[cut.kind],
            title_of(cut.client),
            signed(cut.tokens),
            percent(cut.share),
            cut.extra_turn_tokens,
            cut.lost_cache_tokens,
            Amount(f"{cut.sessions:,} of {cut.all_sessions:,}", cut.sessions),
        )
        for cut in cuts
        if cut.sessions
    )
    partly = {title_of(cut.client): cut for cut in cuts if cut.itemised_sessions < cut.all_sessions}
    lines = []
    if known := [f"{cut.itemised_sessions:,} of {name}'s {cut.all_sessions:,}" for name, cut in partly.items()]:
        lines.append(f"A saving on the base counts only in sessions that itemise it: {', '.join(known)}.")
    if any(cut.kind == "fit" and cut.tokens < 0 for cut in cuts):
        lines.append(
            "Near the ceiling, fit clears old results in place of a compaction, so its requests can be larger."
        )
    headers = ("Cut", "Client", ">Net saving", ">Of its input", ">Extra requests", ">Lost cache", ">Sessions")
    return Section("What each cut would have saved (estimated)", tuple(lines), headers, rows, 0, leads=True)


def _in_sentence(kind: ContentKind) -> str:
    return KIND_TITLES[kind] if kind == "mcp" else KIND_TITLES[kind].lower()


def _figures(totals: Totals) -> tuple[Figure, ...]:
    partly = any(spend.usd is None for spend in totals.models)
    calls, reported = totals.reliability.calls, totals.reported_turns
    figures = (
        Figure("Base prompt", totals.median_base_tokens, f"tokens in the median session, {totals.base_basis}"),
        Figure("Peak", totals.median_peak_tokens, "tokens in the median session's largest request"),
        Figure("Cache hit rate", percent(totals.cache.hit_rate) if reported else None, "of input, reported"),
        Figure("Error rate", percent(totals.reliability.error_rate) if calls else None, f"of {plural(calls, 'call')}"),
        Figure("Cost", None if totals.usd is None else dollars(totals.usd), "at list prices" + ", in part" * partly),
    )
    return tuple(figure for figure in figures if figure.value is not None)


def _composition(summary: Summary) -> Section:
    shares = sorted((share for share in summary.composition if share.tokens), key=lambda share: -share.tokens)
    rows = tuple(
        (
            KIND_TITLES[share.kind],
            share.tokens,
            percent(share.share),
            Bar(share.tokens / shares[0].tokens, share.kind),
            Clipped(_heaviest(share.kind, summary.contents)),
        )
        for share in shares
    )
    headers = ("Kind", ">Input", ">Share", "", "Heaviest")
    return Section("What filled the window (estimated)", (), headers, rows, limit=None, leads=True)


def _heaviest(kind: ContentKind, contents: Sequence[Content]) -> str:
    if kind == "other":  # the few results among it would be mistaken for the whole
        return "reasoning, images, notices"
    return ", ".join([content.name.rpartition("/")[2] for content in contents if content.kind == kind][:4])


def _contents(summary: Summary) -> Section:
    total = sum(share.tokens for share in summary.composition)
    lines = []
    if summary.reread_input_tokens:
        again = f"{plural(summary.rereads, 'read')} of a file that was in the window already"
        lines.append(f"{again} took {summary.reread_input_tokens / total:.1%} of the input.")
    rows = tuple(map(_content_row, summary.contents))
    return Section("Heaviest files, programs and tools", tuple(lines), CONTENT_HEADERS, rows, 0, "".join(lines))


def _content_row(content: Content) -> tuple[Cell, ...]:
    again = content.rereads if content.kind == "reads" else None
    return _name(content), KIND_TITLES[content.kind], content.results, again, content.tokens, content.input_tokens


def _name(content: Content) -> str:
    """The end of a long path says most."""
    name = with_tilde(content.name)
    return name if len(name) <= _NAME_CHARS else "…/" + name[-_NAME_CHARS:].split("/", 1)[-1]


def _sessions(windows: Sequence[Window], limit: int) -> Section:
    rows = tuple(
        (
            _when(window.started),
            title_of(window.client) + (f" ({window.lane})" if window.lane else ""),
            Clipped(window.model),
            len(window.tokens),
            window.tokens[0],
            window.peak,
            percent(window.peak_share),
        )
        for window in windows
    )
    headers = ("Started", "Client", "Model", ">Turns", ">First", ">Peak", ">Of ceiling")
    return Section("Sessions", (), headers, rows, limit, opens_curves=True)


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"


def _curve(window: Window) -> Curve:
    about = (_when(window.started), title_of(window.client), window.lane, window.model, window.session[:13])
    return Curve(
        key=window.session,
        label=" · ".join(filter(None, about)),
        remark=_outlook(window),
        totals=window.tokens,
        bases=window.base_tokens or (window.first_base_tokens,),
        base_basis="" if window.base_tokens else "estimated",
        ceiling=window.ceiling,
        compactions=tuple(compaction.turn - 1 for compaction in window.compactions),
        breaks=tuple(turn - 1 for turn in window.breaks),
        overflows=tuple(turn - 1 for turn in window.overflows),
        segments=tuple(Node(KIND_TITLES[s.kind], s.tokens, s.kind) for s in window.last_composition if s.tokens),
        contents=tuple(tuple(map(words, _content_row(content))) for content in window.contents),
    )


def _outlook(window: Window) -> str:
    """How one session's window filled, in a sentence or two."""
    first, last = window.tokens[0], window.tokens[-1]
    said = f"{first:,} to {last:,} tokens ({window.basis}) in {plural(len(window.tokens), 'turn')}."
    if window.overflows:
        said += f" Turn {window.overflows[0]:,} did not fit in the window."
    elif window.turns_left is not None:
        said += f" At {window.growth:+,} a turn, about {plural(window.turns_left, 'turn')} before the ceiling."
    elif not window.ceiling:
        said += " The ceiling is unknown: give it with --ceiling."
    if window.compactions:
        said += f" {plural(len(window.compactions), 'compaction')}; the last left {window.compactions[-1].floor:,}."
    return said
