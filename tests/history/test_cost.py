from datetime import UTC, datetime

import genai_prices
import pytest

from tests.history.past import START, Session, summary
from tooltare.history.cost import cost
from tooltare.models.prompt import Usage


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
    assert cost(model, START, Usage(tokens, 30_000, 9000, output=700, cache_write_1h=4000)) == pytest.approx(
        float(expected)
    )


def test_a_model_without_a_price_has_no_cost():
    Session().turn(2000, model="my-own-model")
    totals = summary().totals
    assert (totals.usd, totals.models[0].usd, totals.input_tokens) == (None, None, 2000)
