"""Cuts that hurt: the model has since reached for something that a fix or a lane removed."""

from collections.abc import Iterator

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding
from tooltare.history.missed import missed_cuts


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for missed in missed_cuts(context.use.sessions, context.settings):
        yield Finding(missed.subject, 0, missed.evidence, missed.advice)
