"""What a report shows, in words and figures, before it is drawn in a terminal or on a page."""

import os
from dataclasses import dataclass, replace
from typing import NamedTuple

from tooltare.measure.advisor import NextStep


class Amount(NamedTuple):
    """A cell that reads as text and sorts as a number."""

    text: str
    size: float | None = None


class Bar(NamedTuple):
    """A cell that is drawn as a bar."""

    share: float  # of the full width
    category: str = ""  # gives it its colour on a page


class Clipped(str):
    """A cell that a terminal cuts to one line."""


type Cell = str | int | Amount | Bar | None  # None is a figure that is not known

UNKNOWN = Amount("–")
NARROW_CHARS = 56
TERMINAL_ROWS = 5
CONTENT_HEADERS = ("File, program or tool", "Kind", ">Results", ">Read again", ">Size", ">Input")


@dataclass(frozen=True)
class Section:
    """A few sentences and a table."""

    title: str
    lines: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()  # one that starts with `>` is over numbers
    rows: tuple[tuple[Cell, ...], ...] = ()
    limit: int | None = TERMINAL_ROWS  # the rows that a terminal shows without `--all`; None for all
    brief: str = ""  # one line that a terminal shows in place of a section whose limit is 0
    leads: bool = False  # a page draws it before the pictures
    sortable: bool = True  # False where the rows of one column are in different units
    opens_curves: bool = False  # each row opens the curve at its position

    @property
    def narrow(self) -> bool:
        """Whether it fits beside another."""
        columns = zip(self.headers, *self.rows, strict=True)
        return sum(max(len(words(cell)) + 3 for cell in column) for column in columns) <= NARROW_CHARS


@dataclass(frozen=True)
class Figure:
    label: str
    value: Cell
    remark: str = ""


@dataclass(frozen=True)
class Node:
    """A box of the treemap, or a segment of a bar."""

    name: str
    tokens: int
    category: str
    detail: str = ""
    children: tuple["Node", ...] = ()


@dataclass(frozen=True)
class Stack:
    """A bar that is divided into segments."""

    label: str
    remark: str
    segments: tuple[Node, ...]


@dataclass(frozen=True)
class Curve:
    """The chart of one session's window, and what filled it."""

    key: str  # names it in the page's address
    label: str
    remark: str
    totals: tuple[int, ...]
    bases: tuple[int, ...]
    base_basis: str
    ceiling: int | None
    compactions: tuple[int, ...]  # positions among the turns
    breaks: tuple[int, ...]
    overflows: tuple[int, ...]
    segments: tuple[Node, ...]  # what its last request held
    contents: tuple[tuple[str, ...], ...]  # its heaviest files, programs and tools, under `CONTENT_HEADERS`


@dataclass(frozen=True)
class Page:
    """One whole view. A terminal leaves out the figures, the stacks and the tree."""

    title: str
    lines: tuple[str, ...] = ()
    figures: tuple[Figure, ...] = ()
    stacks: tuple[Stack, ...] = ()
    tree: Node | None = None
    curves: tuple[Curve, ...] = ()
    sections: tuple[Section, ...] = ()
    max_lines: int | None = None  # a terminal leaves sections out to keep to this, unless it is given `--all`
    sparkline: bool = False  # a terminal draws the first curve
    closing: tuple[str, ...] = ()  # the conclusion, after the tables
    notes: tuple[str, ...] = ()
    steps: tuple[NextStep, ...] = ()  # the last thing on the screen
    # A file is passed on to others, and these two may quote a command line or a secret, so only a terminal shows them.
    origin: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def ending_with(self, steps: tuple[NextStep, ...]) -> "Page":
        """A page that has weighed something and has no step to offer says so."""
        nothing = ("No cut would save much here.",) if self.sections and not steps else ()
        return replace(self, steps=steps, notes=(*self.notes, *nothing))


def words(cell: Cell) -> str:
    cell = UNKNOWN if cell is None else cell
    if isinstance(cell, Amount):
        return cell.text
    if isinstance(cell, Bar):
        return ""
    return f"{cell:,}" if isinstance(cell, int) else cell


def size(cell: Cell) -> float | None:
    if isinstance(cell, Amount):
        return cell.size
    if isinstance(cell, Bar):
        return cell.share
    return cell if isinstance(cell, int) else None


def signed(count: int) -> Amount:
    return Amount(f"{count:+,}" if count else "0", count)


def percent(share: float | None) -> Amount:
    return UNKNOWN if share is None else Amount(f"{share:.1%}", share)


def dollars(amount: float | None) -> Amount:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.0001:
        return Amount("<$0.0001", amount)
    return Amount(f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}", amount)


def with_tilde(source: str) -> str:
    """A path without the user's own name in it, since pages are passed on."""
    home = os.path.expanduser("~")  # noqa: PTH111 - a report calls this for thousands of names, and `Path` is slow
    inside = source.startswith((f"{home}/", f"{home}{os.sep}")) or source == home
    return "~" + source[len(home) :].replace(os.sep, "/") if inside else source
