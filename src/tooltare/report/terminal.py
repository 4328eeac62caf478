"""The console and the table that every terminal view uses, and the printing of a `Page`.

Markup, emoji codes and highlighting are off, and cells pass through `plain`, so a server's words stay text.
"""

from collections.abc import Sequence
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tooltare.measure.advisor import NextStep
from tooltare.report.view import Bar, Cell, Clipped, Curve, Page, Section, words
from tooltare.text import printable

BAR_WIDTH = 14
_LEVELS = "▁▂▃▄▅▆▇█"


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(value: object, style: str = "") -> Text:
    return Text(printable(f"{value:,}" if type(value) is int else str(value)), style=style)


def table(*headers: str) -> Table:
    """A header that starts with `>` aligns its column to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="bold")
    for header in headers:
        right = header.startswith(">")
        grid.add_column(header.removeprefix(">"), justify="right" if right else "left", no_wrap=right, overflow="fold")
    return grid


def print_page(page: Page, *, everything: bool = False) -> None:
    """Each table is cut to its first rows, unless `everything` is set."""
    out = console()
    while page.max_lines and not everything and _height(out, page) > page.max_lines and (less := _shortened(page)):
        page = less
    _print_page(out, page, everything=everything)


def _height(out: Console, page: Page) -> int:
    with out.capture() as captured:
        _print_page(out, page, everything=False)
    return captured.get().count("\n")


def _shortened(page: Page) -> Page | None:
    """Without its last table that is only shown in part, or else without its first brief. None if it has neither."""
    tables = [section for section in reversed(page.sections) if section.limit]
    if not (gone := next(iter(tables or [section for section in page.sections if section.brief]), None)):
        return None
    return replace(page, sections=tuple(section for section in page.sections if section is not gone))


def _print_page(out: Console, page: Page, *, everything: bool) -> None:
    _print_lines(out, page.origin, "")
    for line in page.lines:
        out.print(plain(line, "bold"))
    for curve in page.curves[:1] if page.sparkline or everything else ():
        out.print("", plain(f"Window per turn: {curve.label}", "bold cyan"), sep="\n")
        out.print(_sparkline(curve, out.width), plain(curve.remark), "", sep="\n")
    for section in page.sections:
        if everything or section.limit != 0:
            _print_section(out, section, None if everything else section.limit)
            out.print()
    for section in () if everything else page.sections:
        if section.brief and section.limit == 0:
            out.print(plain(section.brief), no_wrap=True, overflow="ellipsis")
    _print_lines(out, page.closing, "bold")
    _print_lines(out, page.notes, "dim")
    _print_lines(out, page.warnings, "yellow")
    print_steps(page.steps, out)


def print_steps(steps: Sequence[NextStep], out: Console | None = None) -> None:
    """A command is never wrapped, so that it can be copied. Where it is long, its reason goes on the next line."""
    if not steps:
        return
    out = out or console()
    basis = "estimated; + means at least" if any(step.at_least for step in steps) else "estimated"
    legend = f", with the tokens that each saves per request ({basis})" if any(step.tokens for step in steps) else ""
    out.print("", plain(f"Next steps{legend}", "bold cyan"), sep="\n")
    figures = [f"{step.tokens:,}{'+' if step.at_least else ''}" if step.tokens else "" for step in steps]
    left = max(map(len, figures)) + 2

    def fits(step: NextStep, column: int) -> bool:
        return len(step.command) + 2 <= column <= out.width - left - 2 - len(step.reason)

    # The reasons start in one column: the one at which most of them fit beside their commands.
    column = max(sorted(len(step.command) + 2 for step in steps), key=lambda at: sum(fits(s, at) for s in steps))
    for step, figure in zip(steps, figures, strict=True):
        gap = " " * (column - len(step.command)) if fits(step, column) else "\n" + " " * (left + 4)
        out.print(plain(f"{figure:>{left}}  ") + plain(step.command, "bold") + plain(gap + step.reason), soft_wrap=True)


def _print_lines(out: Console, lines: tuple[str, ...], style: str) -> None:
    for line in lines:
        out.print(plain(line, style), soft_wrap=True)


def _sparkline(curve: Curve, width: int) -> Text:
    """Scaled to the session's own peak. Where turns outnumber columns, a column shows the largest of its turns."""
    each = -(-len(curve.totals) // width)
    peaks = [max(curve.totals[at : at + each]) for at in range(0, len(curve.totals), each)]
    levels = (_LEVELS[max(peak, 0) * (len(_LEVELS) - 1) // max(*peaks, 1)] for peak in peaks)
    return Text("".join(levels), style="cyan")


def _print_section(out: Console, section: Section, limit: int | None) -> None:
    """A section with no sentence has its title over its first column, which saves a line."""
    rows, headers = section.rows[:limit], section.headers
    repeats = headers and not section.lines and section.title == f"{headers[0]}s"
    title = (headers[0] if repeats else section.title) + (
        f" ({len(rows):,} of {len(section.rows):,}; --all)" if rows != section.rows else ""
    )
    if section.lines:
        out.print(plain(title, "bold cyan"), *map(plain, section.lines), sep="\n")
    if rows:
        grid = table(*map(printable, headers if section.lines else (title, *headers[1:])))
        for row in rows:
            grid.add_row(*map(_cell, row))
        if any(isinstance(cell, Clipped) for cell in rows[0]):  # that cell gives way, so the others need not wrap
            for column, cell in zip(grid.columns, rows[0], strict=True):
                column.no_wrap = not isinstance(cell, Clipped)
        out.print(grid)


def _cell(cell: Cell) -> Text:
    if isinstance(cell, Bar):
        eighths = round(min(max(cell.share, 0), 1) * BAR_WIDTH * 8)
        return Text("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip(), style="cyan", no_wrap=True)
    text = plain(words(cell))
    if isinstance(cell, Clipped):
        text.no_wrap, text.overflow = True, "ellipsis"
    return text
