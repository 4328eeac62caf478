"""Lexical search: BM25F over a catalog. Each tool is tokenized once, so a new catalog costs only its new tools."""

import math
import threading
from array import array
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from tooltare.tasks import yield_gil
from tooltare.text import summary
from tooltare.tools.search.words import glosses, spaced, terms
from tooltare.tools.shape import Shape, listed_values, parameters_of
from tooltare.tools.tool import Tool

type Floats = NDArray[np.float32]

MAX_FIELD_CHARS = 10_000  # the longest real description has about half as many


class Document(NamedTuple):
    """The searchable fields of a tool."""

    name: str
    server: str
    summary: str
    description: str
    parameters: str
    parameter_notes: str


def document(tool: Tool) -> Document:
    fields = parameters_of(tool.input_schema).fields
    title = tool.definition.get("title")
    texts = (
        tool.name,
        tool.server,
        summary(tool.description, 200) or (title if isinstance(title, str) else ""),
        tool.description,
        " ".join(field.name for field in fields),
        " ".join(f"{field.description[:MAX_FIELD_CHARS]} {_choices(field.shape)}" for field in fields[:200]),
    )
    return Document(*(text[:MAX_FIELD_CHARS] for text in texts))


def _choices(shape: Shape) -> str:
    return " ".join(value[:100] for value in listed_values(shape))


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
            fields = [terms(text) + terms(" ".join(glosses(text))) for text in texts]
            found = array("i", [numbers.setdefault(term, len(numbers)) for field in fields for term in field])
            headline = spaced(f"{texts.server} {texts.name} {texts.summary}")
            self._tools[tool] = _Read(found.tobytes(), tuple(map(len, fields)), headline)
        return self._tools[tool]


class LexicalIndex:
    """The inverted index of one catalog."""

    def __init__(self, tools: Sequence[Tool], lexicon: Lexicon, stop: threading.Event) -> None:
        read = [lexicon.read(tool) for tool in yield_gil(tools, stop)]
        self.size = len(tools)
        self.spellings = {word for tool in yield_gil(read, stop, 256) for word in tool.headline.split()}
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
