"""Skills and agents that neither the model nor the user ever starts."""

from collections.abc import Iterator
from functools import partial

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.doctor.removal import SMALL_GAIN, Removal, judge
from tooltare.edits.steps import RemovedName


def find(kind: str, context: CheckContext) -> Iterator[Finding]:
    for item in context.listed:
        if item.kind != kind or not item.path or item.plugin or context.is_used(item):
            continue
        yield from judge(
            context,
            Removal(
                item.name,
                context.saving_of(item),
                f"{display_path(item.path)} was not used",
                context.evidence(item.kind, item.name, item.path),
                (RemovedName(item.kind, item.name),),
                context.sources.listed_off([item]),
                "Move it out of that folder.",
                about=item.description,
                named_in=partial(context.files_naming, item),
                trivial=SMALL_GAIN if context.is_trivial_item(item) else "",
                parts=context.listed_parts([item]),
            ),
        )
