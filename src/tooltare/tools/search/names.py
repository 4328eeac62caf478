"""Tools and servers that a query names, exactly or nearly."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tooltare.tools.search.pace import Pace
from tooltare.tools.search.words import folded, runs, slips, spaced
from tooltare.tools.tool import Tool

MAX_NAME_CHARS = 200
MAX_NAMES = 100
MAX_SLIP_CHARS = 60
_PIECE = re.compile(r"""[^\s,;|()\[\]{}"'`]+""")
_CODE_LIKE = re.compile(r"[^\W_](?:_+|[.:/-])[^\W_]|[a-z][A-Z]")
_SURELY_CODE = re.compile(r"[_.:]|^[a-z]+[A-Z]")
_CLIENT_PREFIX = re.compile(r"^(?:select:|mcp__|servers\.)")
_FILLER = frozenset({"mcp", "server", "tool", "tools"})


def pieces(query: str) -> list[str]:
    """The query's words, without the quotes, brackets and prefixes that models put round a name."""
    found = (_CLIENT_PREFIX.sub("", piece).strip(".:?!") for piece in _PIECE.findall(query))
    return [piece for piece in found if piece][:MAX_NAMES]


def code_like(piece: str) -> bool:
    """Whether it is written as a name, and not as a word that a name might also be."""
    return len(piece) <= MAX_NAME_CHARS and bool(_CODE_LIKE.search(piece))


class NameIndex:
    """Answers with rows: the places of tools in the catalogue."""

    def __init__(self, tools: Sequence[Tool], pace: Pace) -> None:
        self._tools: dict[str, list[int]] = defaultdict(list)
        self.servers: dict[str, list[int]] = defaultdict(list)  # by the name that the model writes
        self._exact: dict[str, str] = {}
        for row, tool in enumerate(pace.over(tools, 64)):
            for name in {folded(tool.name), folded(tool.id)} - {""}:
                self._tools[name].append(row)
            module = tool.module
            self.servers[module].append(row)
            self._exact[tool.server] = self._exact[module] = module
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for spelling, module in self._exact.items():
            if (key := _server_key(spelling)) and module not in self._by_key[key]:
                self._by_key[key].append(module)

    def server(self, query: str) -> str | None:
        """The one server that the whole query names, as the model writes it."""
        if query in self._exact or len(query) > MAX_NAME_CHARS:
            return self._exact.get(query)
        modules = self._by_key.get(_server_key(query), [])
        return modules[0] if len(modules) == 1 else None

    def spelling(self, text: str) -> list[int]:
        """The tools whose name is `text`, apart from case and punctuation."""
        return self._tools.get(folded(text), [])

    def near(self, piece: str) -> list[int]:
        """The same, or else the tools whose name is one typing slip away."""
        name = folded(piece)
        if name in self._tools or not 6 <= len(name) <= MAX_SLIP_CHARS:
            return self._tools.get(name, [])
        return next((self._tools[slip] for slip in slips(name) if slip in self._tools), [])

    def used_in(self, query: str) -> list[int]:
        """The tools that a query names. In a sentence, `real-time` and `GitHub` are only words."""
        words = pieces(query)
        if len(words) == 1 or all(map(code_like, words)):
            return [row for word in words for row in self.near(word)]
        return [row for piece in words if _SURELY_CODE.search(piece) for row in self.spelling(piece)]

    def servers_in(self, text: str) -> list[str]:
        """The servers that `text` mentions, in up to three words."""
        words = [word.casefold() for word in runs(text)]
        phrases = {"".join(words[start : start + size]) for start in range(len(words)) for size in (1, 2, 3)}
        return [module for phrase in phrases & self._by_key.keys() for module in self._by_key[phrase]]


def _server_key(name: str) -> str:
    """What tells a server from the others: `slack` for `Slack-MCP-server`, and for `slack tools`."""
    return "".join(word for word in spaced(name).split() if word not in _FILLER)
