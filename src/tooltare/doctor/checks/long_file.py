"""Instruction files that are too long to be followed well."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown
from tooltare.markdown import lines_of

LONG_LINES = 200


def find(exam: CheckContext) -> Iterator[Finding]:
    for file in exam.instructions:
        if len(lines := lines_of(file.text.rstrip())) > LONG_LINES:
            tokens = exam.count(file.text)
            yield Finding(
                shown(file.path),
                tokens - exam.count("".join(lines[:LONG_LINES])),
                f"It has {len(lines):,} lines and {tokens:,} tokens. The figure is for the lines past {LONG_LINES}.",
                "Move what only some tasks need into skills, or into files beside the code that they concern.",
            )
