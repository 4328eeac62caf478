"""Skills and agents whose descriptions say more than when to use them."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown

LONG_CHARS = 600
ENOUGH_CHARS = 250  # two sentences: what it does, and when to use it


def find(exam: CheckContext) -> Iterator[Finding]:
    for item in exam.listed:
        if item.path and not item.plugin and len(item.description) > LONG_CHARS:
            shorter = item.entry[: max(item.entry.find(item.description[:ENOUGH_CHARS]), 0) + ENOUGH_CHARS]
            yield Finding(
                item.name,
                max(exam.price(item) - exam.count(shorter), 0),
                f"The {item.kind}'s description has {len(item.description):,} characters.",
                f"Cut it to about {ENOUGH_CHARS} in {shown(item.path)}, and move the rest into the body.",
            )
