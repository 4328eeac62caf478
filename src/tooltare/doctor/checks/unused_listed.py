"""Skills and agents that neither the model nor the user ever starts."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown


def find(kind: str, exam: CheckContext) -> Iterator[Finding]:
    for item in exam.listed:
        if item.kind == kind and item.path and not item.plugin and exam.is_unused(item):
            yield exam.switching(
                item.name,
                exam.prices.together([item], exam.price(item) + exam.price_of_folder(item.path)),
                f"{shown(item.path)} was not used in {exam.evidence(item.kind, item.name, item.path)}.",
                exam.context.listed_off([item]),
                "Move it out of that folder.",
            )
