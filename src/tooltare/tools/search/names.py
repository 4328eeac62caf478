"""Tools and servers that a query names, exactly or nearly."""

import re
import threading
from collections import defaultdict
from collections.abc import Sequence

from tooltare.tasks import yield_gil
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
    """Whether a word is written like an identifier (`list_issues`), and not like prose."""
    return len(piece) <= MAX_NAME_CHARS and bool(_CODE_LIKE.search(piece))


def identifiers_in(text: str) -> set[str]:
    """The words of a text that could be the names of tools."""
    return set(filter(code_like, set(re.findall(r"[\w-]+", text))))


class NameIndex:
    """Finds the tools and servers that a query names. Tools are returned as rows of the catalog."""

    def __init__(self, tools: Sequence[Tool], stop: threading.Event) -> None:
        self._tools: dict[str, list[int]] = defaultdict(list)
        self.servers: dict[str, list[int]] = defaultdict(list)  # by the name that the model writes
        self._exact: dict[str, str] = {}
        for row, tool in enumerate(yield_gil(tools, stop, 64)):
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
