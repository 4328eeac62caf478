"""BM25F over a catalogue. A tool is read once, so a new catalogue costs only its new tools and one sort."""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from tooltare.tools.search.document import Document, document
from tooltare.tools.search.encoder import Floats
from tooltare.tools.search.pace import Pace
from tooltare.tools.search.words import glosses, spaced, terms
from tooltare.tools.tool import Tool

K1 = 1.5
B = 0.6
# The first sentence is in the description too, so it counts for both.
WEIGHTS = {"name": 2, "server": 1.5, "summary": 0.7, "description": 0.7, "parameters": 0.3, "parameter_notes": 0.2}


class _Read(NamedTuple):
    numbers: bytes  # of the tool's terms, field after field
    lengths: tuple[int, ...]  # of each field
    headline: str


class Lexicon:
    """Every term seen so far, by number, and the terms of each living tool."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._tools: WeakKeyDictionary[Tool, _Read] = WeakKeyDictionary()

    def read(self, tool: Tool) -> _Read:
        if tool not in self._tools:
            numbers = self.numbers
            texts = document(tool)
            fields = [_terms(text) for text in texts]
            found = array("i", [numbers.setdefault(term, len(numbers)) for field in fields for term in field])
            headline = spaced(f"{texts.server} {texts.name} {texts.summary}")
            self._tools[tool] = _Read(found.tobytes(), tuple(map(len, fields)), headline)
        return self._tools[tool]


class LexicalIndex:
    def __init__(self, tools: Sequence[Tool], lexicon: Lexicon, pace: Pace) -> None:
        read = [lexicon.read(tool) for tool in pace.over(tools)]
        self.size = len(tools)
        self.spellings = {word for tool in pace.over(read, 256) for word in tool.headline.split()}
        self._numbers = lexicon.numbers
        lengths = np.array([tool.lengths for tool in read])
        field_weights = np.array([WEIGHTS[field] for field in Document._fields])
        weights = field_weights / (1 - B + B * lengths / np.maximum(lengths.mean(axis=0), 1))
        pairs = np.frombuffer(b"".join(tool.numbers for tool in read), dtype=np.intc).astype(np.int64) * self.size
        pairs += np.repeat(np.arange(self.size), lengths.sum(axis=1))
        pairs, places = np.unique(pairs, return_inverse=True)
        counts = np.bincount(places, np.repeat(weights.ravel(), lengths.ravel()))
        self._strengths = (counts / (K1 + counts)).astype(np.float32)
        self._rows = pairs % self.size
        self._starts = np.searchsorted(pairs, np.arange(len(self._numbers) + 1) * self.size).tolist()

    def count(self, term: str) -> int:
        """How many of this catalogue's tools have the term."""
        span = self._span(term)
        return int(span.stop - span.start)

    def rarity(self, term: str) -> float:
        """The term's inverse document frequency, from near 0 to 1 for a term that one tool has, or none."""
        count = max(self.count(term), 1)
        return math.log((self.size + 1) / (count + 0.5)) / math.log((self.size + 1) / 1.5) if self.size > 1 else 1

    def postings(self, term: str) -> tuple[NDArray[np.int64], Floats]:
        """The tools that have the term, and how strongly, from 0 to 1."""
        span = self._span(term)
        return self._rows[span], self._strengths[span]

    def _span(self, term: str) -> slice:
        number = self._numbers.get(term, len(self._starts))
        return slice(*self._starts[number : number + 2]) if number + 1 < len(self._starts) else slice(0, 0)


def _terms(text: str) -> list[str]:
    return terms(text) + terms(" ".join(glosses(text)))
