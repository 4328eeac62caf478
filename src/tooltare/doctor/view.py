"""Findings and fixes in the terminal. Without `--all`, each view fits one screen."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.text import Text

from tooltare.clients.registry import TERMINAL_NAMES
from tooltare.doctor.checks import EVERY_CHECK
from tooltare.doctor.finding import Finding, count_fixes, total_saving
from tooltare.doctor.run import DoctorRun
from tooltare.history.tally import Evidence
from tooltare.measure.advisor import Situation
from tooltare.report.terminal import console, plain
from tooltare.text import first_few, printable

if TYPE_CHECKING:
    from tooltare.doctor.fixing import FixOutcome, FixReport

SCREEN_LINES = 32  # of 40, which leaves room for the next steps
INDENT = 9  # the width of the column of figures
CHOICE_LINES = 21
PROBLEMS_SHOWN = 3
URGENT = ("missed-cut", "lowered-risk", "broken-server")  # they have no price, but matter more than tokens


def price(*findings: Finding) -> str:
    tokens = total_saving(findings)
    return f"{'~' if any(finding.estimated for finding in findings) else ''}{tokens:,}" if tokens else "-"


def one_line(text: str, width: int) -> str:
    line = Text(printable(text).replace("\n", " ").replace("\t", " "))
    line.truncate(width, overflow="ellipsis")
    return line.plain


def by_kind(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The findings of each check. The urgent come first, then the heaviest."""
    groups: dict[str, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: -finding.tokens):
        groups[finding.check].append(finding)
    return sorted(groups.values(), key=lambda group: (group[0].check not in URGENT, -_weight(group)))


def _heaviest_client(findings: Sequence[Finding]) -> list[Finding]:
    """A request goes to one client, so the figures of several clients are never added."""
    names = dict.fromkeys(finding.clients[0] for finding in findings)
    own = ([finding for finding in findings if finding.clients[0] == name] for name in names)
    return max(own, key=total_saving, default=[])


def _weight(group: Sequence[Finding]) -> int:
    return total_saving(_heaviest_client(group))


def print_findings(
    run: DoctorRun, findings: Sequence[Finding], situations: Sequence[Situation], *, everything: bool
) -> None:
    """`findings` includes the optional ones, which are only summed up."""
    out = console()
    histories = run.histories()
    if not histories:
        out.print("No agent client is set up here, so there is nothing to check.")
        return
    lines = [line for name, evidence in histories.items() for line in _summary(run, name, evidence, findings)]
    lines += _overflows(situations)
    for line in lines:
        out.print(line)
    groups = by_kind([finding for finding in findings if not finding.optional])
    if not groups:
        out.print("No findings.")
    elif everything:
        for group in groups:
            out.print("", _heading(group), sep="\n")
            for finding in group:
                _print_whole(finding, len(histories) > 1)
    else:
        used = sum(len(line.wrap(out, out.width)) for line in lines)
        _print_groups(groups, SCREEN_LINES - used - 3)
    if everything:
        _print_optional(run, [finding for finding in findings if finding.optional])
    if groups:
        more = "" if everything else " --all shows every finding."
        out.print(
            "", plain(f"Figures are tokens per request (~ is estimated), and can overlap.{more}", "dim"), sep="\n"
        )


def _summary(run: DoctorRun, name: str, evidence: Evidence, findings: Sequence[Finding]) -> Iterator[Text]:
    """What can be saved in one client, and what that rests on."""
    safe = run.safe_fixes[name]
    own = [finding for finding in findings if name in finding.clients]
    choices = len({(one.subject, one.advice) for one in own if one.fix and not one.safe and not one.optional})
    saving = f"{price(*safe)} tokens per request can be saved with {count_fixes(len(safe))}" if safe else ""
    undecided = f"{count_fixes(choices)} {'more ' * bool(saving)}for you to judge" if choices else ""
    headline = ", and ".join(filter(None, (saving, undecided))) or "nothing for the doctor to fix"
    yield plain(f"{run.title(name)}: {headline}.", "bold")
    history = f"{evidence}" if evidence.sessions else "No sessions"
    if not evidence.enough:
        history += " to judge use by" if not evidence.sessions else ", too few to call anything unused"
    if optional := [finding for finding in own if finding.optional]:
        history += f". With --fix you can tick what you know you don't use ({price(*optional)})"
    if evidence.sessions or optional:
        yield plain(f"  {history}.")


def print_overflows(situations: Sequence[Situation]) -> None:
    for line in _overflows(situations):
        console().print(line)


def _overflows(situations: Sequence[Situation]) -> list[Text]:
    """A line for each client whose base is over its ceiling."""
    lines = []
    for one in situations:
        if one.client and one.excess:
            size = f"{'at least ' if one.partial else ''}{sum(item.tokens for item in one.items):,}"
            room = f"{one.ceiling:,}" + (f", with {one.reserved:,} kept for the reply" if one.reserved else "")
            sent = f"{one.client.title} sends {size} tokens in all"
            lines.append(plain(f"{sent}: {one.excess:,} over its ceiling of {room}.", "bold red"))
    return lines


def _heading(group: Sequence[Finding]) -> Text:
    first = group[0]
    figure = price(*_heaviest_client(group)) if first.per == "request" else price(first)
    per = "" if first.per == "request" else f", per {first.per}"
    title = plain(f"{figure:>7}  {EVERY_CHECK[first.check].title} ({len(group)}{per})", "bold")
    return title + plain(f"  {first.check}", "cyan")


def _print_groups(groups: Sequence[Sequence[Finding]], room: int) -> None:
    """Each kind gets a line. The first kinds get their evidence and fix too, as far as there is room."""
    out = console()
    out.print()
    shown = groups[: max(room - 1, 1)] if len(groups) > room else groups
    room -= len(shown) + (len(shown) < len(groups))
    width = out.width - INDENT
    for group in shown:
        first = group[0]
        subjects = first_few(list(dict.fromkeys(finding.subject for finding in group)), 5)
        advice = re.sub(r":\n.*", " (see --all).", first.advice, flags=re.S)
        details = [plain(one_line(f"{first.subject}: {first.evidence}", 2 * width - 20))]
        details.append(plain(one_line(f"Fix: {advice}", 2 * width - 20), "green" * bool(first.fix)))
        if len(group) > 1:
            details.insert(0, plain(one_line(subjects, width)))
        lines = [line for detail in details for line in detail.wrap(out, width)]
        heading = _heading(group)
        if len(lines) <= room:
            room -= len(lines)
        else:
            heading, lines, room = heading + plain(one_line(f"  {subjects}", width), "dim"), [], 0
        out.print(heading, no_wrap=True, overflow="ellipsis")
        for line in lines:
            line.rstrip()
            out.print(Text(" " * INDENT) + line)
    if rest := groups[len(shown) :]:
        out.print(plain(one_line(f"{'':{INDENT}}And {first_few([group[0].check for group in rest], 4)}", out.width)))


def _print_whole(finding: Finding, with_clients: bool) -> None:
    out = console()
    clients = plain(f"  ({', '.join(finding.clients)})" if with_clients else "", "cyan")
    out.print(plain(f"{price(finding):>7}  {finding.subject}") + clients, soft_wrap=True)
    advice, _, snippet = finding.advice.partition("\n")
    words = Text("\n").join([plain(finding.evidence), plain(f"Fix: {advice}", "green" if finding.fix else "")])
    out.print(Padding(words, (0, 0, 0, INDENT + 2), expand=False))
    for line in snippet.splitlines():  # unwrapped, so that it can be pasted
        out.print(plain(f"{'':{INDENT + 4}}{line}"), soft_wrap=True)


def _print_optional(run: DoctorRun, optional: Sequence[Finding]) -> None:
    out = console()
    for name in dict.fromkeys(finding.clients[0] for finding in optional):
        out.print(
            "", plain(f"{run.title(name)}: what `--fix --only NAME` can turn off if you don't use it", "bold"), sep="\n"
        )
        for group in by_kind([finding for finding in optional if finding.clients[0] == name]):
            names = ", ".join(f"{finding.subject} ({price(finding)})" for finding in group)
            out.print(Padding(plain(f"{group[0].check.removeprefix('unused-')}s: {names}"), (0, 0, 0, 2), expand=False))


def print_choice(chosen: Sequence[Finding], *, everything: bool = False) -> None:
    """The fixes that are about to be made, with the plan of each split."""
    out = console()
    groups = by_kind(chosen)
    previews = [finding.fix.preview for finding in chosen if finding.fix and finding.fix.preview]
    for group in groups:
        subjects = first_few(list(dict.fromkeys(finding.subject for finding in group)), 5)
        line = f"{price(*_heaviest_client(group)):>7}  {EVERY_CHECK[group[0].check].title}: {subjects}"
        out.print(plain(one_line(line, out.width)))
    own = _heaviest_client(chosen)
    if total_saving(own) < sum(finding.tokens for finding in own):
        out.print(plain(f"{price(*own):>7}  in all, since some of these fixes save the same tokens"))
    for preview in previews:
        room = len(preview) if everything else max((CHOICE_LINES - len(groups)) // len(previews), 4)
        lines = (
            list(preview) if len(preview) <= room else [*preview[: room - 1], f"  and {len(preview) - room + 1} more"]
        )
        out.print("", plain(lines[0]), *(plain(one_line(line, out.width)) for line in lines[1:]), sep="\n")
    out.print()


def print_fix_reports(run: DoctorRun, reports: Sequence["FixReport"], *, interrupted: bool) -> None:
    out = console()
    outcomes = [outcome for report in reports for outcome in report.fixes]
    if interrupted:
        out.print("\nInterrupted. Whatever was not yet verified has been taken back.")
    for report in reports:
        if verdict := _verdict(report):
            out.print(plain(f"{run.title(report.client)}: {verdict}", "bold"))
        if applied := [outcome for outcome in report.fixes if outcome.applied]:
            out.print(plain(one_line(f"  Kept {count_fixes(len(applied))}: {_subjects(applied)}", out.width)))
        problems = [outcome for outcome in report.fixes if outcome.needs_telling]
        for one in problems[:PROBLEMS_SHOWN]:
            out.print(plain(one_line(f"  {one.state.capitalize()}: {one.subject}. {one.reason}", 2 * out.width - 20)))
        if rest := problems[PROBLEMS_SHOWN:]:
            out.print(plain(one_line(f"  Also not kept: {_subjects(rest)}", out.width)))
        for note in report.notes:
            out.print(plain(f"  {note}"))
    if any(outcome.applied for outcome in outcomes):
        out.print("`tooltare undo` takes all of it back, and `tooltare undo --fix NAME` one fix.")
        client = next(report.client for report in reports if any(outcome.applied for outcome in report.fixes))
        check = f"tooltare eval tasks.toml --try none -- {client if client in TERMINAL_NAMES else 'CLIENT'}"
        out.print(f"To check the agent's work, run `{check}`.")
        out.print("Compare its passes with a run from before these edits, or after `tooltare undo`.")
    else:
        out.print("Nothing was changed.")


def print_undecided(left: Sequence[Finding]) -> None:
    """What `--yes` left for the user, with the command that makes the heaviest of them."""
    if left:
        out, first = console(), left[0]
        subjects = first_few([f"{finding.subject} ({price(finding)})" for finding in left], 3)
        out.print(plain(one_line(f"--yes leaves {count_fixes(len(left))} to you: {subjects}.", out.width)))
        out.print(
            plain(
                f"Choose in `tooltare doctor --fix`, or name them: `tooltare doctor --fix --yes --only {first.check}`."
            )
        )


def _subjects(outcomes: Sequence["FixOutcome"]) -> str:
    return first_few(list(dict.fromkeys(outcome.subject for outcome in outcomes)))


def _verdict(report: "FixReport") -> str:
    applied = [outcome for outcome in report.fixes if outcome.applied]
    if not report.before or report.after is None or report.before == report.after:
        if applied:
            return f"a saving of {report.predicted:,} tokens per request is predicted. It was not measured."
        return "no fix was made." if report.notes or any(one.needs_telling for one in report.fixes) else ""
    saved = report.before - report.after
    change = f"{abs(saved) / report.before:.0%} {'less' if saved > 0 else 'more'}"
    return f"the base went from {report.before:,} to {report.after:,} tokens ({report.basis}), {change}."
