"""A bill, and the difference between two, in the terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tooltare.clients.labels import LISTING
from tooltare.measure.bill import CATEGORIES, Bill, Item, ItemChange, changes
from tooltare.report.breakdown import TITLES, item_name, subtraction
from tooltare.report.terminal import bar, console, plain, table
from tooltare.text import plural

HEAVIEST = 5
LARGEST_CHANGES = 15
BAR_WIDTH = 14
BY_SERVER = ("mcp_tools", "deferred_listing", "mcp_instructions")


def print_bill(bill: Bill, title: str = "", *, everything: bool = False) -> None:
    """One screen, unless `everything` asks for each item."""
    out = console()
    if title:
        out.print(plain(title), soft_wrap=True)
    out.print(
        plain(f"{plural(bill.total_tokens, 'token')} ({bill.basis}) on {bill.model or 'an unnamed model'}", "bold")
    )
    out.print(_categories(bill), "")
    items = sorted(bill.items, key=lambda item: -item.tokens)
    grid = table("Item" if everything else "Heaviest items", "Category", ">Tokens")
    for item in items if everything else items[:HEAVIEST]:
        grid.add_row(plain(item_name(item, bill.client)), plain(TITLES[item.category]), plain(item.tokens))
    out.print(grid, "")
    _print_budget(out, bill)


def print_comparison(before: Bill, after: Bill, title: str = "", *, everything: bool = False) -> None:
    out = console()
    if title:
        out.print(plain(title), soft_wrap=True)
    out.print(plain(verdict(before, after), "bold"))
    old, new = before.by_category(), after.by_category()
    grid = table("Category", ">Before", ">After", ">Change")
    for category in (category for category in CATEGORIES if category in old or category in new):
        grid.add_row(plain(TITLES[category]), *_figures(old.get(category, 0), new.get(category, 0)))
    out.print(grid, "")
    if changed := changes(before, after):
        shown = changed if everything else changed[:LARGEST_CHANGES]
        out.print(_changes(shown, changed[len(shown) :], after), "")
    _print_budget(out, after)


def verdict(before: Bill, after: Bill) -> str:
    saved = before.total_tokens - after.total_tokens
    share = f" ({abs(saved) / before.total_tokens:.0%})" if before.total_tokens else ""
    outcome = f"{saved:,} fewer{share}" if saved > 0 else f"no saving, {-saved:,} more{share}" if saved else "no saving"
    basis = " and ".join(dict.fromkeys((before.basis, after.basis)))
    models = " and ".join(dict.fromkeys((before.model, after.model))) or "an unnamed model"
    return f"{before.total_tokens:,} to {after.total_tokens:,} tokens ({basis}) on {models}: {outcome}"


def _categories(bill: Bill) -> Table:
    grid = table("Category", ">Tokens", ">Share", "", "Holds")
    grid.columns[0].no_wrap = grid.columns[3].no_wrap = True
    sums = bill.by_category()
    for category, tokens in sums.items():
        holds = plain(_holds([item for item in bill.items if item.category == category], bill))
        holds.no_wrap, holds.overflow = True, "ellipsis"
        share = tokens / bill.total_tokens
        grid.add_row(
            plain(TITLES[category]),
            plain(tokens),
            plain(f"{share:.0%}"),
            bar(tokens / max(sums.values()), BAR_WIDTH),
            holds,
        )
    return grid


def _holds(items: Sequence[Item], bill: Bill) -> str:
    """A category's servers, files or entries, the heaviest first."""
    weights: Counter[str] = Counter()
    for item in items:
        if item.category in BY_SERVER and item.source != bill.client:
            weights[item.source] += item.tokens
        elif item.category not in (*BY_SERVER, "system", "unattributed") and item.name != LISTING:
            weights[item.name] += item.tokens
    return ", ".join(name for name, _ in weights.most_common(20))


def _changes(shown: list[ItemChange], others: list[ItemChange], bill: Bill) -> Table:
    grid = table("Item", "Category", ">Before", ">After", ">Change")
    for change in shown:
        grid.add_row(
            plain(item_name(change, bill.client)),
            plain(TITLES[change.category]),
            *_figures(change.before, change.after),
        )
    if others:
        figures = _figures(sum(change.before for change in others), sum(change.after for change in others))
        grid.add_row(plain(f"{len(others):,} more (--all)"), plain(""), *figures)
    return grid


def _figures(before: int, after: int) -> tuple[Text, Text, Text]:
    change = plain(f"{after - before:+,}" if after != before else "", "green" if after < before else "red")
    return plain(before), plain(after), change


def _print_budget(out: Console, bill: Bill) -> None:
    left = bill.budget.left
    out.print(plain(subtraction(bill.budget), "bold red" if left is not None and left <= 0 else "bold"), soft_wrap=True)
    if left is not None and not bill.reserved:
        out.print(plain("Nothing is reserved for the reply: --reserve N sets that.", "dim"))
    if bill.basis == "reported":
        out.print(plain(f"Only the total is reported. The items and the base are {bill.item_basis}.", "dim"))
    for note in bill.notes:
        out.print(plain(note, "dim"), soft_wrap=True)
