"""Skills and agents that neither the model nor the user ever starts."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path


def find(kind: str, context: CheckContext) -> Iterator[Finding]:
    for item in context.listed:
        if item.kind == kind and item.path and not item.plugin and context.is_unused(item):
            yield context.setting_finding(
                item.name,
                context.prices.together([item], context.price(item) + context.price_of_folder(item.path)),
                f"{display_path(item.path)} was not used in {context.evidence(item.kind, item.name, item.path)}.",
                context.sources.listed_off([item]),
                "Move it out of that folder.",
            )
