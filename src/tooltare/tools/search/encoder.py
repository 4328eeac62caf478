"""Running the embedding model. A gateway runs it in a process of its own, since its memory can't be freed otherwise."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tooltare.errors import TooltareError
from tooltare.processes import workers
from tooltare.text import printable, summary
from tooltare.tools.search.model import EmbeddingModel

MAX_TOKENS = 128
IDLE_SECONDS = 45  # after this the process leaves, and the next search starts it again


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
            self.embed("tool")
        except Exception as error:  # both libraries raise plain exceptions
            raise TooltareError(f"can't load the model's {loading} ({summary(str(error), 300)})") from error

    def embed(self, text: str) -> bytes:
        """Texts are never batched: a quantised model would give each a vector that depends on the others."""
        import numpy as np

        from tooltare.tools.search.dense import unit

        ids = np.array([self._tokenizer.encode(printable(text)).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        return unit(np.atleast_2d(output).mean(axis=0)).tobytes()


class _Reply(msgspec.Struct, frozen=True):
    vector: bytes = b""
    error: str = ""


class EncoderProcess:
    """An `Encoder` in a worker process, which is started when needed and leaves when idle. Thread-safe."""

    def __init__(self, model: EmbeddingModel) -> None:
        self._words = workers.command("tooltare.tools.search.encoder", str(model.tokenizer), str(model.weights))
        self._lock = threading.RLock()
        self._worker: subprocess.Popen[bytes] | None = None
        self._used_at = 0.0
        self._closed = threading.Event()

    def start(self) -> subprocess.Popen[bytes]:
        """Have the model loading, without waiting for it."""
        with self._lock:
            self._used_at = time.monotonic()
            if self._closed.is_set():
                raise TooltareError("tooltare is shutting down.")
            if self._worker and self._worker.poll() is not None:
                self._stop()
            if self._worker is None:
                try:
                    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
                    self._worker = workers.start_blocking(self._words, env, background=False)
                except OSError as error:
                    raise TooltareError(f"can't start the model's process ({error})") from error
                threading.Thread(target=self._stop_when_idle, args=[self._worker], daemon=True).start()
            return self._worker

    def embed(self, text: str) -> bytes:
        with self._lock:
            worker, reply = self.start(), _Reply(error="the model's process ended")
            assert worker.stdin and worker.stdout
            with suppress(OSError):  # a worker that could not load the model has left its reason to be read
                workers.send(worker.stdin, printable(text))
            with suppress(OSError, ValueError):
                reply = next(workers.read_frames(worker.stdout, _Reply), reply)
            if reply.error:
                self._stop()
                raise TooltareError(reply.error)
            return reply.vector

    def close(self) -> None:
        self._closed.set()
        if worker := self._worker:
            worker.kill()  # before the lock, which a search holds while it waits for this process
        with self._lock:
            self._stop()

    def _stop_when_idle(self, worker: subprocess.Popen[bytes]) -> None:
        while self._worker is worker and not self._closed.wait(self._used_at + IDLE_SECONDS - time.monotonic()):
            with self._lock:
                if self._worker is worker and time.monotonic() >= self._used_at + IDLE_SECONDS:
                    self._stop()

    def _stop(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            with suppress(OSError), worker:
                worker.kill()


def main(tokenizer: str, weights: str) -> None:
    """The worker process. It answers each frame of text with a `_Reply`."""
    incoming, outgoing = workers.take_pipes()
    try:
        encoder = Encoder(EmbeddingModel(Path(tokenizer), Path(weights), digest=""))
    except TooltareError as error:
        workers.send(outgoing, _Reply(error=str(error)))
        return
    for text in workers.read_frames(incoming, str):
        workers.send(outgoing, _Reply(encoder.embed(text)))


if __name__ == "__main__":
    main(*sys.argv[1:])
