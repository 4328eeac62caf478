"""The entry point of search. Nothing heavy is imported until the first query."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Literal, Self
from weakref import WeakKeyDictionary

from tooltare.errors import TooltareError
from tooltare.settings import SearchSettings
from tooltare.tasks import yield_gil
from tooltare.tools.catalog import Catalog
from tooltare.tools.returns import Returns, return_shape
from tooltare.tools.search import answer as answers
from tooltare.tools.search.answer import SearchAnswer
from tooltare.tools.search.encoder import EncoderProcess
from tooltare.tools.search.indexer import Indexer
from tooltare.tools.search.model import EmbeddingModel, VectorCache, find_model
from tooltare.tools.search.names import MAX_NAME_CHARS, code_like, pieces
from tooltare.tools.search.words import spaced
from tooltare.tools.tool import Tool

if TYPE_CHECKING:
    from tooltare.tools.search.dense import DenseIndex
    from tooltare.tools.search.lexical import Lexicon
    from tooltare.tools.search.ranking import Ranking, SearchIndex

MAX_QUERY_CHARS = 4000  # a hundred names, or a long request
# A search embeds this many new tools itself, in about a second, so one changed server never turns it lexical.
MAX_EMBEDDED_IN_SEARCH = 256
MAX_GUESSES = 4
RECHECK_SECONDS = 10  # another process may finish the work, but looking costs more than a search
_NEXT_STEP = "Run `tooltare status --wait`"


@dataclass(frozen=True)
class SearchState:
    mode: Literal["hybrid", "lexical"]
    reason: str = ""  # why it is not hybrid

    def __str__(self) -> str:
        return f"{self.mode}: {self.reason}" if self.reason else self.mode


class Finder:
    """Answers search queries. `answer` blocks and must be called from one thread; the other methods are thread-safe."""

    def __init__(self, settings: SearchSettings) -> None:
        self._stop = threading.Event()
        self._settings = settings
        self._indexer = Indexer(settings.model, self._stop)
        self._loaded: tuple[EmbeddingModel, EncoderProcess] | None = None
        self._load_failure = ""
        self._vectors: WeakKeyDictionary[Catalog, DenseIndex] = WeakKeyDictionary()
        self._looked: WeakKeyDictionary[Catalog, tuple[int, float]] = WeakKeyDictionary()
        self._lexicon: Lexicon | None = None
        self._indexes: WeakKeyDictionary[Catalog, SearchIndex] = WeakKeyDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def answer(
        self, catalog: Catalog, query: str, *, explain: bool = False, returns: Returns = return_shape
    ) -> SearchAnswer:
        """The answer to a task, a server's name, or exact names. `catalog` is all that the asker may see."""
        text = query.strip()[:MAX_QUERY_CHARS]
        if not catalog.tools or not any(map(str.isalnum, text)):
            return answers.overview(catalog)
        found = self._by_name(catalog, text, returns)
        verdict = "the query is a name, so nothing was ranked"
        if found is None:
            ranking = self.rank(catalog, text)
            found = answers.matches(ranking, _absent(catalog, text), returns, explain=explain)
            verdict = f"{self.state(catalog)}. {ranking.confidence}" if explain else ""
        if len(query.strip()) > MAX_QUERY_CHARS:
            found = replace(
                found, text=f"{found.text}\nOnly the query's first {MAX_QUERY_CHARS:,} characters were read."
            )
        return replace(found, text=f"{found.text}\nSearch: {verdict}") if explain else found

    def rank(self, catalog: Catalog, query: str) -> "Ranking":
        """The plausible tools for a task, best first. The catalog must not be empty. Blocks, as `answer` does."""
        text = query.strip()[:MAX_QUERY_CHARS]
        if dense := self._dense(catalog):
            with suppress(TooltareError):  # the model's process could not be started again
                return self._index(catalog).rank(text, cache(dense.cosines))
        return self._index(catalog).rank(text, None)

    def guess(self, catalog: Catalog, name: str, argument_names: Iterable[str]) -> list[Tool]:
        """The tools that an unknown name most likely meant: by its spelling, and then as a query with its arguments."""
        if not catalog.tools:
            return []
        query = spaced(" ".join([name[:MAX_NAME_CHARS].removeprefix("mcp__"), *argument_names])[:MAX_QUERY_CHARS])
        ranked = [hit.tool for hit in self.rank(catalog, query).hits]
        tools = [*catalog.nearest(name, 2, cutoff=0.85), *ranked[: MAX_GUESSES - 1], *catalog.nearest(name)]
        return list(dict.fromkeys(tools))[:MAX_GUESSES]

    def prepare(self, catalog: Catalog) -> None:
        """Start fetching the model and embedding these tools, and return at once."""
        if self._settings.semantic and catalog.tools:
            self._indexer.start(catalog.tools)

    def wait(self, catalog: Catalog, progress: Callable[[str], None]) -> SearchState:
        """Fetch the model and embed these tools now."""
        if self._settings.semantic:
            self._indexer.run(catalog.tools, progress)
            self._dense(catalog)  # only loading the model proves that it works
        return self.state(catalog)

    def state(self, catalog: Catalog) -> SearchState:
        """How the next search would rank, told without loading the model."""
        if catalog not in self._vectors:
            try:
                self._ready_model(catalog)
            except TooltareError as error:
                return SearchState("lexical", str(error))
        return SearchState("hybrid")

    def _dense(self, catalog: Catalog) -> "DenseIndex | None":
        """None until the model and nearly all the vectors are there."""
        if not self._settings.semantic or catalog in self._vectors:
            return self._vectors.get(catalog)
        runs, again_at = self._looked.get(catalog, (-1, 0.0))
        if runs != self._indexer.runs or time.monotonic() > again_at:
            self._looked[catalog] = (self._indexer.runs, time.monotonic() + RECHECK_SECONDS)
            try:
                self._vectors[catalog] = self._load(catalog)
            except TooltareError:
                if not self._load_failure:
                    self.prepare(catalog)
        return self._vectors.get(catalog)

    def close(self) -> None:
        self._indexer.stop()
        if self._loaded:
            self._loaded[1].close()

    def _by_name(self, catalog: Catalog, text: str, returns: Returns) -> SearchAnswer | None:
        names = self._index(catalog).names
        tools = catalog.resolve(text)
        if server := names.server(text):
            return answers.server(catalog, server, returns, namesakes=tools)
        if tools:
            return answers.definitions(tools, [], returns)
        words = pieces(text)
        exact = {word: catalog.resolve(word) for word in words}
        if not any(exact.values()) or not all(exact[word] or code_like(word) for word in words):
            return None
        if len(words) > 1 and names.spelling(text):  # `read file` asks for `read_file`, not for `read` and `file`
            return None
        found = [tool for word in words for tool in exact[word] or (catalog.tools[row] for row in names.near(word))]
        return answers.definitions(list(dict.fromkeys(found)), [word for word in exact if not exact[word]], returns)

    def _index(self, catalog: Catalog) -> "SearchIndex":
        from tooltare.tools.search.lexical import Lexicon
        from tooltare.tools.search.ranking import SearchIndex

        if catalog not in self._indexes:
            self._lexicon = self._lexicon or Lexicon()
            self._indexes[catalog] = SearchIndex(catalog.tools, self._lexicon, self._stop)
        return self._indexes[catalog]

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
        if self._loaded is None:
            self._loaded = (model, EncoderProcess(model))
        encoder = self._loaded[1]
        try:
            encoder.start()
            from tooltare.tools.search.dense import DenseIndex  # NumPy loads here while the model loads there

            return DenseIndex(catalog.tools, encoder.embed, VectorCache(model), self._stop)
        except TooltareError as error:
            self._load_failure = str(error)
            raise


def _absent(catalog: Catalog, text: str) -> list[str]:
    """Ranked tools must not pass for the one that was asked for as `server.tool`, and is not there."""
    server, _, tool = text.partition(".")
    return [text] if server in catalog.servers and tool.isidentifier() else []
