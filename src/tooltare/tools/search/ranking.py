"""Scoring every tool for a task, and judging whether any fits.

A score is in units of cosine similarity: meaning, plus shared words, plus a little for a name that the task uses.
"""

import math
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tooltare.tools.search import words as language
from tooltare.tools.search.lexical import Floats, LexicalIndex, Lexicon
from tooltare.tools.search.names import NameIndex
from tooltare.tools.search.words import spaced, stem, steps_of, synonyms, terms
from tooltare.tools.tool import Tool

# A word counts as wholly known once some tool has it this strongly, as in its name or first sentence.
KNOWN_STRENGTH = 0.4
SHORT_TASK_WORDS = 3  # a longer task is full of names and details that no tool would mention


@dataclass(frozen=True)
class Confidence:
    """Whether any tool fits a task, or search has only found the least bad one.

    The weights come from a logistic fit to labelled tasks. The threshold wrongly doubts under a tenth of loosely worded
    tasks, and those still get their nearest tools.
    """

    cosine: float | None  # the best of any tool; None in lexical search
    covered: float  # the share of the task's words, by rarity, that one of the first hits accounts for
    unknown: float  # the share of them that no tool is about
    absent_products: tuple[str, ...]  # well-known products that the task names and no tool does
    words: int

    @property
    def fit(self) -> float:
        """Below zero, nothing fits well."""
        shortness = SHORT_TASK_WORDS / max(self.words, SHORT_TASK_WORDS)
        doubt = (0.04 + 0.3 * self.unknown + 0.4 * bool(self.absent_products)) * shortness
        likeness = 0.26 * self.covered + 0.13 if self.cosine is None else self.cosine - 0.2
        return likeness - doubt

    def __str__(self) -> str:
        missing = f", no tool mentions {' or '.join(self.absent_products)}" if self.absent_products else ""
        likeness = f"{self.covered:.0%} of the words covered" if self.cosine is None else f"cosine {self.cosine:.2f}"
        return f"fit {self.fit:+.2f} ({likeness}, {self.unknown:.0%} unknown{missing}; below 0 is no good match)"


MAX_LISTED_STEPS = 8  # that each get their best tool
# The more words there are, the less one slip matters, and the likelier that a rare word is taken for one.
MAX_WORDS_TO_MEND = 10
_MENDABLE = re.compile(r"(?<![\w/.@])[A-Za-z]{4,20}(?![\w/@])")
_CODE_NAME = re.compile(r"(?<!\S)[A-Za-z][A-Za-z0-9]*(?:_+[A-Za-z0-9]+)+(?!\S)")
_LISTED_STEP_END = re.compile(r"[.?!,]\s+|[;\n]|->|\b(?:and then|then|and)\b")


@dataclass(frozen=True)
class Query:
    """A task prepared for search: split into words, translated into English, and with typos corrected."""

    written: str
    text: str  # what is embedded
    terms: tuple[str, ...]

    @classmethod
    def read(cls, written: str, index: LexicalIndex) -> "Query":
        words = written.split()
        split = spaced(written) if len(words) == 1 and not language.kinds_of_value(written) else written
        english = language.in_english(_CODE_NAME.sub(lambda match: spaced(match[0]), split))
        text = english
        if len(words) <= MAX_WORDS_TO_MEND:
            text = _MENDABLE.sub(lambda match: _mended(match[0], index), english, MAX_WORDS_TO_MEND)
        found = terms(" ".join([text, *language.kinds_of_value(written)]))
        # A word that was translated or split may also be in a tool as it was written.
        kept = [term for term in terms(written) if index.count(term)]
        return cls(written, text, tuple(dict.fromkeys(found + kept)))

    @property
    def wordings(self) -> tuple[str, ...]:
        """Both, since a server or a tool may be named by a word that was rewritten."""
        return tuple(dict.fromkeys([self.written, self.text]))

    @property
    def steps(self) -> list[str]:
        return steps_of(self.text)


def _mended(written: str, index: LexicalIndex) -> str:
    word = written.lower()
    if word in language.STOP_WORDS or index.count(stem(word)) or synonyms(stem(word)) or language.products_in(word):
        return written
    return next((slip for slip in language.slips(word) if slip in index.spellings and _likely(word, slip)), written)


def _likely(word: str, slip: str) -> bool:
    """Short words have real neighbours, such as `redis` and `reads`, so theirs must keep every letter typed."""
    if word[0] != slip[0]:
        return False
    if len(word) == 4:
        return sorted(word) == sorted(slip)
    return len(word) > 6 or set(word) <= set(slip) or (len(word) == len(slip) == 6)


type Meaning = Callable[[str], Floats]  # each tool's cosine similarity to a text

WORDS_WEIGHT = 0.35
SYNONYM_WEIGHT = 0.7
STEP_WEIGHT = 0.4
CONTEXT_WEIGHT = 0.3
STEP_FLOOR = 0.45  # a step whose best tool scores less is probably a detail, and no step
STEP_FLOOR_IN_WORDS = 0.12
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
    confidence: Confidence
    steps: list[str]  # the parts of a task that asks for several things
    step_winners: tuple[Tool, ...]  # the best tool for each step of a request for several things
    scores: Floats = field(compare=False)  # of every tool, in the catalog's order


class SearchIndex:
    """Ranks the tools of one catalog, which must not be empty."""

    def __init__(self, tools: Sequence[Tool], lexicon: Lexicon, stop: threading.Event) -> None:
        self.tools = tools
        self.words = LexicalIndex(tools, lexicon, stop)
        self.names = NameIndex(tools, stop)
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
        confidence = self._confidence(query, by_term, rows[:3], parts.get("meaning"))
        step_winners = self._step_winners(query, scores, meaning) if hits else ()
        return Ranking(hits, confidence, query.steps, step_winners, scores)

    def _step_winners(self, query: Query, overall: Floats, meaning: Meaning | None) -> tuple[Tool, ...]:
        """Each step is ranked by itself. The whole request breaks near-ties, since it often names the server."""
        steps = [step for step in _LISTED_STEP_END.split(query.text) if terms(step)]
        winners = []
        for step in steps[:MAX_LISTED_STEPS] if len(steps) > 1 else ():
            words = self._words(self._by_term(terms(step)))
            scores = words + meaning(step) if meaning else words.copy()
            for server in self.names.servers_in(step):
                scores[self._servers[server]] += SERVER_BONUS
            row = int(np.argmax(scores + CONTEXT_WEIGHT * overall))
            if words[row] and scores[row] >= (STEP_FLOOR if meaning else STEP_FLOOR_IN_WORDS):
                winners.append(self.tools[row])
        return tuple(dict.fromkeys(winners))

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

    def _confidence(
        self, query: Query, by_term: dict[str, Floats], rows: list[int], cosines: Floats | None
    ) -> Confidence:
        rarity = {term: self.words.rarity(term) for term in query.terms if term in by_term or term.isalpha()}
        known = sum(min(float(found.max()) / rarity[term] / KNOWN_STRENGTH, 1) for term, found in by_term.items())
        matched = max((sum(float(found[row]) for found in by_term.values()) for row in rows), default=0)
        products = language.products_in(" ".join(query.wordings))
        return Confidence(
            cosine=None if cosines is None else float(cosines.max()),
            covered=matched / (sum(rarity.values()) or 1),
            unknown=1 - known / (len(rarity) or 1),
            absent_products=tuple(name for name in products if not self.words.count(stem(name))),
            words=len(rarity),
        )


def _best(scores: Floats, named: list[int], floor: float) -> list[int]:
    """The named rows, then the others that are plausible beside the best. A tie goes to the earlier tool."""
    rows = np.flatnonzero(scores > max(PLAUSIBLE_SHARE * scores.max(), floor))
    if len(rows) > MAX_HITS:
        rows = rows[scores[rows] >= np.partition(scores[rows], -MAX_HITS)[-MAX_HITS]]
    others = rows[np.argsort(-scores[rows], kind="stable")[:MAX_HITS]].tolist()
    return list(dict.fromkeys([*sorted(named, key=lambda row: -scores[row]), *others]))[:MAX_HITS]
