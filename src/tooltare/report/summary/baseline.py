"""What a client would have sent without the gateway."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import cast

from tooltare.catalog.names import RESERVED_SERVER, identifier
from tooltare.clients.registry import CLIENTS
from tooltare.clients.setup.model import Dialect
from tooltare.measure.pricing import price_tools
from tooltare.protocol.messages import Json
from tooltare.report.summary.runs import Bases, Run
from tooltare.store.calls import GatewaySession
from tooltare.tokens.models import DEFAULT_MODEL, model_named
from tooltare.wire.fields import string

type ToolList = Callable[[str], list[Json]]  # by digest
type Named = list[tuple[tuple[str, str], Json]]  # each definition with its server and its own name

# For a session that left only the gateway's log.
USUAL_MODELS = {"codex": "gpt-5", "gemini": "gemini"}
# Past its limit this client shows a short preview and leaves the rest in a file. The others cut a result to fit.
PREVIEW_BYTES = {"claude": 2_000}


@dataclass(frozen=True)
class Baseline:
    client: str
    standing: int  # the tokens of each request that the gateway's tool list saves; negative when it costs
    load: Callable[[str, str], int]  # the tokens of a definition that the client would have fetched on first use
    output_cut: int | None

    def shown(self, result_bytes: int) -> int:
        cut = self.output_cut
        return PREVIEW_BYTES.get(self.client, cut) if cut and result_bytes > cut else result_bytes


class Baselines:
    """Many sessions share their tool lists, which are priced once."""

    def __init__(self, tool_list: ToolList, bases: Bases) -> None:
        self._tool_list, self._bases = cache(tool_list), bases
        self._of = cache(self._baseline)

    def of(self, run: Run, gateway: GatewaySession) -> Baseline | None:
        if not (gateway.listed_digest and gateway.served_digest):
            return None
        model = steps[-1].model if (steps := run.main) else USUAL_MODELS.get(run.client, DEFAULT_MODEL)
        defers = _dialect(run.client).defers and self._deferral_is_on(run, model)
        return self._of(run.client, model, gateway.listed_digest, gateway.served_digest, gateway.mode, defers)

    def _deferral_is_on(self, run: Run, model: str) -> bool:
        if run.client == "codex":
            return model_named(model).family == "openai"
        # A recording shows deferral that the user has turned off. A lane may have turned it off by itself.
        turn = next((step.recorded for step in run.main if step.recorded), None)
        return (
            bool(run.lane) or not turn or any(e.category == "deferred_listing" for e in self._bases[turn.base_digest])
        )

    def _baseline(self, client: str, model_name: str, listed: str, served: str, mode: str, defers: bool) -> Baseline:
        model, dialect = model_named(model_name), _dialect(client)
        given = [
            ((RESERVED_SERVER, string(tool.get("name"))), tool) for tool in self._tool_list(listed)[: dialect.tool_cap]
        ]
        own = [(_split(string(tool.get("name"))), tool) for tool in self._tool_list(served)[: dialect.tool_cap]]
        by_name = {(identifier(name[0]), identifier(name[1])): (name, tool) for name, tool in own}

        def whole(tools: Named) -> int:
            return sum(price_tools([tool | {"name": dialect.spell(*name)} for name, tool in tools], model))

        def names(tools: Named) -> int:
            lines = (dialect.prefix(name[0]) if client == "codex" else dialect.spell(*name) for name, _ in tools)
            return model.count("\n".join(dict.fromkeys(lines)))

        @cache
        def load(server: str, tool: str) -> int:
            found = by_name.get((identifier(server), identifier(tool)))
            return whole([found]) if found and defers and mode != "direct" else 0

        # The four tools of search mode are always loaded. Directly listed ones are deferred like any others.
        without = names(own) if defers else whole(own)
        paid = names(given) if defers and mode == "direct" else whole(given)
        return Baseline(client, without - paid, load, dialect.output_cut)


def _split(name: str) -> tuple[str, str]:
    server, _, tool = name.partition("__")
    return server, tool


@cache
def _dialect(name: str) -> Dialect:
    """An unknown client is taken to send every schema and every result whole."""
    setup = next((client.aspect("setup") for client in CLIENTS if client.name == name), None)
    return cast(Dialect, setup.DIALECT) if setup else Dialect()
