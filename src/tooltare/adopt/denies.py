"""Joining lists of patterns so that the result matches all that any of them does."""

import re
import unicodedata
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
    denied = [pattern for pattern in patterns if not pattern.startswith("!")]
    if exception in patterns or not denied:
        return False
    rules = Rules([*denied, *(f"{server}.{tool}" for pattern in denied for server, tool in _readings(pattern))])
    anywhere = any(pattern.startswith("*") for pattern in denied)

    def overlaps(server: str, tool: str) -> bool:
        if _is_glob(tool):
            return anywhere or rules.may_match(server, identifier(server))
        return rules.matches(server, tool)

    return any(_is_glob(server) or overlaps(server, tool) for server, tool in _readings(exception[1:]))


def _readings(pattern: str) -> list[tuple[str, str]]:
    """Each split into server and tool, also in a form that the server's spelling and the model's have in common."""
    cuts = [(pattern[: cut.start()], pattern[cut.end() :]) for cut in re.finditer(r"\.|:|__", pattern)]
    written = cuts or [(pattern, "*")]
    return written + [(_folded(server), _folded(tool)) for server, tool in written]


def _folded(name: str) -> str:
    return re.sub(r"[^\w*?]", "_", unicodedata.normalize("NFKC", name)).strip("_")


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text
