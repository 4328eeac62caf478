"""Scoring every tool for a task, and judging whether any fits.

A score is in units of cosine similarity: meaning, plus shared words, plus a little for a name that the task uses.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tooltare.catalog.tool import Tool
from tooltare.search.encoder import Floats
from tooltare.search.fit import KNOWN_STRENGTH, Evidence
from tooltare.search.lexical import LexicalIndex, Lexicon
from tooltare.search.names import NameIndex
from tooltare.search.pace import Pace
from tooltare.search.query import Query
from tooltare.search.vocabulary import products_in, synonyms
from tooltare.search.words import stem, terms

type Meaning = Callable[[str], Floats]  # each tool's cosine similarity to a text

WORDS_WEIGHT = 0.35
SYNONYM_WEIGHT = 0.7
STEP_WEIGHT = 0.4
SERVER_BONUS = 0.08
NAME_IN_WORDS = "name in words"
PHRASE_BONUS = 0.1  # the task is the tool's name, in words
BESIDE_A_NAME = 2  # when the best hit is such a tool, few others are still plausible
PLAUSIBLE_SHARE = 0.4  # of the best score
NOISE = 0.18  # the cosine that unrelated texts reach by chance
MAX_HITS = 15
MAX_TERMS = 64


@dataclass(frozen=True)
class Hit:
    tool: Tool
    named: bool  # the task holds its name, which beats any score
    score: float
    parts: dict[str, float]  # what the score is the sum of
    matched: tuple[str, ...]


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    evidence: Evidence


class Index:
    """All that lexical search knows of one catalogue, which must have a tool."""

    def __init__(self, tools: Sequence[Tool], lexicon: Lexicon, pace: Pace) -> None:
        self.tools = tools
        self.words = LexicalIndex(tools, lexicon, pace)
        self.names = NameIndex(tools, pace)
        self._servers = {server: np.array(rows) for server, rows in self.names.servers.items()}

    def rank(self, written: str, meaning: Meaning | None) -> Ranking:
        query = Query.read(written, self.words)
        by_term = self._by_term(query.terms)
        parts = self._parts(query, by_term, meaning)
        scores = sum(parts.values(), self._zeros())
        named = self.names.used_in(written)
        rows = _best(scores, named, NOISE if meaning else 0)
        if rows and not named and (spelled := parts.get(NAME_IN_WORDS)) is not None and spelled[rows[0]]:
            others = [row for row in rows if not spelled[row]][:BESIDE_A_NAME]
            rows = [row for row in rows if spelled[row] or row in others]
        hits = [
            Hit(
                self.tools[row],
                row in named,
                float(scores[row]),
                {name: float(part[row]) for name, part in parts.items() if part[row]},
                tuple(term for term, found in by_term.items() if found[row]),
            )
            for row in rows
        ]
        return Ranking(hits, self._evidence(query, by_term, rows[:3], parts.get("meaning")))

    def _parts(self, query: Query, by_term: dict[str, Floats], meaning: Meaning | None) -> dict[str, Floats]:
        parts = {"words": self._words(by_term)}
        if meaning:
            parts["meaning"] = meaning(query.text)
            if steps := query.steps:
                best = np.max([meaning(step) + self._words(self._by_term(terms(step))) for step in steps], axis=0)
                parts["best step"] = STEP_WEIGHT * (best - parts["words"] - parts["meaning"])
        for server in {server for text in query.wordings for server in self.names.servers_in(text)}:
            parts.setdefault("server", self._zeros())[self._servers[server]] = SERVER_BONUS
        if rows := [row for text in query.wordings for row in self.names.spelling(text)]:
            parts.setdefault(NAME_IN_WORDS, self._zeros())[rows] = PHRASE_BONUS
        return parts

    def _by_term(self, wanted: Sequence[str]) -> dict[str, Floats]:
        """What each term adds to each tool, by itself or by its best synonym. One that adds nothing is left out."""
        found: dict[str, Floats] = {}
        for term in wanted:
            others = list(filter(self.words.count, synonyms(term)))
            if (others or self.words.count(term)) and len(found) < MAX_TERMS:
                found[term] = self._term_scores(term, others)
        return found

    def _term_scores(self, term: str, others: list[str]) -> Floats:
        scores = self._zeros()
        rarity = self.words.rarity(term)
        rows, strengths = self.words.postings(term)
        scores[rows] = rarity * strengths
        for other in others:
            rows, strengths = self.words.postings(other)
            weight = SYNONYM_WEIGHT * min(rarity, self.words.rarity(other))
            scores[rows] = np.maximum(scores[rows], weight * strengths)
        return scores

    def _zeros(self) -> Floats:
        return np.zeros(len(self.tools), dtype=np.float32)

    def _words(self, by_term: dict[str, Floats]) -> Floats:
        """Scaled so that words weigh about the same against meaning in a short task and a long one."""
        total = sum(by_term.values(), self._zeros())
        return total * np.float32(WORDS_WEIGHT / math.sqrt(sum(map(self.words.rarity, by_term)) or 1))

    def _evidence(self, query: Query, by_term: dict[str, Floats], rows: list[int], cosines: Floats | None) -> Evidence:
        rarity = {term: self.words.rarity(term) for term in query.terms if term in by_term or term.isalpha()}
        known = sum(min(float(found.max()) / rarity[term] / KNOWN_STRENGTH, 1) for term, found in by_term.items())
        matched = max((sum(float(found[row]) for found in by_term.values()) for row in rows), default=0)
        products = products_in(" ".join(query.wordings))
        return Evidence(
            cosine=None if cosines is None else float(cosines.max()),
            covered=matched / (sum(rarity.values()) or 1),
            unknown=1 - known / (len(rarity) or 1),
            strangers=tuple(name for name in products if not self.words.count(stem(name))),
            words=len(rarity),
        )


def _best(scores: Floats, named: list[int], floor: float) -> list[int]:
    """The named rows, then the others that are plausible beside the best. A tie goes to the earlier tool."""
    rows = np.flatnonzero(scores > max(PLAUSIBLE_SHARE * scores.max(), floor))
    if len(rows) > MAX_HITS:
        rows = rows[scores[rows] >= np.partition(scores[rows], -MAX_HITS)[-MAX_HITS]]
    others = rows[np.argsort(-scores[rows], kind="stable")[:MAX_HITS]].tolist()
    return list(dict.fromkeys([*sorted(named, key=lambda row: -scores[row]), *others]))[:MAX_HITS]
