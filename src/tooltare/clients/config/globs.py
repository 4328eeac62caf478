"""Rules and hook matchers as globs, in which only `*` and `?` are special.

A matcher from a cloned project is never run as a regular expression. It is widened into globs, which err towards
matching, and so towards protecting a server.
"""

import fnmatch
import re
from collections import deque
from itertools import product

# No real matcher comes near these. Past them, one is taken to match anything.
MAX_GLOBS = 2000
MAX_DEPTH = 20

_TOKEN = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\(\?(?:<?[=!]|P?<\w+>|:|[a-z]+[:)])|(?:[*+?]|\{[\d,]+\})\??|.", re.S
)
_START, _END = "\x02", "\x03"


class _TooComplexError(Exception):
    pass


def matches(glob: str, name: str) -> bool:
    return fnmatch.fnmatchcase(name, glob.replace("[", "[[]"))


def after_prefix(glob: str, prefix: str) -> list[str]:
    """Globs for the rest of each name that starts with `prefix` and matches `glob`."""
    glob = _tidy(glob)

    def past_stars(positions: set[int]) -> set[int]:
        return positions | {at + 1 for at in positions if glob[at : at + 1] == "*"}

    positions = {0}
    for character in prefix:
        live = [at for at in past_stars(positions) if at < len(glob) and glob[at] in ("*", "?", character)]
        positions = {at if glob[at] == "*" else at + 1 for at in live}
    rests = [glob[at:] for at in sorted(positions) if at < len(glob)]
    return ["*"] if "*" in rests else rests


def of_regex(pattern: str) -> tuple[tuple[str, ...], bool]:
    """Globs for every name in which `pattern` is found, and whether they match nothing else."""
    translation = _Translation(pattern)
    try:
        choices = translation.alternatives(0)
    except _TooComplexError:
        return ("*",), False
    return tuple(dict.fromkeys(map(_anchored, choices))), translation.exact


class _Translation:
    def __init__(self, pattern: str) -> None:
        self._tokens = deque(_TOKEN.findall(pattern))
        self.exact = True

    def alternatives(self, depth: int) -> list[str]:
        done: list[str] = []
        current = [""]
        while self._tokens and (token := self._tokens.popleft()) != ")":
            if token == "|":
                done, current = done + current, [""]
                continue
            pieces = self._repeated(self._atom(token, depth))
            if len(done) + len(current) * len(pieces) > MAX_GLOBS or depth > MAX_DEPTH:
                raise _TooComplexError
            current = ["".join(pair) for pair in product(current, pieces)]
        return done + current

    def _atom(self, token: str, depth: int) -> list[str]:
        if token.startswith("(?") and "i" in token and "<" not in token:  # globs can't ignore case
            raise _TooComplexError
        if token.startswith("("):
            inner = self.alternatives(depth + 1) if depth <= MAX_DEPTH and not token.endswith(")") else [""]
            return self._widened("") if token.endswith(("=", "!")) else inner
        if token in (r"\b", r"\B"):
            return self._widened("")
        if len(token) > 1 and (token.startswith("[") or token[1].isalnum()):
            return self._widened("?")
        return [{".": "?", "^": _START, "$": _END}.get(token, token[-1])]

    def _repeated(self, pieces: list[str]) -> list[str]:
        if not self._tokens or self._tokens[0][0] not in "*+?{":
            return pieces
        if self._tokens.popleft().startswith("?"):
            return [*pieces, ""]
        return ["*"] if pieces == ["?"] else self._widened("*")

    def _widened(self, glob: str) -> list[str]:
        self.exact = False
        return [glob]


def _anchored(glob: str) -> str:
    _, start, glob = glob.rpartition(_START)
    glob, end, _ = glob.partition(_END)
    return _tidy(f"{'' if start else '*'}{glob}{'' if end else '*'}")


def _tidy(glob: str) -> str:
    return re.sub(r"\*+", "*", glob)
