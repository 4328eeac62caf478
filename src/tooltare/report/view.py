"""What a report shows, in words and figures, before it is drawn in a terminal or on a page."""

from dataclasses import dataclass
from typing import NamedTuple


class Amount(NamedTuple):
    """A cell that reads as text and sorts as a number."""

    text: str
    size: float | None = None


type Cell = str | int | Amount

UNKNOWN = Amount("–")
NARROW_CHARS = 68


@dataclass(frozen=True)
class Section:
    title: str
    lines: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()  # one that starts with `>` is over numbers
    rows: tuple[tuple[Cell, ...], ...] = ()
    whole: bool = False  # the rows make no sense in part, so a terminal shows them all

    @property
    def narrow(self) -> bool:
        """Whether it fits beside another."""
        return all(sum(len(words(cell)) + 3 for cell in row) <= NARROW_CHARS for row in (self.headers, *self.rows))


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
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
    label: str
    remark: str
    segments: tuple[Node, ...]


@dataclass(frozen=True)
class Curve:
    label: str
    remark: str
    totals: tuple[int, ...]
    bases: tuple[int, ...]  # empty where no request was itemised
    ceiling: int | None
    compactions: tuple[int, ...]  # positions among the turns
    breaks: tuple[int, ...]


@dataclass(frozen=True)
class Page:
    title: str
    lines: tuple[str, ...] = ()
    figures: tuple[Figure, ...] = ()
    stacks: tuple[Stack, ...] = ()
    tree: Node | None = None
    curves: tuple[Curve, ...] = ()
    sections: tuple[Section, ...] = ()


def words(cell: Cell) -> str:
    if isinstance(cell, Amount):
        return cell.text
    return f"{cell:,}" if isinstance(cell, int) else cell


def size(cell: Cell) -> float | None:
    if isinstance(cell, Amount):
        return cell.size
    return cell if isinstance(cell, int) else None


def known(count: int | None) -> Cell:
    return UNKNOWN if count is None else count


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
