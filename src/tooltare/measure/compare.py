"""What changed from one bill to another, item by item."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from tooltare.clients.labels import Category
from tooltare.measure.bill import Bill


@dataclass(frozen=True)
class Change:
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


def changes(before: Bill, after: Bill) -> list[Change]:
    """The items whose weight differs, the largest change first. They add up to the change in the total."""
    weights: dict[tuple[Category, str, str], list[int]] = defaultdict(lambda: [0, 0])
    for side, bill in enumerate((before, after)):
        for item in bill.items:
            weights[item.category, item.source, item.name][side] = item.tokens
    changed = (Change(*key, old, new) for key, (old, new) in weights.items() if old != new)
    return sorted(changed, key=lambda change: -abs(change.tokens))


def comparison_json(before: Bill, after: Bill) -> dict[str, Any]:
    """The later bill, with the earlier one under `before`."""
    changed = [asdict(change) | {"tokens": change.tokens} for change in changes(before, after)]
    return after.to_json() | {"before": before.to_json(), "changes": changed}
