import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.history.past import MODEL, START, Session, summary
from tooltare.errors import TooltareError
from tooltare.history.sessions import moment
from tooltare.report.summary import page_of
from tooltare.store.turns import PrefixBreak

DAY = 86_400


def test_usage_adds_up_and_a_refused_request_is_no_turn():
    Session().turn(2000, write=1500).turn(2500, status=529, reported=None).turn(3000, read=1500, output=30)
    totals = summary().totals
    assert (totals.turns, totals.input_tokens, totals.output_tokens, totals.cache_write_tokens) == (2, 5000, 40, 1500)
    assert (totals.cache.hit_rate, totals.reliability.failed_requests) == (0.3, 1)


def test_a_session_whose_requests_all_failed_is_still_reported():
    Session().turn(2000, status=401, reported=None)
    assert summary().totals.reliability.failed_requests == 1


def test_the_window_follows_the_main_conversation_through_a_compaction():
    session = Session().turn(300, thread="title", base=()).turn(10_000).turn(90_000, thread="subagent").turn(14_000)
    session.turn(5_000, compacted=True).turn(7_000, reserved=13_000)
    (window,) = summary().windows
    assert window.tokens == (10_000, 14_000, 5_000, 7_000)
    assert [(c.turn, c.before, c.floor) for c in window.compactions] == [(3, 14_000, 5_000)]
    assert (window.growth, window.turns_left) == (3000, 60)
    assert summary(ceiling=32_000).windows[0].turns_left == 4


def test_no_ceiling_is_claimed_for_a_session_that_outgrew_it():
    Session().turn(150_000).turn(250_000)
    assert (summary().windows[0].ceiling, summary().windows[0].turns_left) == (None, None)


def test_unused_tools_are_priced_by_the_turns_that_carried_them():
    Session().turn(2000).call("", "read").turn(2100).call("my_crm", "find").turn(2200)
    assert [(t.name, t.turns, t.paid_tokens) for t in summary().unused_tools] == [("merge", 3, 900), ("edit", 3, 150)]


def test_results_are_ranked_by_what_the_model_was_shown():
    session = Session().gateway().turn(2000).call("", "read", tokens=700).call("", "read", tokens=100)
    session.logged("script", shown=40, script="x").logged(result=10**6, shown=0, script="x").turn(3000)
    weights = [(weight.tool, weight.calls, weight.tokens, weight.largest) for weight in summary().heaviest_results]
    assert weights == [("read", 2, 800, 700), ("tooltare.call_tool_read", 1, 10, 10)]


def test_breaks_are_added_up_by_cause():
    moved = PrefixBreak("mcp_tools", "crm", "find", "moved", 1000)
    Session().turn(2000).turn(2100, prefix_break=moved).turn(2200, prefix_break=moved)
    assert [(cause.name, cause.times, cause.tokens) for cause in summary().totals.cache.breaks] == [("find", 2, 2000)]


def test_a_call_in_both_the_recording_and_the_log_counts_once_with_the_logs_outcome():
    session = Session().gateway().turn(2000).logged("search").turn(2100).logged("search").turn(2200)
    session.logged(outcome="refused").turn(2300).call("", "read", "bad_arguments").call("", "edit", None)
    session.logged("script", script="x").logged(outcome="tool_error", script="x").turn(2400).logged("search")
    report = summary()
    found = report.totals.reliability
    assert (report.totals.sessions, found.calls, found.calls_in_scripts) == (1, 3, 1)
    assert {kind: count for kind, count in found.errors.items() if count} == {"refused": 1, "bad_arguments": 1}
    assert (found.searches, found.searches_without_call) == (3, 2)
    assert found.error_interval == pytest.approx((0.2077, 0.9385), abs=1e-4)


def write_transcript(home, name, *turns):
    folder = home / ".claude" / "projects" / "work"
    folder.mkdir(parents=True)
    rows = [
        {"type": "assistant", "timestamp": datetime.fromtimestamp(time, UTC).isoformat(), "cwd": "/work"}
        | {"message": {"id": f"m{time}", "model": MODEL, "usage": {"input_tokens": tokens}, "content": []}}
        if tokens
        else {
            "type": "system",
            "subtype": "compact_boundary",
            "timestamp": datetime.fromtimestamp(time, UTC).isoformat(),
        }
        for time, tokens in turns
    ]
    (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")


def test_a_session_that_was_recorded_in_part_counts_each_turn_once(home):
    write_transcript(home, "s", (START - 99, 9000), (START - 60, 0), (START - 50, 1500), (START + 63, 2000))
    Session("s", "claude").turn(2000)
    report = summary()
    assert (report.totals.sessions, report.totals.input_tokens) == (1, 12_500)
    assert (report.windows[0].tokens, report.windows[0].compactions[0].floor) == ((9000, 1500, 2000), 1500)


@pytest.fixture
def three():
    Session("a1", "opencode", project="/srv/app").turn(2000).call("", "read", "tool_error").call("", "read")
    Session("b1", "claude", lane="coding", project="/srv/apple", start=START + DAY).turn(3000).call("", "read")
    Session("c1", "claude", project="/srv/app/sub", start=START + 2 * DAY).turn(4000).turn(5000)


@pytest.mark.parametrize(
    ("selection", "tokens"),
    [
        ({"client": "Claude-Code"}, 12_000),
        ({"lane": "coding"}, 3000),
        ({"lane": "none"}, 11_000),
        ({"project": Path("/srv/app")}, 11_000),
        ({"session": "c"}, 9000),
        ({"since": START + DAY}, 12_000),
        ({"until": START + 2 * DAY + 90}, 9000),
        ({"client": "nobody"}, 0),
    ],
)
def test_filters(three, selection, tokens):
    assert summary(**selection).totals.input_tokens == tokens


def test_lanes_and_periods_stand_side_by_side_with_their_samples(three):
    def figures(report):
        return [
            (s.totals.sessions, s.totals.reliability.calls, s.totals.reliability.error_rate) for s in report.comparison
        ]

    first, second = (datetime.fromtimestamp(START + days * DAY).isoformat() for days in (0.5, 1.5))
    assert figures(lanes := summary("none", "coding")) == [(2, 2, 0.5), (1, 1, 0)]
    assert figures(summary(f"..{first}", f"{second}..")) == [(1, 2, 0.5), (1, 0, None)]
    assert "don't tell them apart" in page_of(lanes, {}).sections[0].lines[0]
    assert page_of(summary("none", "codng"), {}).sections[0].lines == ("No session matches 'codng'.",)


def test_a_period_includes_the_whole_date_that_it_ends_on():
    assert moment("2027-01-31", end=True) == moment("2027-02-01") == moment("2027-02-01T00:00", end=True)


@pytest.mark.parametrize("text", ["01/02/2027", "yesterday", "2027-13-01", "99999999999d"])
def test_a_time_that_is_ambiguous_or_wrong_is_refused(text):
    with pytest.raises(TooltareError, match="Write 2027-01-31"):
        moment(text)


def test_a_client_is_called_by_its_title():
    Session().turn(2000)
    page = page_of(summary(), {})
    shown = [page.stacks[0].label, page.curves[0].label, *(str(section.rows) for section in page.sections)]
    assert ["OpenCode" in text for text in shown[:2]] == [True, True]
    assert not any("opencode" in text for text in shown)


def test_a_page_adds_up_when_the_provider_reports_less_than_the_base():
    Session().turn(900, rest=())
    page = page_of(summary(), {})
    assert (sum(segment.tokens for segment in page.stacks[0].segments), page.curves[0].bases) == (200_000, ())
