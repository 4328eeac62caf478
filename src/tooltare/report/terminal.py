"""The console and the table that every terminal view uses.

Markup, emoji codes and highlighting are off, and cells pass through `plain`, so a server's words stay text.
"""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tooltare.report.view import Curve, Page, Section, Stack, words
from tooltare.text import printable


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


def bar(share: float, width: int = 20) -> Text:
    eighths = round(min(max(share, 0), 1) * width * 8)
    return Text("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip(), style="cyan", no_wrap=True)


# MERGED: A `Page` in the terminal.

ROWS = 5
BAR_WIDTH = 30
_LEVELS = "▁▂▃▄▅▆▇█"


def print_page(page: Page, *, everything: bool = False) -> None:
    out = console()
    for line in page.lines:
        out.print(plain(line, "bold"))
    for stack in page.stacks:
        _print_stack(out, stack)
    for curve in page.curves[:1]:
        out.print("", plain(f"Window per turn: {curve.label}", "bold cyan"), sep="\n")
        out.print(_sparkline(curve, out.width), plain(curve.remark), sep="\n")
    for section in page.sections:
        _print_section(out, section, len(section.rows) if everything or section.whole else ROWS)


def _print_stack(out: Console, stack: Stack) -> None:
    out.print("", plain(stack.label, "bold cyan"), sep="\n")
    used = [segment for segment in stack.segments if segment.category not in ("left", "reserved")]
    grid = table("Category", ">Tokens", "")
    for segment in used:
        grid.add_row(
            plain(segment.name), plain(segment.tokens), bar(segment.tokens / max(s.tokens for s in used), BAR_WIDTH)
        )
    out.print(grid, plain(stack.remark), sep="\n")


def _sparkline(curve: Curve, width: int) -> Text:
    """Scaled to the session's own peak. Where turns outnumber columns, a column shows the largest of its turns."""
    each = -(-len(curve.totals) // width)
    peaks = [max(curve.totals[at : at + each]) for at in range(0, len(curve.totals), each)]
    levels = (_LEVELS[max(peak, 0) * (len(_LEVELS) - 1) // max(*peaks, 1)] for peak in peaks)
    return Text("".join(levels), style="cyan")


def _print_section(out: Console, section: Section, rows: int) -> None:
    out.print("", plain(section.title, "bold cyan"), *map(plain, section.lines), sep="\n")
    if section.rows:
        grid = table(*(plain(header).plain for header in section.headers))
        for row in section.rows[:rows]:
            grid.add_row(*(plain(words(cell)) for cell in row))
        out.print(grid)
    if len(section.rows) > rows:
        out.print(plain(f"and {len(section.rows) - rows:,} more (--all)", "dim"))
