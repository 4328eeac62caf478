"""The process that fetches the model and fills the vector cache.

It reads one frame for each tool and then an empty one, and writes `IndexerNote` frames.
"""

import os
import random
import sys
import threading
from itertools import batched, takewhile
from typing import BinaryIO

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
    incoming, outgoing = workers.take_pipes()
    tools = [Tool(*msgspec.json.decode(data)) for data in takewhile(bool, workers.read_frames(incoming, bytes))]
    threading.Thread(target=_exit_when_closed, args=[incoming.fileno()], daemon=True).start()
    try:
        _index(tools, folder, outgoing)
    except (TooltareError, OSError) as error:
        workers.send(outgoing, IndexerNote(str(error), failed=True))


def _index(tools: list[Tool], folder: str | None, outgoing: BinaryIO) -> None:
    model = find_model(folder)
    if model is None:
        workers.send(outgoing, IndexerNote(f"Fetching {REPOSITORY} (23 MB)"))
        model = fetch_model()
    cache, encoder = VectorCache(model), Encoder(model)
    random.shuffle(tools)  # so gateways that start together share the work, with no lock
    done = 0
    for some in batched(tools, TOOLS_PER_WRITE):
        cache.write({cache.key(tool): embedded(tool, encoder) for tool in cache.missing(some)})
        done += len(some)
        workers.send(outgoing, IndexerNote(f"Indexed {done:,} of {len(tools):,} tools"))


def _exit_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
