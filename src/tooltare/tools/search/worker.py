"""The process that fetches the model and fills the vector cache.

Its input is a tool on each line and then an empty line, and its output is a `IndexerNote` on each line.
"""

import os
import random
import sys
import threading
from itertools import batched

import msgspec

from tooltare.errors import TooltareError
from tooltare.processes import workers
from tooltare.tools.search.dense import VectorCache, embedded
from tooltare.tools.search.encoder import Encoder
from tooltare.tools.search.indexer import IndexerNote
from tooltare.tools.search.model import REPOSITORY, fetch_model, find_model
from tooltare.tools.tool import Tool

TOOLS_PER_WRITE = 128  # no more than a second's work is lost when the gateway stops


def main(folder: str | None = None) -> None:
    tools = [Tool(*msgspec.json.decode(line)) for line in iter(sys.stdin.buffer.readline, b"\n")]
    _end_with_input()
    try:
        _index(tools, folder)
    except (TooltareError, OSError) as error:
        _tell(IndexerNote(str(error), failed=True))


def _index(tools: list[Tool], folder: str | None) -> None:
    model = find_model(folder)
    if model is None:
        _tell(IndexerNote(f"Fetching {REPOSITORY} (23 MB)"))
        model = fetch_model()
    cache, encoder = VectorCache(model), Encoder(model)
    random.shuffle(tools)  # so gateways that start together share the work, with no lock
    done = 0
    for some in batched(tools, TOOLS_PER_WRITE):
        cache.write({cache.key(tool): embedded(tool, encoder) for tool in cache.missing(some)})
        done += len(some)
        _tell(IndexerNote(f"Indexed {done:,} of {len(tools):,} tools"))


def _tell(note: IndexerNote) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(note) + b"\n")
    sys.stdout.buffer.flush()


def _end_with_input() -> None:
    pipe = workers.take_input()

    def watch() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
