"""List prices and context windows, from the table that genai-prices ships. Nothing is fetched."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from tooltare.models.prompt import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

# Off-peak prices change on the half hour.
PRICE_SECONDS = 1800
STANDARD_TIERS = ("", "auto", "default", "standard", "on_demand")
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|openai|qwen|deepseek|google|cohere)\.")
# What LiteLLM and OpenCode call a provider, where genai-prices has another name for it.
_PROVIDER_IDS = {"bedrock": "aws", "amazon-bedrock": "aws", "vertex_ai": "google", "together_ai": "together"}
# A model behind one of these prefixes runs on the user's own machine, whatever others charge for it.
_LOCAL_PROVIDERS = ("ollama", "ollama_chat", "lmstudio", "lm_studio", "hosted_vllm", "llama.cpp")


def price(model: str, time: float, usage: Usage) -> float | None:
    """The dollars of one turn, with the other requests that were billed with it. None if any has no list price."""
    total = _price_of_one(model, time, usage)
    for other in usage.others:
        more = price(other.model or model, time, other.usage)
        total = None if total is None or more is None else total + more
    return total


def bare_name(name: str) -> str:
    """A model's name without what routers and clouds wrap it in: `anthropic/…`, `us.anthropic.…-v1:0`, `…@20250929`."""
    return re.sub(r"^.*/|^(?:[\w-]+\.)*(?:anthropic|openai)\.|-v\d+(?::\d+)?$|@.*$|\[1m\]$", "", name)


def listing_at(provider: str | None, name: str) -> "ModelInfo | None":
    """The table's entry for a model at one provider. With None, the provider is the one that the name suggests."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, provider, None)[1]
    except LookupError:
        return None


def _price_of_one(model: str, time: float, usage: Usage) -> float | None:
    """The library's own sum gives the same, but takes seconds for a few months of turns."""
    if not (rates := _rates(model, usage.tier, int(time // PRICE_SECONDS))):
        return None
    fresh, written = usage.input - usage.cache_read - usage.cache_write, usage.cache_write - usage.cache_write_1h
    counts = (fresh, usage.cache_read, written, usage.cache_write_1h, usage.output)
    return sum(count * _rate(rate, usage.input) for count, rate in zip(counts, rates, strict=True)) / 1e6


def _rate(rate: "Decimal | TieredPrices", prompt_tokens: int) -> float:
    if isinstance(rate, Decimal):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if prompt_tokens > tier.start), rate.base))


@cache
def _rates(model: str, tier: str, period: int) -> "tuple[Decimal | TieredPrices, ...]":
    """Per million tokens: fresh input, cache reads, cache writes, those kept for an hour, and output."""
    prices = _prices(model, tier, datetime.fromtimestamp(period * PRICE_SECONDS, UTC))
    if prices is None or (fresh := prices.input_mtok) is None or prices.output_mtok is None:
        return ()
    read = fresh if prices.cache_read_mtok is None else prices.cache_read_mtok
    written = fresh if prices.cache_write_mtok is None else prices.cache_write_mtok
    return fresh, read, written, prices.cache_write_1h_mtok or written, prices.output_mtok


def _prices(model: str, tier: str, when: datetime) -> "ModelPrice | None":
    """A tier that the table lacks has no price, since the standard one would be wrong by a multiple."""
    if not (listing := _listing(model)):
        return None
    if tier in STANDARD_TIERS:
        return listing.get_prices(when)
    for context in ({"service_tier": tier}, {"speed": tier}):
        if any(variant.when == context for variant in listing.price_variants or ()):
            return listing.get_prices(when, context)
    # The table has the first fast models only under a router's names for them, at Anthropic's own prices.
    routed = listing_at("openrouter", "anthropic/" + re.sub(r"(\d)-(\d)$", r"\1.\2", listing.id) + f"-{tier}")
    return routed.get_prices(when) if routed and routed.id.endswith(tier) else None


@cache
def _listing(model: str) -> "ModelInfo | None":
    if model.lower().partition("/")[0] in _LOCAL_PROVIDERS:
        return None
    return next(filter(None, (listing_at(*place) for place in _places(model.lower().removesuffix("[1m]")))), None)


def _places(name: str) -> Iterator[tuple[str | None, str]]:
    """Each provider that may be meant by a name, with the name that it would know. The likeliest comes first."""
    prefix, _, rest = name.partition("/")
    if _BEDROCK.match(last := name.rpartition("/")[2]):
        yield "aws", last
    if rest:
        yield _PROVIDER_IDS.get(prefix, prefix), rest
        yield "openrouter", name
    yield None, name
    yield None, bare_name(name)
