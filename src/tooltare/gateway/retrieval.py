"""`retrieve_tools`: the finder's answer, and what the model must know about servers that could not be searched."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from tooltare.gateway import builtins
from tooltare.gateway.learning import Knowledge, Learning
from tooltare.gateway.listing import RETRIEVE
from tooltare.gateway.log import SessionLog
from tooltare.gateway.registry import SEARCH_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.resources import RESOURCE_KINDS
from tooltare.gateway.results.results import Results
from tooltare.gateway.runtime import Runtime
from tooltare.gateway.scope import Scope
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.store.calls import Call
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER

if TYPE_CHECKING:
    from tooltare.tools.search.answer import SearchAnswer

MAX_NAME_CHARS = 128
_TOOL_NAME = re.compile(r"[\w.:-]*(?:_|[a-z][A-Z])[\w-]+")
_RESOURCES = "Its resources: call {0}.list_resources(server={1!r}), then {0}.read_resource(uri)."


class Retrieval:
    """Answers `retrieve_tools`, and logs each search."""

    def __init__(
        self, scope: Scope, registry: ToolRegistry, results: Results, runtime: Runtime, learning: Learning
    ) -> None:
        self._learning = learning
        self._scope, self._registry, self._results, self._runtime = scope, registry, results, runtime

    async def answer(self, query: str, log: SessionLog, *, explain: bool = False) -> "SearchAnswer":
        """The answer for the model of this session."""
        from tooltare.gateway.briefing import Briefing

        self._registry.reload_saved()
        await self._learning.save()
        began, registry, words = time.time(), self._registry, query.strip()
        server = next((name for name, alias in self._scope.server_aliases.items() if words in (name, alias)), None)
        named = registry.upstreams[server] if server else registry.named_by(words) if len(words.split()) == 1 else None
        await registry.settle(SEARCH_WAIT_SECONDS, [named] if named else None)
        answer, knowledge = await self._search(query, explain=explain)
        suspects = [named] if server and named else self._suspects(words, named, answer)
        if await registry.relist(suspects, began + SEARCH_WAIT_SECONDS - time.time()):
            answer, knowledge = await self._search(query, explain=explain)
        notes = [] if named and named.manifest else [f"Not searched: {line}." for line in registry.missing()]
        if server and named and named.manifest and any(map(named.manifest.lists.get, RESOURCE_KINDS)):
            notes.append(_RESOURCES.format(RESERVED_SERVER, self._scope.server_aliases[server]))
        shown, scripts = self._learning.shown(log), self._scope.settings.scripts.enabled
        extras = Briefing(answer, registry.catalog, knowledge, shown).lines(scripts=scripts)
        text = "\n".join([answer.text, *extras, *map(self._results.mask_text, notes)])
        size = len(text.encode())
        figures = (time.time() - began, len(query.encode(errors="replace")), size, size)
        log.add(Call(log.id, began, "search", "", RETRIEVE, "ok", *figures))
        return replace(answer, text=text)

    async def guesses(self, name: str, argument_names: Iterable[str]) -> str:
        """The signatures of the tools that an unknown name may have meant. Nothing is run."""
        from tooltare.tools.search.answer import guesses

        catalog, finder = self._registry.catalog, self._runtime.finder
        return await self._in_thread(
            lambda: guesses(finder.guess(catalog, name, argument_names), self._learning.read().returns)
        )

    async def _search(self, query: str, *, explain: bool) -> tuple["SearchAnswer", Knowledge]:
        catalog, finder = self._catalog_for(query.strip()), self._runtime.finder

        def search() -> tuple["SearchAnswer", Knowledge]:
            knowledge = self._learning.read()
            return finder.answer(catalog, query, explain=explain, returns=knowledge.returns), knowledge

        return await self._in_thread(search)

    async def _in_thread[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._runtime.search_thread, work)

    def _suspects(self, words: str, named: Upstream | None, answer: "SearchAnswer") -> list[Upstream]:
        """The servers whose lists are worth checking before the model relies on this answer."""
        from tooltare.tools.search.answer import NO_MATCH

        upstreams, catalog = self._registry.upstreams, self._catalog_for(words)
        if catalog is builtins.CATALOG or not words:
            return []
        names = [word for word in re.split(r"[\s,]+", words) if _TOOL_NAME.fullmatch(word[:MAX_NAME_CHARS])]
        asks_by_name = named or len(names) == len(words.split())
        if NO_MATCH in answer.text or (asks_by_name and not all(map(catalog.resolve, names or [words]))):
            return [named] if named else list(upstreams.values())
        # Nothing on this machine shows that a remote server was upgraded, and asking it starts no process.
        hits = {upstreams[tool.server] for tool in answer.tools if tool.server in upstreams}
        return [upstream for upstream in hits if upstream.settings.url and not upstream.running]

    def _catalog_for(self, words: str) -> Catalog:
        own = words.startswith(RESERVED_SERVER) and (words == RESERVED_SERVER or builtins.CATALOG.resolve(words))
        return builtins.CATALOG if own else self._registry.catalog
