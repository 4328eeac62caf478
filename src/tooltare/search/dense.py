"""Comparing the meaning of a task with that of every tool."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tooltare.catalog.tool import Tool
from tooltare.errors import TooltareError
from tooltare.search.cache import VectorCache
from tooltare.search.document import passages
from tooltare.search.encoder import Encoder, Floats, unit
from tooltare.search.pace import Pace

_STORED = np.dtype("<f2")


def embedded(tool: Tool, encoder: Encoder) -> bytes:
    """The tool's vector, as it is cached."""
    return unit(np.sum([encoder.vector(text) for text in passages(tool)], axis=0)).astype(_STORED).tobytes()


class DenseIndex:
    """Embeds the tools that the cache lacks, so there should be few of them."""

    def __init__(self, tools: Sequence[Tool], encoder: Encoder, cache: VectorCache, pace: Pace) -> None:
        self._encoder = encoder
        self._vectors = np.zeros((len(tools), encoder.size), dtype=np.float32)
        keys = [cache.key(tool) for tool in pace.over(tools, 256)]
        rows = {key: row for row, key in enumerate(keys)}
        for key, stored in pace.over(cache.read(keys), 256):
            if isinstance(stored, bytes) and len(stored) == encoder.size * _STORED.itemsize:
                self._vectors[rows[key]] = np.frombuffer(stored, _STORED)
        # Neither a missing vector nor a damaged one has a length of one.
        with np.errstate(invalid="ignore"):
            lacking = np.flatnonzero(~np.isclose(np.vecdot(self._vectors, self._vectors), 1, atol=0.01)).tolist()
        fresh = {keys[row]: embedded(tools[row], encoder) for row in pace.over(lacking)}
        for row in lacking:
            self._vectors[row] = np.frombuffer(fresh[keys[row]], _STORED)
        if fresh:
            with suppress(TooltareError):
                cache.write(fresh)

    def cosines(self, text: str) -> Floats:
        # Unlike `@`, this stays on one core, and so never waits for a busy one.
        return np.asarray(np.vecdot(self._vectors, self._encoder.vector(text)))
