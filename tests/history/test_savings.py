import pytest

from tests.history.past import BASE, MODEL, SERVED, START, Session, definition, summary
from tooltare.models.prices import price
from tooltare.models.prompt import Usage
from tooltare.report.summary import page_of

DEFERRING = (*BASE, ("deferred_listing", "claude", "WebFetch", 3))


def lines(figures):
    return {line: tokens for line, tokens in figures.items() if tokens}


def section():
    return next(section for section in page_of(summary(), {}).sections if "saving" in section.title)


def test_without_a_gateway_no_saving_is_claimed():
    Session().turn(2000)
    assert summary().savings is None


def test_a_session_with_no_gateway_calls_reports_only_the_standing_difference():
    Session().gateway().turn(2000).call("", "read").turn(2100).turn(2200)
    saved = summary().savings
    standing = saved.net_window_tokens
    assert 8 * 100 < standing < 8 * 150  # ten definitions of a hundred words, less two
    assert (lines(saved.window_tokens), lines(saved.input_tokens)) == (
        {"standing": standing},
        {"standing": 3 * standing},
    )
    assert len(section().rows) == 1


def test_a_client_that_defers_schemas_pays_for_the_gateway():
    Session(client="claude", base=DEFERRING).gateway().turn(2000)
    assert summary().savings.net_window_tokens < -100
    assert "no saving" in section().lines[1]


def test_a_recording_shows_when_the_user_has_turned_deferral_off():
    Session(client="claude").gateway().turn(2000)
    assert summary().savings.net_window_tokens > 800


def test_a_deferring_client_would_have_loaded_each_used_definition_once():
    Session(client="claude").gateway().logged().logged().logged(name="crm.tool1")
    assert 2 * 100 < summary().savings.window_tokens["loaded_definitions"] < 2 * 150


def test_listing_every_tool_directly_saves_nothing():
    Session().gateway("direct", SERVED).turn(2000)
    assert -50 < summary().savings.net_window_tokens <= 0


def test_searches_scripts_and_extra_turns_are_subtracted():
    session = Session().gateway().turn(2000).logged("search", sent=40, shown=760)
    session.turn(2200).logged("script", sent=300, shown=100, script="x").logged(result=8000, shown=0, script="x")
    session.turn(2300).logged(name="tooltare.read_result", shown=4000).turn(3300)
    saved = summary().savings
    standing = saved.window_tokens["standing"]
    window = {"standing": standing, "searches": -200, "scripts": -100, "results": 2000, "detours": -1000}
    assert (lines(saved.window_tokens), saved.extra_turns) == (window, 2)
    assert lines(saved.input_tokens) == window | {"standing": 2 * standing, "searches": -400, "extra_turns": -4300}


def test_a_turn_that_also_did_other_work_is_not_extra():
    Session().gateway().turn(2000).logged("search").call("", "read").turn(2200)
    assert summary().savings.extra_turns == 0


@pytest.mark.parametrize(("client", "tokens"), [("gemini", 5000), ("claude", -4500), ("home-made", 20_000)])
def test_a_long_result_is_set_against_what_that_client_would_have_shown(client, tokens):
    Session(client=client).gateway().logged(result=100_000, shown=20_000)
    assert summary().savings.window_tokens["results"] == tokens


def test_no_more_is_kept_out_than_the_window_could_have_held():
    Session(client="home-made").gateway().logged("script", shown=0, script="x").logged(
        result=10**9, shown=0, script="x"
    )
    assert summary().savings.net_window_tokens == 200_000


def test_a_compaction_ends_what_calls_had_saved():
    Session().gateway().turn(9000).logged(result=8000, shown=400).turn(9100).turn(2000, compacted=True)
    saved = summary().savings
    assert (saved.window_tokens["results"], saved.input_tokens["results"]) == (0, 1900)


def test_cached_tokens_are_saved_at_the_cached_price():
    Session().gateway(listed=[definition("one")]).turn(2000, write=1900).turn(2100, read=1900)
    saved = summary().savings
    n = saved.net_window_tokens
    expected = price(MODEL, START, Usage(n, 0, n, output=0)) + price(MODEL, START, Usage(n, n, output=0))
    assert saved.net_usd == pytest.approx(expected)


def test_money_is_left_out_for_a_model_without_a_price_and_for_a_log_alone():
    Session("a").gateway().turn(2000, model="my-own-model")
    Session("b", "cursor").gateway().logged()
    assert (summary().savings.net_usd, summary(client="cursor").savings.net_usd) == (None, None)


def test_cursor_is_known_by_the_name_it_gives_and_defers():
    Session(client="cursor").gateway().logged()
    assert summary().savings.window_tokens["standing"] < 0


def test_a_script_that_failed_earns_nothing_and_its_turn_is_extra():
    session = Session().gateway().turn(2000).logged("script", outcome="tool_error", script="x")
    session.logged(result=8000, shown=0, script="x").turn(2100)
    saved = summary().savings
    assert (saved.window_tokens["results"], saved.extra_turns) == (0, 1)


def test_a_result_that_two_scripts_fetch_is_kept_out_once():
    session = Session().gateway()
    for script in "xy":
        session.logged("script", script=script).logged(result=8000, shown=0, script=script)
    assert summary().savings.window_tokens["results"] == 2000


def test_a_result_that_passed_whole_is_neither_a_saving_nor_a_price():
    Session(client="claude").gateway("direct", SERVED).logged(result=100_000, shown=100_000)
    assert summary().savings.window_tokens["results"] == 0


def test_the_users_ceiling_bounds_what_is_kept_out():
    Session(client="home-made").gateway().logged(result=10**6, shown=0)
    assert summary(ceiling=8000).savings.net_window_tokens == 8000
