"""Text to unit vectors, on one core. ONNX Runtime releases the interpreter's lock while it loads and runs."""

import os

import numpy as np
from numpy.typing import NDArray

from tooltare.errors import TooltareError
from tooltare.text import printable
from tooltare.tools.prose import summary
from tooltare.tools.search.model import EmbeddingModel

type Floats = NDArray[np.float32]

MAX_TOKENS = 128


class Encoder:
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
