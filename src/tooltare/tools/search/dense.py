"""Semantic search: embedding text, and comparing a query with every tool."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tooltare.errors import TooltareError
from tooltare.tasks import yield_gil
from tooltare.text import printable, summary
from tooltare.tools.search.lexical import Floats, document
from tooltare.tools.search.model import EmbeddingModel, VectorCache
from tooltare.tools.search.words import glossed, spaced
from tooltare.tools.tool import Tool

MAX_TOKENS = 128


class Encoder:
    """Turns text into unit vectors, on one core. ONNX Runtime releases the GIL while it loads and runs."""

    def __init__(self, model: EmbeddingModel) -> None:
        # ONNX Runtime reports to Microsoft unless this is set before it is loaded.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        loading = model.tokenizer
        try:
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer, Truncation

            onnxruntime.disable_telemetry_events()
            tokenizer = Tokenizer.from_file(str(model.tokenizer))
            tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            loading = model.weights
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            options.log_severity_level = 4
            self._session = onnxruntime.InferenceSession(str(model.weights), options, ["CPUExecutionProvider"])
            self._inputs = [node.name for node in self._session.get_inputs()]
            self.size = len(self.vector("tool"))
        except Exception as error:  # both libraries raise plain exceptions
            raise TooltareError(f"can't load the model's {loading} ({summary(str(error), 300)})") from error

    def vector(self, text: str) -> Floats:
        """Texts are never batched: a quantised model would give each a vector that depends on the others."""
        ids = np.array([self._tokenizer.encode(printable(text)).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        return unit(np.atleast_2d(output).mean(axis=0))


def unit(vector: Floats) -> Floats:
    return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


_STORED = np.dtype("<f2")


def embedded(tool: Tool, encoder: Encoder) -> bytes:
    """The tool's vector, as it is cached."""
    return unit(np.sum([encoder.vector(text) for text in passages(tool)], axis=0)).astype(_STORED).tobytes()


class DenseIndex:
    """The vectors of one catalog. Tools that are not cached are embedded here, so there should be few of those."""

    def __init__(self, tools: Sequence[Tool], encoder: Encoder, cache: VectorCache, stop: threading.Event) -> None:
        self._encoder = encoder
        self._vectors = np.zeros((len(tools), encoder.size), dtype=np.float32)
        keys = [cache.key(tool) for tool in yield_gil(tools, stop, 256)]
        rows = {key: row for row, key in enumerate(keys)}
        for key, stored in yield_gil(cache.read(keys), stop, 256):
            if isinstance(stored, bytes) and len(stored) == encoder.size * _STORED.itemsize:
                self._vectors[rows[key]] = np.frombuffer(stored, _STORED)
        # Neither a missing vector nor a damaged one has a length of one.
        with np.errstate(invalid="ignore"):
            lacking = np.flatnonzero(~np.isclose(np.vecdot(self._vectors, self._vectors), 1, atol=0.01)).tolist()
        fresh = {keys[row]: embedded(tools[row], encoder) for row in yield_gil(lacking, stop)}
        for row in lacking:
            self._vectors[row] = np.frombuffer(fresh[keys[row]], _STORED)
        if fresh:
            with suppress(TooltareError):
                cache.write(fresh)

    def cosines(self, text: str) -> Floats:
        # Unlike `@`, this stays on one core, and so never waits for a busy one.
        return np.asarray(np.vecdot(self._vectors, self._encoder.vector(text)))


def passages(tool: Tool) -> list[str]:
    """The texts whose mean vector is the tool's. The short ones keep a long description from drowning its point."""
    parts = document(tool)
    name = f"{spaced(parts.server)} {spaced(parts.name)}"
    whole = f"{name}: {parts.description[:400]} {spaced(parts.parameters[:400])} {parts.parameter_notes[:300]}"
    return [glossed(text) for text in (whole, name, parts.summary) if text]
