"""The entry point of search. Nothing heavy is imported until the first query."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

from tooltare.settings import SearchSettings
from tooltare.tools.catalog import Catalog
from tooltare.tools.search import answer as answers
from tooltare.tools.search.answer import SearchAnswer
from tooltare.tools.search.names import code_like, pieces
from tooltare.tools.search.semantic import SearchState, SemanticSearch

if TYPE_CHECKING:
    from tooltare.tools.search.lexical import Lexicon
    from tooltare.tools.search.ranking import Ranking, SearchIndex

MAX_QUERY_CHARS = 4000  # a hundred names, or a long request


class Finder:
    """Answers search queries. `answer` blocks and must be called from one thread; the other methods are thread-safe."""

    def __init__(self, settings: SearchSettings) -> None:
        self._stop = threading.Event()
        self._semantic = SemanticSearch(settings, self._stop)
        self._lexicon: Lexicon | None = None
        self._indexes: WeakKeyDictionary[Catalog, SearchIndex] = WeakKeyDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def answer(self, catalog: Catalog, query: str, *, explain: bool = False) -> SearchAnswer:
        """The answer to a task, a server's name, or exact names. `catalog` is all that the asker may see."""
        text = query.strip()[:MAX_QUERY_CHARS]
        if not catalog.tools or not any(map(str.isalnum, text)):
            return answers.overview(catalog)
        found = self._by_name(catalog, text)
        verdict = "the query is a name, so nothing was ranked"
        if found is None:
            ranking = self.rank(catalog, text)
            found = answers.matches(ranking, _absent(catalog, text), explain=explain)
            verdict = f"{self.state(catalog)}. {ranking.confidence}" if explain else ""
        if len(query.strip()) > MAX_QUERY_CHARS:
            found = replace(
                found, text=f"{found.text}\nOnly the query's first {MAX_QUERY_CHARS:,} characters were read."
            )
        return replace(found, text=f"{found.text}\nSearch: {verdict}") if explain else found

    def rank(self, catalog: Catalog, query: str) -> "Ranking":
        """The plausible tools for a task, best first. The catalog must not be empty. Blocks, as `answer` does."""
        dense = self._semantic.index(catalog)
        return self._index(catalog).rank(query.strip()[:MAX_QUERY_CHARS], dense.cosines if dense else None)

    def prepare(self, catalog: Catalog) -> None:
        """Start fetching the model and embedding these tools, and return at once."""
        self._semantic.prepare(catalog)

    def wait(self, catalog: Catalog, progress: Callable[[str], None]) -> SearchState:
        """Fetch the model and embed these tools now."""
        return self._semantic.wait(catalog, progress)

    def state(self, catalog: Catalog) -> SearchState:
        """How the next search would rank, told without loading the model."""
        return self._semantic.state(catalog)

    def close(self) -> None:
        self._semantic.close()

    def _by_name(self, catalog: Catalog, text: str) -> SearchAnswer | None:
        names = self._index(catalog).names
        tools = catalog.resolve(text)
        if server := names.server(text):
            return answers.server(catalog, server, namesakes=tools)
        if tools:
            return answers.definitions(tools, [])
        words = pieces(text)
        exact = {word: catalog.resolve(word) for word in words}
        if not any(exact.values()) or not all(exact[word] or code_like(word) for word in words):
            return None
        if len(words) > 1 and names.spelling(text):  # `read file` asks for `read_file`, not for `read` and `file`
            return None
        found = [tool for word in words for tool in exact[word] or (catalog.tools[row] for row in names.near(word))]
        return answers.definitions(list(dict.fromkeys(found)), [word for word in exact if not exact[word]])

    def _index(self, catalog: Catalog) -> "SearchIndex":
        from tooltare.tools.search.lexical import Lexicon
        from tooltare.tools.search.ranking import SearchIndex

        if catalog not in self._indexes:
            self._lexicon = self._lexicon or Lexicon()
            self._indexes[catalog] = SearchIndex(catalog.tools, self._lexicon, self._stop)
        return self._indexes[catalog]


def _absent(catalog: Catalog, text: str) -> list[str]:
    """Ranked tools must not pass for the one that was asked for as `server.tool`, and is not there."""
    server, _, tool = text.partition(".")
    return [text] if server in catalog.servers and tool.isidentifier() else []
