"""The page of a bill, or of the difference between two, and the parts of it that other pages share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from tooltare.clients.labels import LISTING, Item
from tooltare.clients.registry import title_of
from tooltare.measure.advisor import over_ceiling
from tooltare.measure.bill import CATEGORIES, Bill, Budget, ItemChange, changes
from tooltare.report.view import Bar, Clipped, Figure, Node, Page, Section, Stack, percent, signed, with_tilde
from tooltare.text import plural

type Descriptions = Mapping[tuple[str, str], str]  # by server and tool

LARGEST_CHANGES = 10
_BY_SERVER = ("mcp_tools", "deferred_listing", "mcp_instructions")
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


def bill_page(bill: Bill, *, before: Bill | None = None, origin: str = "") -> Page:
    """The page of one request, or of the change from another. `origin` says where the requests came from."""
    ceiling = f"of a window of {bill.ceiling:,}" if bill.ceiling else "the ceiling is unknown"
    excess, notes = bill.budget.excess(bill.total_tokens), []
    if bill.ceiling is not None and not bill.reserved:
        notes.append("Nothing is reserved for the reply: --reserve N sets that.")
    if before and bill.base_tokens != bill.total_tokens:
        notes.append("The base is the request without its messages.")
    if bill.basis == "reported":
        notes.append(f"Only the total is reported. The items and the base are {bill.item_basis}.")
    page = Page(
        "What the request carries",
        (f"{plural(bill.total_tokens, 'token')} ({bill.basis}) on {bill.model or 'an unnamed model'}",),
        (
            Figure("Request", bill.total_tokens, f"tokens, {bill.basis}"),
            Figure("Base", bill.base_tokens, f"{bill.item_basis}, carried before the task is read"),
            Figure("Over the ceiling", excess, ceiling)
            if excess
            else Figure("Left for work", bill.budget.left, ceiling),
        ),
        (stack(" · ".join(filter(None, (title_of(bill.client), bill.model))), bill),),
        tree(bill.items, {}, bill.client),
        sections=(category_table("Categories", bill), item_table("Items", bill)),
        closing=tuple(filter(None, (subtraction(bill.budget), over_ceiling(bill.budget, bill.total_tokens)))),
        notes=(*notes, *bill.notes),
        origin=tuple(origin.splitlines()),
    )
    if not before:
        return page
    change = Figure("Change", signed(bill.total_tokens - before.total_tokens).text, f"from {before.total_tokens:,}")
    return replace(
        page,
        lines=(verdict(before, bill),),
        closing=(*_overflow_before(before, bill), *page.closing),
        figures=(*page.figures, change),
        stacks=(stack("Before", before, in_window=False), stack("After", bill, in_window=False)),
        sections=(_category_changes(before, bill), change_table(before, bill), replace(page.sections[1], limit=0)),
    )


def _overflow_before(before: Bill, after: Bill) -> list[str]:
    if not (excess := before.budget.excess(before.total_tokens)):
        return []
    now = "" if after.budget.excess(after.total_tokens) else " Now it fits."
    subject = "the request and the reserve were" if before.reserved else "the request was"
    return [f"Before, {subject} {excess:,} tokens over the ceiling of {before.ceiling:,}.{now}"]


def verdict(before: Bill, after: Bill) -> str:
    saved = before.total_tokens - after.total_tokens
    share = f" ({abs(saved) / before.total_tokens:.0%})" if before.total_tokens else ""
    outcome = f"{saved:,} fewer{share}" if saved > 0 else f"no saving, {-saved:,} more{share}" if saved else "no saving"
    basis = " and ".join(dict.fromkeys((before.basis, after.basis)))
    models = " and ".join(dict.fromkeys((before.model, after.model))) or "an unnamed model"
    return f"{before.total_tokens:,} to {after.total_tokens:,} tokens ({basis}) on {models}: {outcome}"


def item_name(item: Item | ItemChange, client: str) -> str:
    """An item in the fewest words that tell it from the others of its category."""
    if item.category == "unattributed":
        return "gap to the reported total"
    if _is_own(item, client):
        return "text that introduces the list" if item.name == LISTING else item.name
    if item.category in ("instructions", "mcp_instructions") or item.name == LISTING:
        return with_tilde(item.source)
    return f"{item.source}: {item.name}"


def subtraction(budget: Budget) -> str:
    if budget.ceiling is None:
        return f"Base {budget.base:,}. This model's ceiling is unknown: give it with --ceiling."
    terms = f"{budget.ceiling:,} ceiling - {budget.reserved:,} reserved - {budget.base:,} base"
    return f"{terms} leaves nothing for work" if budget.excess(budget.base) else f"{terms} = {budget.left:,} for work"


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


def category_table(title: str, bill: Bill, *lines: str) -> Section:
    sums = bill.by_category()
    rows = tuple(
        (
            TITLES[category],
            tokens,
            percent(tokens / bill.total_tokens),
            Bar(tokens / max(sums.values()), category),
            Clipped(_holds([item for item in bill.items if item.category == category], bill)),
        )
        for category, tokens in sums.items()
    )
    return Section(title, lines, ("Category", ">Tokens", ">Share", "", "Holds"), rows, limit=None)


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
    return Section("What changed", () if rows else ("No item changed in weight.",), headers, rows, LARGEST_CHANGES)


def _category_changes(before: Bill, after: Bill) -> Section:
    old, new = before.by_category(), after.by_category()
    pairs = ((TITLES[name], old.get(name, 0), new.get(name, 0)) for name in CATEGORIES if name in old or name in new)
    rows = tuple((title, was, now, signed(now - was)) for title, was, now in pairs)
    return Section("Categories", (), ("Category", ">Before", ">After", ">Change"), rows, limit=None)


def _holds(items: Sequence[Item], bill: Bill) -> str:
    """A category's servers, files or entries, the heaviest first."""
    weights: Counter[str] = Counter()
    for item in items:
        if item.category in _BY_SERVER and item.source != bill.client:
            weights[item.source] += item.tokens
        elif item.category not in (*_BY_SERVER, "system", "unattributed") and item.name != LISTING:
            weights[item.name] += item.tokens
    return ", ".join(name for name, _ in weights.most_common(20))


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
