"""Finding a pattern in a large text without holding up other threads.

One call of a pattern keeps the interpreter's lock until it returns, which for megabytes with no match is long enough
to stall every other request.
"""

import re
import time
from collections.abc import Iterator

WINDOW = 200_000
# How far a pattern may have to read before it knows that it has a match. The match itself may be of any length.
REACH = 20_000
# A relayed call needs the lock a dozen times, and would wait for one window each time. So a slow window is followed by
# a pause in which a whole call fits.
SLOW_SECONDS = 0.004
PAUSE_SECONDS = 0.001


def scan(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """What `pattern.finditer(text)` gives, for a pattern that never matches an empty text."""
    return pattern.finditer(text) if len(text) <= WINDOW + REACH else _in_windows(pattern, text)


def _in_windows(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    at = 0
    while at < len(text):
        began = time.perf_counter()
        found = pattern.search(text, at, at + WINDOW + REACH)
        if time.perf_counter() - began > SLOW_SECONDS:
            time.sleep(PAUSE_SECONDS)
        if found is None or found.start() >= at + WINDOW:
            at += WINDOW
        elif whole := pattern.match(text, found.start()):  # the window's edge may have made or cut the match
            yield whole
            at = whole.end()
        else:
            at = found.start() + 1
