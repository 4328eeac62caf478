"""A bill as a bar, a treemap and a table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from tooltare.clients.labels import LISTING
from tooltare.measure.bill import Bill, Budget, Item, ItemChange, changes
from tooltare.report.view import Node, Section, Stack, percent, signed

type Descriptions = Mapping[tuple[str, str], str]  # by server and tool

TITLES = {
    "system": "System prompt",
    "builtin_tools": "Built-in tools",
    "mcp_tools": "MCP tools",
    "deferred_listing": "Deferred listing",
    "mcp_instructions": "MCP instructions",
    "instructions": "Instruction files",
    "skills": "Skills",
    "agents": "Agents",
    "scaffolding": "Scaffolding",
    "messages": "Messages",
    "tool_results": "Tool results",
    "unattributed": "Unattributed",
}


def item_name(item: Item | ItemChange, client: str) -> str:
    """An item in the fewest words that tell it from the others of its category."""
    if item.category == "unattributed":
        return "gap to the reported total"
    if _is_own(item, client):
        return "words around the list" if item.name == LISTING else item.name
    if item.category in ("instructions", "mcp_instructions") or item.name == LISTING:
        return homeless(item.source)
    return f"{item.source}: {item.name}"


def subtraction(budget: Budget) -> str:
    if budget.ceiling is None:
        return f"Base {budget.base:,}. This model's ceiling is unknown: give it with --ceiling."
    return (
        f"{budget.ceiling:,} ceiling - {budget.reserved:,} reserved - {budget.base:,} base = {budget.left:,} for work"
    )


def stack(label: str, bill: Bill, *, in_window: bool = True) -> Stack:
    """Two bars that are compared leave the window out, since a large one would hide their difference."""
    segments = [Node(TITLES[category], tokens, category) for category, tokens in bill.by_category().items()]
    if bill.ceiling and in_window:
        free = bill.ceiling - bill.reserved - sum(max(segment.tokens, 0) for segment in segments)
        segments += [Node("Free", free, "left"), Node("Reserved for output", bill.reserved, "reserved")]
    return Stack(label, subtraction(bill.budget), tuple(segment for segment in segments if segment.tokens > 0))


def tree(items: Iterable[Item], descriptions: Descriptions, client: str = "") -> Node | None:
    """From category to source to name. What is the client's own stands directly under its category."""
    categories = []
    for category, members in _grouped((item for item in items if item.tokens > 0), lambda item: item.category).items():
        sources = _grouped(members, lambda item: item.source).values()
        nodes = [node for own in sources for node in _of_source(own, descriptions, client)]
        categories.append(_parent(TITLES[category], category, nodes))
    return _parent("All", "", categories) if categories else None


def item_table(title: str, bill: Bill, *lines: str) -> Section:
    total = bill.total_tokens or 1
    rows = tuple(
        (item_name(item, bill.client), TITLES[item.category], item.tokens, percent(item.tokens / total))
        for item in sorted(bill.items, key=lambda item: -item.tokens)
    )
    return Section(title, lines, ("Item", "Category", ">Tokens", ">Share"), rows)


def change_table(before: Bill, after: Bill) -> Section:
    client = after.client if after.client == before.client else ""
    rows = tuple(
        (item_name(item, client), TITLES[item.category], item.before, item.after, signed(item.tokens))
        for item in changes(before, after)
    )
    headers = ("Item", "Category", ">Before", ">After", ">Change")
    return Section("What changed", () if rows else ("No item changed in weight.",), headers, rows)


def homeless(source: str) -> str:
    """A path without the user's own name in it, since pages are passed on."""
    return (
        f"~/{Path(source).relative_to(Path.home()).as_posix()}" if Path(source).is_relative_to(Path.home()) else source
    )


def _of_source(items: list[Item], descriptions: Descriptions, client: str) -> list[Node]:
    category = items[0].category
    if _is_own(items[0], client) or category in ("instructions", "mcp_instructions"):
        return [Node(item_name(item, client), item.tokens, category) for item in items]
    leaves = [Node(i.name, i.tokens, category, descriptions.get((i.source, i.name), "")) for i in items]
    return [_parent(items[0].source, category, leaves)]


def _is_own(item: Item | ItemChange, client: str) -> bool:
    """A server can have a client's name."""
    return item.category != "mcp_tools" and item.source in (client or "agent", "provider")


def _parent(name: str, category: str, children: Iterable[Node]) -> Node:
    ordered = tuple(sorted(children, key=lambda child: -child.tokens))
    return Node(name, sum(child.tokens for child in ordered), category, children=ordered)


def _grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
