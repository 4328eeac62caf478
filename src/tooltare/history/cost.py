"""List prices, from the table that genai-prices ships. Nothing is fetched."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from tooltare.clients.transcripts import Turn
from tooltare.models.prompt import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

# Off-peak prices change on the half hour.
PRICE_SECONDS = 1800


@dataclass(frozen=True)
class Spend:
    """What one model was sent and gave back, in the turns whose usage was reported."""

    model: str
    turns: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usd: float | None  # None for a model without a price


def spending(turns: Iterable[Turn]) -> list[Spend]:
    by_model: dict[str, list[tuple[float, Usage]]] = {}
    for turn in turns:
        if turn.usage:
            by_model.setdefault(turn.model, []).append((turn.time, turn.usage))
    spends = []
    for model, own in by_model.items():
        costs = [price for time, usage in own if (price := cost(model, time, usage)) is not None]
        spends.append(
            Spend(
                model,
                len(own),
                sum(usage.input for _, usage in own),
                sum(usage.cache_read for _, usage in own),
                sum(usage.cache_write for _, usage in own),
                sum(usage.output for _, usage in own),
                sum(costs) if len(costs) == len(own) else None,
            )
        )
    return sorted(spends, key=lambda spend: -spend.input_tokens)


def cost(model: str, time: float, usage: Usage) -> float | None:
    """The dollars of one request. The library's own sum gives the same, but takes seconds for a few months of turns."""
    if not (rates := _rates(model, int(time // PRICE_SECONDS))):
        return None
    fresh, written = usage.input - usage.cache_read - usage.cache_write, usage.cache_write - usage.cache_write_1h
    counts = (fresh, usage.cache_read, written, usage.cache_write_1h, usage.output)
    return sum(count * _rate(rate, usage.input) for count, rate in zip(counts, rates, strict=True)) / 1e6


def _rate(price: "Decimal | TieredPrices", prompt_tokens: int) -> float:
    if isinstance(price, Decimal):
        return float(price)
    return float(next((tier.price for tier in reversed(price.tiers) if prompt_tokens > tier.start), price.base))


@cache
def _rates(model: str, period: int) -> "tuple[Decimal | TieredPrices, ...]":
    """Per million tokens: fresh input, cache reads, cache writes, those kept for an hour, and output."""
    listing = _listing(model)
    prices = listing.get_prices(datetime.fromtimestamp(period * PRICE_SECONDS, UTC)) if listing else None
    if prices is None or (fresh := prices.input_mtok) is None or prices.output_mtok is None:
        return ()
    read = fresh if prices.cache_read_mtok is None else prices.cache_read_mtok
    written = fresh if prices.cache_write_mtok is None else prices.cache_write_mtok
    return fresh, read, written, prices.cache_write_1h_mtok or written, prices.output_mtok


@cache
def _listing(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, None, None)[1]
    except LookupError:
        return None
