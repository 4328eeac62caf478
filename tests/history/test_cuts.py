from pathlib import Path

import pytest

from tests.history.past import BASE, START, Session, summary
from tests.history.test_codex_calls import call, exited, output, usage
from tests.history.test_composition import growing, read
from tests.history.transcripts import stamp, write_rows
from tooltare.report.summary import page_of
from tooltare.store.turns import FitFigures

HEAVY = (*BASE, ("mcp_tools", "wiki", "edit_page", 20_000), ("skills", "opencode", "deploy", 700))
DAY = 86_400


def cut(kind, **options):
    return next(found for found in summary(**options).cuts if found.kind == kind)


def commands(**options):
    return [advice.command for advice in summary(**options).next_steps]


def test_a_lane_saves_the_unused_tools_and_skills_in_every_turn_but_keeps_the_file_tools():
    Session(base=HEAVY).turn(30_000).call("my-crm", "find").turn(30_100).turn(30_200)
    assert cut("lane").tokens == 3 * (20_000 + 300 + 700)


def test_fit_is_charged_a_request_and_the_lost_cache_for_a_tool_that_it_has_to_find():
    Session(base=HEAVY).turn(30_000, read=100).call("my-crm", "find").turn(30_000).call("my-crm", "find").turn(30_000)
    found = cut("fit")
    request = 30_000 - found.gross_tokens // 3
    assert 19_000 < found.gross_tokens // 3 < 21_000
    assert (found.extra_turn_tokens, found.lost_cache_tokens) == (request, request)
    assert found.tokens == found.gross_tokens - 2 * request


def test_a_session_that_ran_under_fit_is_not_offered_it_again():
    Session(base=HEAVY).turn(30_000, fit=FitFigures(40_000, 39_000, 30_000))
    assert (cut("fit").tokens, [command for command in commands() if " fit " in command]) == (0, [])


def test_clearing_saves_only_where_the_ceiling_is_near():
    growing([read(f"{n}.py", 20_000) for n in range(30)], [5000 + 5000 * n for n in range(30)])
    assert cut("fit").sessions == 0
    near = cut("fit", ceiling=40_000)
    assert (near.share > 0.5, near.extra_turn_tokens > 0) == (True, True)
    assert commands(ceiling=40_000) == ["tooltare fit --ceiling 40000 -- claude"]


@pytest.mark.parametrize(("sessions", "each"), [(3, 0), (10, 20_000 + 500)])
def test_the_doctor_removes_what_is_unused_only_with_enough_history(sessions, each):
    for number in range(sessions):
        Session(str(number), base=HEAVY, start=START - number * DAY).turn(30_000)
    assert cut("doctor").tokens == sessions * each


def test_the_doctor_splits_a_long_instruction_file_with_no_history_and_is_charged_for_loading_a_part(project):
    topics = (f"## Topic {n}\n\n" + f"The service number {n} has a queue and a cache.\n" * 30 for n in range(20))
    (project / "AGENTS.md").write_text("# Notes\n\n" + "\n".join(topics))
    session = Session(base=(*BASE, ("instructions", str(project / "AGENTS.md"), "AGENTS.md", 7000)))
    for _ in range(10):
        session.turn(9000)
    found = cut("doctor")
    assert (10 * 4000 < found.gross_tokens < 10 * 7000, 0 < found.tokens < found.gross_tokens) == (True, True)


def long_results(name):
    parts = [("session_meta", {"id": name}), ("turn_context", {"model": "gpt-5.4"})]
    parts += [call("c", cmd="make"), usage(10_000), output("c", exited(0, "x" * 48_000))]
    parts += [usage(22_000 + number) for number in range(10)]
    rows = [{"timestamp": stamp(START + at), "type": kind, "payload": row} for at, (kind, row) in enumerate(parts)]
    write_rows(Path.home() / f".codex/sessions/rollout-{name}.jsonl", rows)


def test_an_output_limit_is_proposed_once_several_sessions_gain_and_not_after_it_is_set(home):
    long_results("a")
    found = cut("output_limit")
    assert (found.gross_tokens, found.pays) == (pytest.approx(10 * 10_000, rel=0.01), False)
    assert found.extra_turn_tokens == pytest.approx(0.21 * (100_000 + 22_000 - 7900), rel=0.01)
    long_results("b")
    long_results("c")
    assert commands() == ["tooltare doctor --fix --client codex --only output-limit"]
    (home / ".codex/config.toml").write_text("tool_output_token_limit = 2000\n")
    assert commands() == []


def test_the_steps_are_the_best_three_with_what_each_would_have_saved_in_all():
    for number in range(10):
        Session(str(number), base=HEAVY, start=START - number * DAY).turn(30_000).turn(31_000)
        Session(f"c{number}", "claude", base=HEAVY[-2:-1], start=START - number * DAY).turn(25_000)
    report = summary()
    steps = report.to_json()["next_steps"]
    assert [step["tokens"] for step in steps] == [found.tokens for found in report.cuts[:3]]
    assert all("opencode" in step["command"] for step in steps)


def test_after_an_overflow_fit_comes_first():
    refused = {"status": 400, "reported": None, "basis": "counted", "failure": "overflow", "ceiling": 16_384}
    Session(base=HEAVY).turn(22_100, **refused)
    first = summary().next_steps[0]
    assert (first.command, first.reason.endswith("then it fits")) == ("tooltare fit -- opencode", True)


def test_where_nothing_would_help_the_report_says_so():
    Session(base=BASE[:3]).turn(2000).turn(2100)
    page = page_of(summary(), {})
    assert (page.steps, page.closing) == ((), ("No cut would have saved much on these sessions.",))


def test_a_server_that_reports_too_few_tokens_makes_no_share_exceed_the_whole():
    Session(base=HEAVY).turn(123, rest=())
    assert 0.9 < cut("lane").share < 1
