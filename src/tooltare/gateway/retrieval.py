"""`retrieve_tools`: the finder's answer, and what the model must know about servers that could not be searched."""

import asyncio
import re
import time
from functools import partial
from typing import TYPE_CHECKING

from tooltare.gateway import builtins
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
from tooltare.tools.tool import Tool

if TYPE_CHECKING:
    from tooltare.tools.search.answer import SearchAnswer

_TOOL_NAME = re.compile(r"[\w.:-]*(?:_|[a-z][A-Z])[\w-]+")
_RESOURCES = "Its resources: call {0}.list_resources(server={1!r}), then {0}.read_resource(uri)."


class Retrieval:
    """Answers `retrieve_tools`, and logs each search."""

    def __init__(self, scope: Scope, registry: ToolRegistry, results: Results, runtime: Runtime) -> None:
        self._scope, self._registry, self._results, self._runtime = scope, registry, results, runtime

    async def answer(self, query: str, log: SessionLog, *, explain: bool = False) -> tuple[str, tuple[Tool, ...]]:
        """The text for the model, and the tools in it."""
        began, registry, words = time.time(), self._registry, query.strip()
        server = next((name for name, alias in self._scope.server_aliases.items() if words in (name, alias)), None)
        named = registry.upstreams[server] if server else registry.named_by(words) if len(words.split()) == 1 else None
        await registry.settle(SEARCH_WAIT_SECONDS, [named] if named else None)
        answer = await self._search(query, explain=explain)
        suspects = [named] if server and named else self._suspects(words, named, answer)
        if await registry.relist(suspects, began + SEARCH_WAIT_SECONDS - time.time()):
            answer = await self._search(query, explain=explain)
        notes = [] if named and named.manifest else [f"Not searched: {line}." for line in registry.missing()]
        if server and named and named.manifest and any(map(named.manifest.lists.get, RESOURCE_KINDS)):
            notes.append(_RESOURCES.format(RESERVED_SERVER, self._scope.server_aliases[server]))
        text = "\n".join([answer.text, *map(self._results.mask_text, notes)])
        size = len(text.encode())
        figures = (time.time() - began, len(query.encode(errors="replace")), size, size)
        log.add(Call(log.id, began, "search", "", RETRIEVE, "ok", *figures))
        return text, tuple(answer.tools)

    async def _search(self, query: str, *, explain: bool) -> "SearchAnswer":
        search = partial(self._runtime.finder.answer, self._catalog_for(query.strip()), query, explain=explain)
        return await asyncio.get_running_loop().run_in_executor(self._runtime.search_thread, search)

    def _suspects(self, words: str, named: Upstream | None, answer: "SearchAnswer") -> list[Upstream]:
        """The servers whose lists are worth checking before the model relies on this answer."""
        from tooltare.tools.search.answer import NO_MATCH

        upstreams, catalog = self._registry.upstreams, self._catalog_for(words)
        if catalog is builtins.CATALOG or not words:
            return []
        names = [word for word in re.split(r"[\s,]+", words) if _TOOL_NAME.fullmatch(word)]
        asks_by_name = named or len(names) == len(words.split())
        if NO_MATCH in answer.text or (asks_by_name and not all(map(catalog.resolve, names or [words]))):
            return [named] if named else list(upstreams.values())
        # Nothing on this machine shows that a remote server was upgraded, and asking it starts no process.
        hits = {upstreams[tool.server] for tool in answer.tools}
        return [upstream for upstream in hits if upstream.settings.url and not upstream.running]

    def _catalog_for(self, words: str) -> Catalog:
        own = words.startswith(RESERVED_SERVER) and (words == RESERVED_SERVER or builtins.CATALOG.resolve(words))
        return builtins.CATALOG if own else self._registry.catalog
