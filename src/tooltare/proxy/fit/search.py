"""Searching a client's tools, for the user's words or for a query of the model."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING

from cachetools import LRUCache

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.user_words import penalty, with_tool_verbs
from tooltare.proxy.fit.values import evidence_for, without_values
from tooltare.settings import SearchSettings
from tooltare.tools.catalog import Catalog
from tooltare.tools.search.finder import Finder
from tooltare.tools.search.model import find_model
from tooltare.tools.search.names import code_like, pieces
from tooltare.tools.search.words import folded
from tooltare.tools.tool import Listing, Tool

if TYPE_CHECKING:
    from tooltare.tools.search.ranking import Hit, Ranking

# A hit is a clear winner if it is within this of the best score, in units of cosine similarity.
# A wider gap misses fewer tools, but its runners-up mislead a small model.
CLEAR_GAP = 0.24
MAX_WINNERS = 8
# And its server must have a tool with this share of the best score.
SERVER_SHARE = 0.75
# For each step of a task that asks for several things.
MAX_STEP_WINNERS = 2
# A tool within this of a step's best is taken to serve that step.
STEP_GAP = 0.1
# A part of a message whose best tool scores less is a detail, and no step.
STEP_SCORE = 0.35
# If each step has a tool with this score, the task as a whole adds only its first few.
SURE_STEP_SCORE = 0.6
WINNERS_BESIDE_SURE_STEPS = 2
# A step often leaves out what the task is about, so the server of the task's best tool is favoured.
SAME_SERVER = 0.08
MAX_PICKED = 9
# A later message adds tools only if none of its first hits is sent already, and the best has the needed score. A
# client with a shell needs the sure score, unless the message names the tool's server.
SERVING_HITS = 2
NEEDED_SCORE = 0.4
SURE_SCORE = 0.8
# A costly tool is offered unasked only as the best hit, with this score.
COSTLY_SCORE = 0.7
MAX_READ_CHARS = 4000
# Without the search model a score lacks its part for meaning. This puts it on the same scale.
LEXICAL_SCALE = 2.0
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

    def winners(self, offer: Offer, words: str, sent: Collection[str], *, opening: bool) -> list[str]:
        """The tools to offer unasked, best first. They cost little at the `opening`, and the prompt cache later."""
        indexed, plain = self._index(offer), as_query(words[:MAX_READ_CHARS])

        def wanted(ranking: "Ranking", tools: list[Tool]) -> list[str]:
            sure = {hit.tool for hit in ranking.hits[:1] if hit.named or _score(hit, ranking) >= COSTLY_SCORE}
            tools = [tool for tool in tools if tool in sure or not offer.is_costly(indexed.keys[tool])]
            keys = indexed.keys_of(tools)
            if not keys or (opening and not offer.is_known):
                return keys
            if ranking.confidence.fit < 0 or any(key in sent for key in keys[: 1 if opening else SERVING_HITS]):
                return []
            return keys if opening or _is_needed(ranking, tools[0], has_shell=offer.is_known) else []

        picked = self.named(offer, words[:MAX_READ_CHARS])
        ending = as_query(words.rpartition("\n\n")[2][-LONG_CHARS:])
        for text in [plain, ending] if len(plain) > LONG_CHARS else [plain]:
            ranking = self._finder.rank(indexed.catalog, text)
            clear = _clear(ranking, text, CLEAR_GAP)[:MAX_WINNERS]
            steps = {step: self._finder.rank(indexed.catalog, step) for step in ranking.steps}
            sure = steps and all(
                found.hits and _score(found.hits[0], found) >= SURE_STEP_SCORE for found in steps.values()
            )
            groups = [wanted(ranking, clear[:WINNERS_BESIDE_SURE_STEPS] if sure else clear)]
            for step, found in steps.items():
                best = _clear(found, step, CLEAR_GAP, [tool.server for tool in clear[:1]])[:MAX_STEP_WINNERS]
                groups += [wanted(found, best)] if _asks_for_a_tool(found) else []
            picked += [key for keys in zip_longest(*groups) for key in keys if key]
        return list(dict.fromkeys(picked))[:MAX_PICKED]

    def keys(self, offer: Offer) -> dict[Tool, str]:
        """Everything that is searched, with the key of the tool that reaches it."""
        return self._index(offer).keys

    def scores(self, offer: Offer, words: str) -> dict[Tool, float]:
        """The score of everything that is searched."""
        catalog = self._index(offer).catalog
        ranking = self._finder.rank(catalog, as_query(words))
        return dict(zip(catalog.tools, (ranking.scores * _scale(ranking)).tolist(), strict=True))

    def best_for(self, offer: Offer, step: str, gap: float = STEP_GAP) -> set[str]:
        """The tools that may serve a task, or one of its steps. There are none for a detail or for small talk."""
        indexed, plain = self._index(offer), as_query(step)
        ranking = self._finder.rank(indexed.catalog, plain)
        return set(indexed.keys_of(_clear(ranking, plain, gap))) if _asks_for_a_tool(ranking) else set()

    def find(self, offer: Offer, query: str) -> Found:
        """The answer to a task, to a server's name, or to the names of tools."""
        words = pieces(query)  # in a sentence, a tool's name such as `query` is only a word
        named = [key for word in words if code_like(word) for key in self._spelled(offer, word)]
        if all(spelled := [self._spelled(offer, word) for word in words]):
            named = [key for keys in spelled for key in keys]
        if named:
            return Found(list(dict.fromkeys(named))[:MAX_ALSO_NAMED], [])
        indexed = self._index(offer)
        server = next((name for name in indexed.catalog.servers if folded(name) == folded(query)), None)
        if server:
            keys = indexed.keys_of(indexed.catalog.servers[server])
            return Found(keys[:MAX_FOUND], keys[MAX_FOUND:][:MAX_ALSO_NAMED])
        ranking = self._finder.rank(indexed.catalog, query)
        keys = indexed.keys_of(_clear(ranking, query, CLEAR_GAP)[:MAX_FOUND]) if ranking.confidence.fit >= 0 else []
        others = [key for key in indexed.keys_of([hit.tool for hit in ranking.hits]) if key not in keys]
        return Found(keys, others[:MAX_FOUND])

    def named(self, offer: Offer, words: str) -> list[str]:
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


def as_query(words: str) -> str:
    """Search is made for an agent's short queries, which have a tool's verb and no values."""
    return with_tool_verbs(without_values(words))


def _scale(ranking: "Ranking") -> float:
    return LEXICAL_SCALE if ranking.confidence.cosine is None else 1


def _score(hit: "Hit", ranking: "Ranking") -> float:
    return hit.score * _scale(ranking)


def _clear(ranking: "Ranking", words: str, gap: float, servers: Collection[str] = ()) -> list[Tool]:
    """The hits that are named, or within `gap` of the best score. Those of `servers` are favoured."""

    def leaning(tool: Tool) -> float:
        return evidence_for(tool, words) - penalty(tool.name, words) + SAME_SERVER * (tool.server in servers)

    scores = {hit.tool: _score(hit, ranking) + leaning(hit.tool) for hit in ranking.hits}
    best = max(scores.values(), default=0)
    likely = {tool.server for tool, score in scores.items() if score >= SERVER_SHARE * best}
    clear = [tool for tool, score in scores.items() if score >= best - gap and tool.server in likely]
    clear.sort(key=lambda tool: -scores[tool])
    return list(dict.fromkeys([*(hit.tool for hit in ranking.hits if hit.named), *clear]))


def _asks_for_a_tool(ranking: "Ranking") -> bool:
    """False for a detail, or for small talk."""
    return bool(ranking.hits) and ranking.confidence.fit >= 0 and _score(ranking.hits[0], ranking) >= STEP_SCORE


def _is_needed(ranking: "Ranking", best: Tool, *, has_shell: bool) -> bool:
    """Whether a later message asks clearly enough for a tool. Most talk to a coding agent is served by its shell."""
    hit = next(hit for hit in ranking.hits if hit.tool is best)
    if has_shell and "server" not in hit.parts:
        return hit.named or _score(hit, ranking) >= SURE_SCORE
    # Words alone score only where the message shares some with the tool, which is evidence enough.
    return hit.named or ranking.confidence.cosine is None or hit.score >= NEEDED_SCORE
