"""Skills and agents whose descriptions say more than when to use them."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path

LONG_CHARS = 600
ENOUGH_CHARS = 250  # two sentences: what it does, and when to use it


def find(context: CheckContext) -> Iterator[Finding]:
    for item in context.listed:
        if item.path and not item.plugin and len(item.description) > LONG_CHARS:
            shorter = item.entry[: max(item.entry.find(item.description[:ENOUGH_CHARS]), 0) + ENOUGH_CHARS]
            evidence = f"The {item.kind}'s description has {len(item.description):,} characters."
            advice = f"Cut it to about {ENOUGH_CHARS} in {display_path(item.path)}, and move the rest into the body."
            yield Finding(item.name, max(context.price(item) - context.count(shorter), 0), evidence, advice)
