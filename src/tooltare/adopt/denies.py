"""Joining lists of patterns so that the result matches all that any of them does."""

import re
from collections.abc import Iterable, Sequence

from tooltare.catalog.names import identifier
from tooltare.catalog.rules import Rules


def union(*lists: Iterable[str]) -> tuple[str, ...]:
    """A `!` pattern applies to its whole list, so one that could take a tool out of another list is dropped."""
    explicit = [_explicit(patterns) for patterns in lists]
    kept = (
        pattern
        for patterns in explicit
        for pattern in patterns
        if not (pattern.startswith("!") and any(_would_relax(pattern, other) for other in explicit))
    )
    return tuple(dict.fromkeys(kept))


def _explicit(patterns: Iterable[str]) -> list[str]:
    written = [pattern.strip() for pattern in patterns]
    return ["*", *written] if written and all(pattern.startswith("!") for pattern in written) else written


def _would_relax(exception: str, patterns: Sequence[str]) -> bool:
    if exception in patterns or not patterns:
        return False
    rules = Rules(patterns)
    server, *rest = re.split(r"\.|:|__", exception[1:], maxsplit=1)
    tool = rest[0] if rest else "*"
    if _is_glob(server):
        return True
    if _is_glob(tool):
        return rules.may_match(server, identifier(server))
    # `_` in a pattern also stands for the characters that an identifier can't hold.
    folded = Rules(re.sub(r"[^\w.:*?!]", "_", pattern) for pattern in patterns)
    return rules.matches(server, tool) or folded.matches(server, tool)


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text
