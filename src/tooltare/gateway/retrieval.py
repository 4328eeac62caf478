"""`retrieve_tools`: the finder's answer, and what the model must know about servers that could not be searched."""

import asyncio
import time

from tooltare.gateway import builtins
from tooltare.gateway.listing import RETRIEVE
from tooltare.gateway.log import SessionLog
from tooltare.gateway.registry import SEARCH_WAIT_SECONDS, ToolRegistry
from tooltare.gateway.resources import RESOURCE_KINDS
from tooltare.gateway.results.results import Results
from tooltare.gateway.runtime import Runtime
from tooltare.gateway.scope import Scope
from tooltare.store.calls import Call
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.tool import Tool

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
        catalog = self._catalog_for(words)
        finder = self._runtime.finder
        answer = await asyncio.get_running_loop().run_in_executor(
            self._runtime.search_thread, lambda: finder.answer(catalog, query, explain=explain)
        )
        notes = [] if named and named.manifest else [f"Not searched: {line}." for line in registry.missing()]
        if server and named and named.manifest and any(map(named.manifest.lists.get, RESOURCE_KINDS)):
            notes.append(_RESOURCES.format(RESERVED_SERVER, self._scope.server_aliases[server]))
        text = "\n".join([answer.text, *map(self._results.mask_text, notes)])
        size = len(text.encode())
        figures = (time.time() - began, len(query.encode(errors="replace")), size, size)
        log.add(Call(log.id, began, "search", "", RETRIEVE, "ok", *figures))
        return text, tuple(answer.tools)

    def _catalog_for(self, words: str) -> Catalog:
        own = words.startswith(RESERVED_SERVER) and (words == RESERVED_SERVER or builtins.CATALOG.resolve(words))
        return builtins.CATALOG if own else self._registry.catalog
