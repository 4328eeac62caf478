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
        lacking = {cache.key(tool): row for row, tool in enumerate(pace.over(tools, 256))}
        for key, stored in pace.over(cache.read(list(lacking)), 256):
            if not isinstance(stored, bytes) or len(stored) != encoder.size * _STORED.itemsize:
                cache.discard()
                raise TooltareError("the cached vectors were damaged")
            self._vectors[lacking.pop(key)] = np.frombuffer(stored, _STORED)
        fresh = {key: embedded(tools[lacking[key]], encoder) for key in pace.over(lacking)}
        for key, stored in fresh.items():
            self._vectors[lacking[key]] = np.frombuffer(stored, _STORED)
        if fresh:
            with suppress(TooltareError):
                cache.write(fresh)

    def cosines(self, text: str) -> Floats:
        # Unlike `@`, this stays on one core, and so never waits for a busy one.
        return np.asarray(np.vecdot(self._vectors, self._encoder.vector(text)))
