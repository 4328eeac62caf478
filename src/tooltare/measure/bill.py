"""The bill: every token of a request, given to one category and one source."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, get_args

from tooltare.clients.labels import Category, Item
from tooltare.models.model import Basis

CATEGORIES: tuple[Category, ...] = get_args(Category.__value__)
BASE_CATEGORIES = CATEGORIES[: CATEGORIES.index("messages")]


@dataclass(frozen=True, slots=True)
class Part:
    """One stretch of the prompt. Its digest changes exactly when what the model reads there does."""

    category: Category
    source: str
    name: str
    tokens: int
    digest: str


@dataclass(frozen=True)
class Budget:
    """Ceiling, minus reserved output, minus base, is what is left for work. An unknown ceiling is None."""

    ceiling: int | None
    reserved: int
    base: int

    @property
    def left(self) -> int | None:
        return None if self.ceiling is None else self.ceiling - self.reserved - self.base

    def excess(self, tokens: int) -> int:
        """By how much a request of this size is over the ceiling, with the reply's reserve. 0 if it is not."""
        return 0 if self.ceiling is None else max(tokens + self.reserved - self.ceiling, 0)


@dataclass(frozen=True)
class Bill:
    """What one request weighs, item by item. `itemise` makes one from a request body."""

    model: str
    item_basis: Basis  # whether the items and the base were counted or estimated
    parts: tuple[Part, ...]  # in the order that the model reads them
    client: str = ""
    ceiling: int | None = None
    reserved: int = 0
    notes: tuple[str, ...] = ()

    @cached_property
    def items(self) -> tuple[Item, ...]:
        """The parts, added up by what they belong to, in order of first appearance."""
        sums: Counter[tuple[Category, str, str]] = Counter()
        for part in self.parts:
            sums[part.category, part.source, part.name] += part.tokens
        return tuple(Item(*key, tokens) for key, tokens in sums.items() if tokens)

    @property
    def basis(self) -> Basis:
        """Whether the total was reported, counted or estimated."""
        return "reported" if any(part.category == "unattributed" for part in self.parts[-1:]) else self.item_basis

    @property
    def total_tokens(self) -> int:
        return sum(item.tokens for item in self.items)

    @property
    def base_tokens(self) -> int:
        return sum(item.tokens for item in self.items if item.category in BASE_CATEGORIES)

    @property
    def budget(self) -> Budget:
        return Budget(self.ceiling, self.reserved, self.base_tokens)

    def by_category(self) -> dict[Category, int]:
        """The categories that hold anything, in their fixed order."""
        sums: Counter[Category] = Counter()
        for item in self.items:
            sums[item.category] += item.tokens
        return {category: sums[category] for category in CATEGORIES if category in sums}

    def with_reported(self, tokens: int) -> "Bill":
        """The provider's figure becomes the total. The gap to our count is an item, negative when we counted more."""
        own = self.without_reported()
        return replace(own, parts=(*own.parts, Part("unattributed", "provider", "gap", tokens - own.total_tokens, "")))

    def without_reported(self) -> "Bill":
        return replace(self, parts=tuple(part for part in self.parts if part.category != "unattributed"))

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "client": self.client,
            "basis": self.basis,
            "item_basis": self.item_basis,
            "total_tokens": self.total_tokens,
            "base_tokens": self.base_tokens,
            "budget": asdict(self.budget) | {"left": self.budget.left},
            "over_ceiling": self.budget.excess(self.total_tokens),
            "items": [asdict(item) for item in self.items],
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class ItemChange:
    """How the weight of one item differs between two bills."""

    category: Category
    source: str
    name: str
    before: int
    after: int

    @property
    def tokens(self) -> int:
        return self.after - self.before


def on_equal_terms(before: Bill, after: Bill) -> tuple[Bill, Bill]:
    """A provider's total is never set against a count of ours, since our error would pass for a change."""
    if (before.basis == "reported") == (after.basis == "reported"):
        return before, after
    return before.without_reported(), after.without_reported()


def changes(before: Bill, after: Bill) -> list[ItemChange]:
    """The items whose weight differs, the largest change first. They add up to the change in the total."""
    weights: dict[tuple[Category, str, str], list[int]] = defaultdict(lambda: [0, 0])
    for side, bill in enumerate((before, after)):
        for item in bill.items:
            weights[item.category, item.source, item.name][side] = item.tokens
    changed = (ItemChange(*key, old, new) for key, (old, new) in weights.items() if old != new)
    return sorted(changed, key=lambda change: -abs(change.tokens))


def comparison_json(before: Bill, after: Bill) -> dict[str, Any]:
    """The later bill, with the earlier one under `before`."""
    changed = [asdict(change) | {"tokens": change.tokens} for change in changes(before, after)]
    return after.to_json() | {"before": before.to_json(), "changes": changed}
