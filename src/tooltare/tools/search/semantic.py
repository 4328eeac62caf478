"""Whether search by meaning is ready for a catalogue, and having it once it is."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from weakref import WeakKeyDictionary

from tooltare.errors import TooltareError
from tooltare.settings import SearchSettings
from tooltare.tools.catalog import Catalog
from tooltare.tools.search.dense import VectorCache
from tooltare.tools.search.indexer import Indexer
from tooltare.tools.search.model import EmbeddingModel, find_model
from tooltare.tools.search.pace import Pace

if TYPE_CHECKING:
    from tooltare.tools.search.dense import DenseIndex
    from tooltare.tools.search.encoder import Encoder

# A search embeds this many new tools itself, in about a second, so one changed server never turns it lexical.
MAX_EMBEDDED_IN_SEARCH = 256
RECHECK_SECONDS = 10  # another process may finish the work, but looking costs more than a search
_REMEDY = "Run `tooltare status --wait`"


@dataclass(frozen=True)
class State:
    mode: Literal["hybrid", "lexical"]
    reason: str = ""  # why it is not hybrid

    def __str__(self) -> str:
        return f"{self.mode}: {self.reason}" if self.reason else self.mode


class Semantic:
    def __init__(self, settings: SearchSettings, pace: Pace) -> None:
        self._settings = settings
        self._pace = pace
        self._indexer = Indexer(settings.model, pace)
        self._loaded: tuple[EmbeddingModel, Encoder] | None = None
        self._load_failure = ""
        self._indexes: WeakKeyDictionary[Catalog, DenseIndex] = WeakKeyDictionary()
        self._looked: WeakKeyDictionary[Catalog, tuple[int, float]] = WeakKeyDictionary()

    def prepare(self, catalog: Catalog) -> None:
        if self._settings.semantic and catalog.tools:
            self._indexer.start(catalog.tools)

    def wait(self, catalog: Catalog, progress: Callable[[str], None]) -> State:
        if self._settings.semantic:
            self._indexer.run(catalog.tools, progress)
            self.index(catalog)  # only loading the model proves that it works
        return self.state(catalog)

    def state(self, catalog: Catalog) -> State:
        if catalog not in self._indexes:
            try:
                self._ready_model(catalog)
            except TooltareError as error:
                return State("lexical", str(error))
        return State("hybrid")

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
            raise TooltareError(self._indexer.failure or f"the model has not been fetched yet. {_REMEDY}")
        lacking = len(VectorCache(model).missing(self._pace.over(catalog.tools, 32)))
        if lacking > MAX_EMBEDDED_IN_SEARCH:
            raise TooltareError(self._indexer.failure or f"{lacking:,} tools are not indexed yet. {_REMEDY}")
        return model

    def _load(self, catalog: Catalog) -> "DenseIndex":
        model = self._ready_model(catalog)
        from tooltare.tools.search.dense import DenseIndex
        from tooltare.tools.search.encoder import Encoder

        if self._loaded is None:
            try:
                self._loaded = (model, Encoder(model))
            except TooltareError as error:
                self._load_failure = str(error)
                raise
        return DenseIndex(catalog.tools, self._loaded[1], VectorCache(model), self._pace)
