"""What a client would send with the gateway in place, and what it sends for the same entries now."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tooltare.adopt.denies import union
from tooltare.adopt.install.importing import Outcome
from tooltare.catalog.catalog import Catalog
from tooltare.catalog.rules import Rules
from tooltare.catalog.tool import Listing
from tooltare.clients.setup.protection import denied
from tooltare.config.settings import Settings
from tooltare.gateway.listing import listed_tools
from tooltare.protocol.messages import Json

# Up to here, a search and its answer before each new tool cost about what they save.
SMALL_TOOLS = 25
SMALL_TOKENS = 5000

type Price = Callable[[list[Json]], int]


@dataclass(frozen=True)
class Load:
    tools: int
    tokens: int


@dataclass(frozen=True)
class Forecast:
    replaced: Load  # the entries that move, with every schema sent
    direct: Load
    search: Load
    lost: tuple[str, ...]  # tools that the client has now, and that `tooltare.toml` denies

    @property
    def small(self) -> bool:
        return self.direct.tools <= SMALL_TOOLS and self.direct.tokens <= SMALL_TOKENS


def forecast(
    settings: Settings, listings: Sequence[Listing], moving: Sequence[Outcome], lane: str | None, price: Price
) -> Forecast:
    def load(tools: list[Json]) -> Load:
        return Load(len(tools), price(tools))

    names = {outcome.name for outcome in moving}
    own = [listing for listing in listings if listing.server in names]
    own_deny = union(*(patterns for o in moving for patterns in denied(o.setup, o.entry, o.name)))
    now, then = Rules(own_deny), Rules(settings.deny)
    sent = [tool for tool in Catalog.of(own).tools if not now.matches(tool.server, tool.name, tool.id)]
    return Forecast(
        # As their servers word them: the gateway's own clean-up is part of the saving.
        load([tool.definition | {"name": f"{tool.server}__{tool.name}"} for tool in sent]),
        load(listed_tools(settings, listings, lane, "direct")),
        load(listed_tools(settings, listings, lane, "search")),
        tuple(tool.id for tool in sent if then.matches(tool.server, tool.name, tool.id)),
    )
