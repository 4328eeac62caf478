from tests.history.past import Session, summary


def test_a_model_without_a_price_has_no_cost():
    Session().turn(2000, model="my-own-model")
    totals = summary().totals
    assert (totals.usd, totals.models[0].usd, totals.input_tokens) == (None, None, 2000)
