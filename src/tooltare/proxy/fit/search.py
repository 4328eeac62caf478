"""Searching a client's tools, for the user's words or for a query of the model."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cachetools import LRUCache

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.proxy.fit.offer import Offer
from tooltare.settings import SearchSettings
from tooltare.tools.catalog import Catalog
from tooltare.tools.search.finder import Finder
from tooltare.tools.search.model import find_model
from tooltare.tools.search.names import code_like, pieces
from tooltare.tools.search.words import folded
from tooltare.tools.tool import Listing, Tool

if TYPE_CHECKING:
    from tooltare.tools.search.ranking import Ranking

# A hit is a clear winner if it has this share of the best score. A small model is misled by more runners-up.
CLEAR_SHARE = 0.72
MAX_WINNERS = 7
# The same for each step of a task that asks for several things.
STEP_SHARE = 0.85
MAX_STEP_WINNERS = 2
MAX_PICKED = 9
MAX_FOUND = 6
MAX_ALSO_NAMED = 40
# Search reads the meaning of about this much, so the end of a longer message is searched too.
LONG_CHARS = 600
# The first request waits while up to this many tools are indexed, once, at about ten seconds for each thousand.
MAX_AWAITED_TOOLS = 1500
_BUILT_IN = "built-in"


@dataclass(frozen=True)
class Found:
    keys: list[str]  # of the tools to load, best first
    others: list[str]  # the next best, which are only named


@dataclass(frozen=True)
class _Indexed:
    catalog: Catalog
    keys: dict[Tool, str]  # a skill or subagent has the key of the tool that reaches it

    def keys_of(self, tools: Sequence[Tool]) -> list[str]:
        return list(dict.fromkeys(self.keys[tool] for tool in tools))


class ToolSearch:
    """Belongs to one thread at a time."""

    def __init__(self, settings: SearchSettings) -> None:
        self._settings = settings
        self._finder = Finder(settings)
        self._indexed: LRUCache[object, _Indexed] = LRUCache(16)

    def prepare(self) -> None:
        """Fetch and load the search model, so that the first request need not."""
        catalog = Catalog.of([Listing(_BUILT_IN, ({"name": "find_tools"},))])
        self._finder.rank(catalog, "tools")

    def close(self) -> None:
        self._finder.close()

    def winners(self, offer: Offer, words: str, sent: Collection[str]) -> list[str]:
        """The tools to offer unasked, best first. If some are `sent` already, more are added only for a clear need."""
        indexed = self._index(offer)
        picked = self._named(offer, words)
        last = words.rpartition("\n\n")[2][-LONG_CHARS:]
        for text in [words, last] if len(words) > LONG_CHARS else [words]:
            ranking = self._finder.rank(indexed.catalog, text)
            if sent and ranking.confidence.fit < 0:
                continue
            steps = [self._finder.rank(indexed.catalog, step) for step in ranking.steps]
            groups = [indexed.keys_of(_clear(ranking, CLEAR_SHARE, MAX_WINNERS))]
            groups += [indexed.keys_of(_clear(s, STEP_SHARE, MAX_STEP_WINNERS)) for s in steps if s.confidence.fit >= 0]
            wanted = [group for group in groups if group and group[0] not in sent]
            picked += [group[0] for group in wanted] + [key for group in wanted[::-1] for key in group]
        return list(dict.fromkeys(picked))[:MAX_PICKED]

    def find(self, offer: Offer, query: str) -> Found:
        """The answer to a task, to a server's name, or to the names of tools."""
        named = [key for word in pieces(query) for key in self._spelled(offer, word)]
        if named and (len(named) >= len(pieces(query)) or any(map(code_like, named))):
            return Found(list(dict.fromkeys(named))[:MAX_ALSO_NAMED], [])
        indexed = self._index(offer)
        server = next((name for name in indexed.catalog.servers if folded(name) == folded(query)), None)
        if server:
            keys = indexed.keys_of(indexed.catalog.servers[server])
            return Found(keys[:MAX_FOUND], keys[MAX_FOUND:][:MAX_ALSO_NAMED])
        ranking = self._finder.rank(indexed.catalog, query)
        keys = indexed.keys_of(_clear(ranking, CLEAR_SHARE, MAX_FOUND)) if ranking.confidence.fit >= 0 else []
        others = [key for key in indexed.keys_of([hit.tool for hit in ranking.hits]) if key not in keys]
        return Found(keys, others[:MAX_FOUND])

    def _named(self, offer: Offer, words: str) -> list[str]:
        """The tools that a text names as the client spells them. A name such as `task` may be only a word."""
        return [word for word in pieces(words) if word in offer.optional and code_like(word)]

    def _spelled(self, offer: Offer, word: str) -> list[str]:
        names = (word, f"mcp__{word}")
        return [key for key, tool in offer.tools.items() if key in names or tool.definition.name in names]

    def _index(self, offer: Offer) -> _Indexed:
        key = (offer.offered, offer.speaker.servers, offer.entries)
        if key not in self._indexed:
            self._indexed[key] = indexed = _indexed(offer)
            if len(indexed.keys) <= MAX_AWAITED_TOOLS and self._finder.state(indexed.catalog).mode == "lexical":
                self._await_index(indexed.catalog)
        return self._indexed[key]

    def _await_index(self, catalog: Catalog) -> None:
        """The first choice stays for the whole conversation, so it is worth a wait, but not one for a download."""
        try:
            if find_model(self._settings.model):
                self._finder.wait(catalog, lambda _: None)
        except TooltareError:
            return  # search goes by words alone, and `tooltare status` says why


def _indexed(offer: Offer) -> _Indexed:
    """The tools that are always sent are searched too, so that a task which one of them serves needs no other."""
    listed: dict[str, list[JsonObject]] = defaultdict(list)
    keys: dict[tuple[str, str], str] = {}

    def add(server: str, name: str, key: str, description: str, schema: object) -> None:
        name = key if (server, name) in keys else name
        keys[server, name] = key
        listed[server].append({"name": name, "description": description, "inputSchema": schema})

    for key, tool in offer.tools.items():
        if key != offer.search and not tool.definition.deferred:
            server, name = offer.owners.get(key) or (_BUILT_IN, tool.definition.name)
            add(server, name, key, tool.definition.description, tool.definition.schema)
    for entry in offer.entries:
        add(entry.tool, entry.name, entry.tool, re.sub(r"</?\w+>|^- ", " ", entry.text).strip(), None)
    catalog = Catalog.of(Listing(server, tuple(tools)) for server, tools in listed.items())
    return _Indexed(catalog, {tool: keys[tool.server, tool.name] for tool in catalog.tools})


def _clear(ranking: "Ranking", share: float, limit: int) -> list[Tool]:
    best = max((hit.score for hit in ranking.hits), default=0)
    return [hit.tool for hit in ranking.hits if hit.named or hit.score >= share * best][:limit]
