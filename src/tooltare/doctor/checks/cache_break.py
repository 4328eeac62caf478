"""A prefix that changes between turns, so that the provider's cache can't supply it."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from tooltare.clients.transcripts import Session, Turn
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.measure.bill import BASE_CATEGORIES

CACHE_SECONDS = 300  # the shortest life of a cache entry
LEAST_TOKENS = 1024  # providers cache no less
LEAST_BREAKS = 2
OFTEN = 0.05
ADVICE = "Keep times, counters and changing tool lists out of the prefix. `tooltare record` names what changes."


def find(context: CheckContext) -> Iterator[Finding]:
    breaks = [found for session in context.use.sessions for found in _breaks(session)]
    turns = sum(max(len(session.main_turns) - 1, 0) for session in context.use.sessions)
    for cause, count in Counter(cause for cause, _ in breaks).items():
        if count >= LEAST_BREAKS and count >= OFTEN * turns:
            mean = sum(tokens for other, tokens in breaks if other == cause) // count
            evidence = f"The cached prefix was lost on {count:,} of {turns:,} later turns."
            yield Finding(cause, mean, evidence, ADVICE, per="break")


def _breaks(session: Session) -> Iterator[tuple[str, int]]:
    if session.recording:
        for found in session.breaks:
            place = f"{found.source}: {found.name}" if found.category in BASE_CATEGORIES else "earlier messages"
            yield place, found.tokens
        return
    for before, turn in pairwise(session.main_turns):
        if not _could_reuse(session, before, turn):
            continue
        lost = before.input_tokens - turn.cache_read
        if before.prefix and turn.prefix and before.prefix != turn.prefix:
            yield "system prompt or tools", max(lost, 0)
        # A cache that is not written on request misses now and then for no reason of ours.
        elif turn.cache_write and lost >= max(LEAST_TOKENS, before.input_tokens // 2):
            yield "prompt prefix", lost


def _could_reuse(session: Session, before: Turn, turn: Turn) -> bool:
    compacted = any(before.time <= time <= turn.time for time in session.compactions)
    grew = turn.input_tokens >= before.input_tokens
    return grew and not compacted and before.model == turn.model and turn.time - before.time < CACHE_SECONDS
