import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.history.past import MODEL, START, Session, summary
from tests.history.transcripts import claude
from tooltare.errors import TooltareError
from tooltare.history.selection import moment
from tooltare.models.prompt import Usage
from tooltare.report.summary import page_of
from tooltare.store.turns import FitFigures, PrefixBreak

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
    assert "Only Claude Code is compared" in page_of(lanes, {}).lines[1]
    assert [side.like_for_like.sessions for side in lanes.comparison] == [1, 1]
    assert page_of(summary("none", "codng"), {}).lines[0] == "No session matches 'codng'."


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
    assert (sum(segment.tokens for segment in page.stacks[0].segments), summary().windows[0].base_tokens) == (
        200_000,
        (),
    )


def test_a_session_that_overflowed_at_once_has_the_base_of_the_refused_request_and_not_of_its_title():
    heavy = (("mcp_tools", "crm", "find", 42_000),)
    title = {"thread": "title", "base": (("system", "opencode", "system prompt", 121),), "ceiling": 32_768}
    refused = {"status": 400, "reported": None, "basis": "counted", "failure": "overflow", "ceiling": 32_768}
    Session("all", base=heavy).turn(140, **title).turn(42_100, **refused)
    Session("few", lane="small", start=START + DAY).turn(140, **title).turn(2000, ceiling=32_768)
    report = summary("none", "small")
    assert [side.totals.median_base_tokens for side in report.comparison] == [42_000, 1250]
    assert [side.latest.bill.base_tokens for side in report.comparison] == [42_000, 1250]
    window = report.windows[1]
    assert (window.peak, window.ceiling, window.overflows) == (42_100, 32_768, (1,))
    finding = page_of(report, {}).lines[0]
    assert ("42,100 to 2,000 (-95%)" in finding, "none overflowed in 1" in finding) == (True, True)


def test_a_request_that_was_silently_cut_keeps_its_real_size():
    Session().turn(9000, reported=Usage(4096), basis="counted", failure="cut", ceiling=4096)
    report = summary()
    assert (report.windows[0].peak, report.windows[0].ceiling, report.totals.reliability.cut_requests) == (
        9000,
        4096,
        1,
    )
    assert "silently cut" in page_of(report, {}).lines[0]


def test_errors_are_given_by_tool_and_a_call_left_as_text_is_a_failed_call():
    session = Session().turn(2000).call("crm", "find", "bad_arguments").call("crm", "find").call("", "read")
    session.turn(2100, failure="call_as_text")
    found = summary().totals.reliability
    assert [(tool.tool, tool.calls, tool.errors) for tool in found.by_tool] == [("crm.find", 2, {"bad_arguments": 1})]
    assert (found.calls, found.errors["call_as_text"], found.error_rate) == (4, 1, 0.5)


def test_sides_of_different_clients_are_said_to_be_so_and_their_items_are_not_compared():
    Session("a", "opencode").turn(2000)
    Session("b", "claude", lane="coding").turn(3000)
    page = page_of(summary("none", "coding"), {})
    assert "different clients (OpenCode; Claude Code)" in page.lines[1]
    assert "What changed" not in [section.title for section in page.sections]


def test_what_fit_saved_is_net_of_its_rounds_and_of_lost_cache():
    Session().turn(2000, fit=FitFigures(30_000, 29_000, 2000)).turn(
        2500, fit=FitFigures(30_500, 29_000, 2500, 1, 2200, 800)
    )
    assert summary().fit.net_tokens == 2 * 28_000 - 2200 - 800


TOOLS = [{"name": name, "description": "word " * 50, "input_schema": {}} for name in ("Read", "mcp__crm__find")]


def test_tools_that_were_never_called_are_paid_for_in_every_transcript_that_had_them():
    for number in range(3):
        claude([("Read", {})] * 2, START + number * 100, tools=TOOLS)
    claude([("Read", {})] * 5, START + 900, tools=TOOLS[:1])
    assert [(tool.name, tool.sessions, tool.turns) for tool in summary().unused_tools] == [("find", 3, 6)]


def test_the_latest_request_of_a_transcript_is_its_last():
    claude([("Read", {})] * 4, START, tools=TOOLS)
    report = summary()
    assert report.latest.bill.total_tokens == report.windows[0].tokens[-1] > report.windows[0].tokens[0]
