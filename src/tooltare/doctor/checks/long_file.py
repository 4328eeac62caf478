"""Instruction files that are too long to be followed well."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.markdown import lines_of

LONG_LINES = 200


def find(context: CheckContext) -> Iterator[Finding]:
    for file in context.instructions:
        if len(lines := lines_of(file.text.rstrip())) > LONG_LINES:
            tokens = context.count(file.text)
            yield Finding(
                display_path(file.path),
                tokens - context.count("".join(lines[:LONG_LINES])),
                f"It has {len(lines):,} lines and {tokens:,} tokens. The figure is for the lines past {LONG_LINES}.",
                "Move what only some tasks need into skills, or into files beside the code that they concern.",
            )
