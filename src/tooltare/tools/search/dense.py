"""Semantic search: a vector for each tool, and comparing a query with all of them."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from tooltare.errors import TooltareError
from tooltare.tasks import yield_gil
from tooltare.tools.search.lexical import Floats, document
from tooltare.tools.search.model import VectorCache
from tooltare.tools.search.words import glossed, spaced
from tooltare.tools.tool import Tool

type Embed = Callable[[str], bytes]  # a text as a unit vector of float32


def _vector(embed: Embed, text: str) -> Floats:
    return np.frombuffer(embed(text), np.float32)


def unit(vector: Floats) -> Floats:
    return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


_STORED = np.dtype("<f2")


def embedded(tool: Tool, embed: Embed) -> bytes:
    """The tool's vector, as it is cached."""
    return unit(np.sum([_vector(embed, text) for text in passages(tool)], axis=0)).astype(_STORED).tobytes()


class DenseIndex:
    """The vectors of one catalog. Tools that are not cached are embedded here, so there should be few of those."""

    def __init__(self, tools: Sequence[Tool], embed: Embed, cache: VectorCache, stop: threading.Event) -> None:
        self._embed, size = embed, len(_vector(embed, "tool"))
        self._vectors = np.zeros((len(tools), size), dtype=np.float32)
        keys = [cache.key(tool) for tool in yield_gil(tools, stop, 256)]
        rows = {key: row for row, key in enumerate(keys)}
        for key, stored in yield_gil(cache.read(keys), stop, 256):
            if isinstance(stored, bytes) and len(stored) == size * _STORED.itemsize:
                self._vectors[rows[key]] = np.frombuffer(stored, _STORED)
        # Neither a missing vector nor a damaged one has a length of one.
        with np.errstate(invalid="ignore"):
            lacking = np.flatnonzero(~np.isclose(np.vecdot(self._vectors, self._vectors), 1, atol=0.01)).tolist()
        fresh = {keys[row]: embedded(tools[row], embed) for row in yield_gil(lacking, stop)}
        for row in lacking:
            self._vectors[row] = np.frombuffer(fresh[keys[row]], _STORED)
        if fresh:
            with suppress(TooltareError):
                cache.write(fresh)

    def cosines(self, text: str) -> Floats:
        # Unlike `@`, this stays on one core, and so never waits for a busy one.
        return np.asarray(np.vecdot(self._vectors, _vector(self._embed, text)))


def passages(tool: Tool) -> list[str]:
    """The texts whose mean vector is the tool's. The short ones keep a long description from drowning its point."""
    parts = document(tool)
    name = f"{spaced(parts.server)} {spaced(parts.name)}"
    whole = f"{name}: {parts.description[:400]} {spaced(parts.parameters[:400])} {parts.parameter_notes[:300]}"
    return [glossed(text) for text in (whole, name, parts.summary) if text]
