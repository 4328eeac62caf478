"""The patterns of `deny`, `pin`, `[risk]` and lanes.

A pattern is `server.tool` with `*` and `?`, or a bare `server` for all its tools. Either side may be in the server's
own spelling or the model's. A leading `!` takes tools out again; a list of nothing but those starts from every tool.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import product

from tooltare.tools.names import identifier, splits

# Stands between a server's name and a tool's while they are matched, so that no `*` reaches from one into the other.
_BETWEEN = "\0"


class Rules:
    """A compiled list of patterns."""

    def __init__(self, patterns: Iterable[str]) -> None:
        written = [pattern.strip() for pattern in patterns]
        self._include = [pattern for pattern in written if not pattern.startswith("!")]
        self._exclude = [pattern[1:] for pattern in written if pattern.startswith("!")]
        if self._exclude and not self._include:
            self._include = ["*"]
        self._included, self._excluded = _compile(self._include), _compile(self._exclude)

    def __bool__(self) -> bool:
        return bool(self._include)

    def matches(self, server: str, name: str, tool_id: str | None = None) -> bool:
        if not self._include:
            return False
        module, _, function = (tool_id or f"{identifier(server)}.{identifier(name)}").partition(".")
        spellings = [s + _BETWEEN + n for s, n in product({server, module}, {name, function, identifier(name)})]
        return any(map(self._included.fullmatch, spellings)) and not any(map(self._excluded.fullmatch, spellings))

    def may_match(self, server: str, module: str) -> bool:
        """Whether any tool of this server could match, judged without starting it."""
        excluded = "*" in _tool_globs(self._exclude, server, module)
        return bool(_tool_globs(self._include, server, module)) and not excluded

    def covers(self, server: str, module: str) -> bool:
        """Whether every tool that this server could ever list matches."""
        return "*" in _tool_globs(self._include, server, module) and not _tool_globs(self._exclude, server, module)


def _glob(pattern: str, character: str = ".") -> str:
    return re.escape(pattern).replace(r"\*", f"{character}*").replace(r"\?", character)


def _readings(pattern: str) -> list[tuple[str, str]]:
    """Each way to split a pattern into server and tool, since either name may hold a dot."""
    readings = splits(pattern)
    if "." not in pattern or "*" not in pattern:  # `docs.*` is all of `docs`, and nothing of a server `docs.admin`
        readings.append((pattern, "*"))
    if pattern.startswith("*.") or (pattern.startswith("*") and "." not in pattern):
        readings.append(("*", pattern))
    return readings


def _compile(patterns: list[str]) -> re.Pattern[str]:
    readings = [reading for pattern in patterns for reading in _readings(pattern)]
    choices = [_glob(server, f"[^{_BETWEEN}]") + _BETWEEN + _glob(tool) for server, tool in readings]
    return re.compile("|".join(choices) or "(?!)", re.DOTALL)


def _tool_globs(patterns: list[str], *spellings: str) -> list[str]:
    readings = [reading for pattern in patterns for reading in _readings(pattern)]
    return [tool for server, tool in readings if any(re.fullmatch(_glob(server), word) for word in spellings)]


def union(*lists: Iterable[str]) -> tuple[str, ...]:
    """Join pattern lists so that the result matches whatever any one list does.

    A `!` pattern applies to its whole list, so it is dropped if it could exempt a tool that another list matches.
    """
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
    rules = Rules([*denied, *(f"{server}.{tool}" for pattern in denied for server, tool in _folded_readings(pattern))])
    anywhere = any(pattern.startswith("*") for pattern in denied)

    def overlaps(server: str, tool: str) -> bool:
        if _is_glob(tool):
            return anywhere or rules.may_match(server, identifier(server))
        return rules.matches(server, tool)

    return any(_is_glob(server) or overlaps(server, tool) for server, tool in _folded_readings(exception[1:]))


def _folded_readings(pattern: str) -> list[tuple[str, str]]:
    """Each split into server and tool, also in a form that the server's spelling and the model's have in common."""
    written = splits(pattern) or [(pattern, "*")]
    return written + [(_folded(server), _folded(tool)) for server, tool in written]


def _folded(name: str) -> str:
    return re.sub(r"[^\w*?]", "_", unicodedata.normalize("NFKC", name)).strip("_")


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text
