"""The console and the table that every terminal view uses.

Markup, emoji codes and highlighting are off, and cells pass through `plain`, so a server's words stay text.
"""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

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
