from datetime import UTC, datetime

import genai_prices
import pytest

from tooltare.models import anthropic
from tooltare.models.prices import price
from tooltare.models.prompt import Usage

START = datetime(2026, 12, 15, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-1", "gpt-5", "gemini-2.5-pro", "deepseek-chat"])
@pytest.mark.parametrize("tokens", [50_000, 200_000, 200_001])
def test_a_request_costs_what_the_price_library_says(model, tokens):
    usage = genai_prices.Usage(
        input_tokens=tokens,
        output_tokens=700,
        cache_read_tokens=30_000,
        cache_write_tokens=9000,
        cache_write_1h_tokens=4000,
    )
    expected = genai_prices.calc_price(
        usage, model, genai_request_timestamp=datetime.fromtimestamp(START, UTC)
    ).total_price
    assert price(model, START, Usage(tokens, 30_000, 9000, output=700, cache_write_1h=4000)) == pytest.approx(
        float(expected)
    )


def per_million(model, tier=""):
    dollars = price(model, START, Usage(100_000, tier=tier))
    return dollars and round(dollars * 10, 3)


@pytest.mark.parametrize(
    ("model", "dollars"),
    [
        ("global.anthropic.claude-opus-4-6-v1", 5),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.3),  # a region costs a tenth more
        ("bedrock/global.anthropic.claude-opus-4-6-v1", 5),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-6-v1", 5),
        ("anthropic/claude-sonnet-4.5", 3),
        ("openrouter/anthropic/claude-sonnet-4.5", 3),
        ("openai/gpt-5", 1.25),
        ("claude-sonnet-4-5@20250929", 3),
        ("claude-opus-4-6[1m]", 5),
        ("my-gateway/claude-opus-4-6", 5),
        ("ollama/deepseek-r1", None),
    ],
)
def test_routers_and_clouds_names_are_priced(model, dollars):
    assert per_million(model) == dollars


@pytest.mark.parametrize(
    ("model", "tier", "dollars"),
    [
        ("claude-opus-4-6", "fast", 30),
        ("claude-opus-4-8", "fast", 10),
        ("gpt-5.4", "default", 2.5),
        ("gpt-5.4", "priority", 5),
        ("gpt-5.4", "flex", 1.25),
        ("gpt-5.5", "priority", 12.5),
        ("claude-haiku-4-5", "fast", None),
    ],
)
def test_a_tier_has_its_own_price_or_none(model, tier, dollars):
    assert per_million(model, tier) == dollars


def test_advisors_and_compaction_are_billed_but_are_not_the_window():
    steps = [
        {"type": "compaction", "input_tokens": 100_000},
        {"type": "message", "input_tokens": 10_000},
        {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 20_000},
        {"type": "message", "input_tokens": 12_000},
    ]
    usage = anthropic.read_usage({"input_tokens": 22_000, "iterations": steps})
    assert usage.input == 12_000
    assert price("claude-sonnet-4-6", START, usage) == pytest.approx(0.122 * 3 + 0.02 * 5)
