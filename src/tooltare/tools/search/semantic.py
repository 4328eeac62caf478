"""Decides when semantic search is ready for a catalog, and loads its index."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from weakref import WeakKeyDictionary

from tooltare.errors import TooltareError
from tooltare.settings import SearchSettings
from tooltare.tasks import yield_gil
from tooltare.tools.catalog import Catalog
from tooltare.tools.search.indexer import Indexer
from tooltare.tools.search.model import EmbeddingModel, VectorCache, find_model

if TYPE_CHECKING:
    from tooltare.tools.search.dense import DenseIndex, Encoder

# A search embeds this many new tools itself, in about a second, so one changed server never turns it lexical.
MAX_EMBEDDED_IN_SEARCH = 256
RECHECK_SECONDS = 10  # another process may finish the work, but looking costs more than a search
_NEXT_STEP = "Run `tooltare status --wait`"


@dataclass(frozen=True)
class SearchState:
    mode: Literal["hybrid", "lexical"]
    reason: str = ""  # why it is not hybrid

    def __str__(self) -> str:
        return f"{self.mode}: {self.reason}" if self.reason else self.mode


class SemanticSearch:
    """Holds the loaded model and a vector index per catalog. Starts the indexer when vectors are missing."""

    def __init__(self, settings: SearchSettings, stop: threading.Event) -> None:
        self._settings = settings
        self._stop = stop
        self._indexer = Indexer(settings.model, stop)
        self._loaded: tuple[EmbeddingModel, Encoder] | None = None
        self._load_failure = ""
        self._indexes: WeakKeyDictionary[Catalog, DenseIndex] = WeakKeyDictionary()
        self._looked: WeakKeyDictionary[Catalog, tuple[int, float]] = WeakKeyDictionary()

    def prepare(self, catalog: Catalog) -> None:
        if self._settings.semantic and catalog.tools:
            self._indexer.start(catalog.tools)

    def wait(self, catalog: Catalog, progress: Callable[[str], None]) -> SearchState:
        if self._settings.semantic:
            self._indexer.run(catalog.tools, progress)
            self.index(catalog)  # only loading the model proves that it works
        return self.state(catalog)

    def state(self, catalog: Catalog) -> SearchState:
        if catalog not in self._indexes:
            try:
                self._ready_model(catalog)
            except TooltareError as error:
                return SearchState("lexical", str(error))
        return SearchState("hybrid")

    def index(self, catalog: Catalog) -> "DenseIndex | None":
        """None until the model and nearly all the vectors are there."""
        if not self._settings.semantic or catalog in self._indexes:
            return self._indexes.get(catalog)
        runs, again_at = self._looked.get(catalog, (-1, 0.0))
        if runs != self._indexer.runs or time.monotonic() > again_at:
            self._looked[catalog] = (self._indexer.runs, time.monotonic() + RECHECK_SECONDS)
            try:
                self._indexes[catalog] = self._load(catalog)
            except TooltareError:
                if not self._load_failure:
                    self.prepare(catalog)
        return self._indexes.get(catalog)

    def close(self) -> None:
        self._indexer.stop()

    def _ready_model(self, catalog: Catalog) -> EmbeddingModel:
        """Raises the reason why search is lexical."""
        if not self._settings.semantic:
            raise TooltareError("search.semantic is false")
        if self._load_failure:
            raise TooltareError(self._load_failure)
        model = self._loaded[0] if self._loaded else find_model(self._settings.model)
        if model is None:
            raise TooltareError(self._indexer.failure or f"the model has not been fetched yet. {_NEXT_STEP}")
        lacking = len(VectorCache(model).missing(yield_gil(catalog.tools, self._stop, 32)))
        if lacking > MAX_EMBEDDED_IN_SEARCH:
            raise TooltareError(self._indexer.failure or f"{lacking:,} tools are not indexed yet. {_NEXT_STEP}")
        return model

    def _load(self, catalog: Catalog) -> "DenseIndex":
        model = self._ready_model(catalog)
        from tooltare.tools.search.dense import DenseIndex, Encoder

        if self._loaded is None:
            try:
                self._loaded = (model, Encoder(model))
            except TooltareError as error:
                self._load_failure = str(error)
                raise
        return DenseIndex(catalog.tools, self._loaded[1], VectorCache(model), self._stop)
