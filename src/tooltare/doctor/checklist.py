"""Letting the user choose among the fixes, in one checklist."""

import shutil
from collections.abc import Callable, Sequence
from itertools import groupby

import questionary

from tooltare.doctor.checks import EVERY_CHECK
from tooltare.doctor.finding import Finding, count_fixes
from tooltare.doctor.view import by_kind, one_line, price, print_choice

SUBJECT_CHARS = 32
# Of the fixes that no evidence supports, the list starts with only the heaviest, so that it fits one screen.
OPTIONAL_ROWS = 10
_MORE = -1  # the value of the row that lists the others
_CAUTION = "(!) "
_SHOW_DIFFS, _BACK, _CANCEL = "Show the diffs", "Back to the list", "Cancel"
# Without evidence, nothing may be called unused.
_OPTIONAL_TITLES = {
    "unused-server": "servers",
    "unused-tools": "tools",
    "unused-builtin": "its own optional parts",
    "unused-skill": "skills",
    "unused-agent": "agents",
    "unused-plugin": "plugins",
}


def choose(
    offers: Sequence[Finding],
    ticked: Sequence[Finding],
    title_of: Callable[[str], str],
    show_diffs: Callable[[Sequence[Finding]], None],
    *,
    diffs_first: bool,
    everything: bool = False,
) -> list[Finding]:
    """The fixes that the user ticks and then confirms. Ctrl-C raises KeyboardInterrupt."""
    chosen = list(ticked)
    while True:
        positions = _tick(offers, chosen, [] if everything else _folded(offers, chosen), title_of)
        chosen = [offers[position] for position in positions if position != _MORE]
        if _MORE in positions:
            everything = True
            continue
        if not chosen:
            return []
        print_choice(chosen)
        if diffs_first:
            show_diffs(chosen)
        while (action := _next_action(len(chosen))) == _SHOW_DIFFS:
            show_diffs(chosen)
        if action != _BACK:
            return [] if action == _CANCEL else chosen


def _folded(offers: Sequence[Finding], ticked: Sequence[Finding]) -> list[Finding]:
    """The optional fixes that one row stands for, heaviest first. A ticked fix is never out of sight."""
    optional = sorted((finding for finding in offers if finding.optional), key=lambda finding: -finding.tokens)
    rest = [finding for finding in optional[OPTIONAL_ROWS:] if finding not in ticked]
    return rest if len(rest) > 1 else []


def _next_action(count: int) -> object:
    actions = [f"Apply {count_fixes(count)}", _SHOW_DIFFS, _BACK, _CANCEL]
    return questionary.select("Next:", actions, qmark="", erase_when_done=True).unsafe_ask()


def _tick(
    offers: Sequence[Finding], ticked: Sequence[Finding], folded: Sequence[Finding], title_of: Callable[[str], str]
) -> list[int]:
    """The positions in `offers` that the user ticks, with `_MORE` if they ask for the folded ones."""
    width = shutil.get_terminal_size().columns - 6  # the pointer and the box come first
    groups = by_kind([finding for finding in offers if not finding.optional])
    optional = sorted((one for one in offers if one.optional and one not in folded), key=lambda one: one.clients[0])
    groups += [group for _, own in groupby(optional, lambda one: one.clients[0]) for group in by_kind(list(own))]
    rows: list[questionary.Choice] = []
    for group in groups:
        first = group[0]
        several = len({finding.clients for finding in offers}) > 1 and not first.optional
        unproven = f"{title_of(first.clients[0])}, {_OPTIONAL_TITLES.get(first.check)}: tick those you don't use"
        rows.append(
            questionary.Separator(one_line(unproven if first.optional else EVERY_CHECK[first.check].title, width))
        )
        for finding in group:
            clients = f"({', '.join(finding.clients)}) " if several else ""
            subject = one_line(finding.subject, SUBJECT_CHARS)
            about = f"{clients}{_CAUTION if finding.caution else ''}{finding.evidence}"
            title = one_line(f"{price(finding):>7}  {subject:<{SUBJECT_CHARS}}  {about}", width)
            advice = one_line(f"{finding.caution} {finding.advice}".lstrip(), 2 * width)
            rows.append(questionary.Choice(title, offers.index(finding), checked=finding in ticked, description=advice))
    if folded:
        more = f"Tick this to list {len(folded):,} more, which save {price(folded[0])} or less each"
        rows += [questionary.Separator(" "), questionary.Choice(one_line(more, width), _MORE)]
    if any(finding.caution for finding in optional):
        legend = f"{_CAUTION}One of your files refers to it. Move to its row to see which."
        rows.append(questionary.Separator(one_line(legend, width)))
    question = questionary.checkbox(
        "Fixes, with the tokens that each saves per request",
        rows,
        qmark="",
        instruction="(space ticks, enter goes on)",
        erase_when_done=True,
    )
    return list(question.unsafe_ask())
