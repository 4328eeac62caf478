import json
from pathlib import Path

import pytest

from tests.history.past import Session, summary
from tests.history.transcripts import Step, ago, claude, claude_rows, gemini, opencode, stamp, write_rows
from tooltare.history.sessions import read_sessions

WHEN = int(ago(1))


def growing(steps, sizes, compact_before=None):
    """A Claude Code session whose requests have these sizes."""
    rows = []
    for row in claude_rows(steps, WHEN):
        if row["type"] == "assistant":
            number = int(row["message"]["id"].removeprefix("msg_"))
            row["message"]["usage"] = {"input_tokens": sizes[number], "output_tokens": 0}
            if number == compact_before:
                rows.append({"type": "system", "subtype": "compact_boundary", "timestamp": stamp(WHEN + 10 * number)})
        rows.append(row)
    return write_rows(Path.home() / ".claude/projects/p/s.jsonl", rows)


def kinds(shares):
    return {share.kind: share.tokens for share in shares if share.tokens}


def read(name, size=1600):
    return Step("Read", {"file_path": str(Path.cwd() / name)}, "x" * size)


def test_a_result_weighs_its_size_times_the_requests_that_carried_it():
    steps = [read("a.py"), Step("Bash", {"command": "pytest -q"}, "y" * 800), Step("mcp__crm__find"), read("last.py")]
    growing(steps, [10_000, 11_000, 12_000, 13_000])
    report = summary()
    found = kinds(report.composition)
    assert (found["reads"], found["shell"], found["mcp"]) == (3 * 400, 2 * 200, 1)
    assert found["base"] == pytest.approx(40_000, abs=10)
    assert sum(found.values()) == report.totals.input_tokens
    assert [(c.name, c.tokens, c.input_tokens) for c in report.contents[:2]] == [
        ("a.py", 400, 1200),
        ("pytest", 200, 400),
    ]


def test_a_compaction_ends_a_results_weight_and_a_read_after_it_is_no_reread():
    steps = [read("a.py"), Step("Bash", {"command": "cat ./a.py"}, "x" * 800), Step("Edit"), read("a.py"), Step("Edit")]
    growing(steps, [10_000, 11_000, 12_000, 10_500, 11_500], compact_before=3)
    content = summary().contents[0]
    assert (content.name, content.results, content.input_tokens) == ("a.py", 3, 2 * 400 + 200 + 400)
    assert (content.rereads, content.reread_input_tokens) == (1, 200)


def test_an_estimate_never_exceeds_what_the_provider_reported():
    growing([read("a.py", 400_000), Step("Edit")], [10_000, 12_000])
    found = kinds(summary().composition)
    assert (sum(found.values()), 1900 < found["reads"] <= 2002) == (22_000, True)


def test_sizes_follow_the_ratio_that_the_models_own_requests_show():
    growing([read(f"{n}.py", 10_000) for n in range(5)], [10_000 + 5000 * n for n in range(5)])
    assert summary().contents[0].tokens == 5000


def test_subagents_are_in_the_whole_but_not_in_the_last_request():
    path = growing([Step("Agent", {}, "z" * 400), Step("Edit")], [10_000, 11_000])
    write_rows(
        path.with_suffix("") / "subagents/agent-1.jsonl", claude_rows([read("a.py", 80), Step("Edit")], WHEN + 2)
    )
    report = summary()
    assert sum(kinds(report.composition).values()) == report.totals.input_tokens > 21_000
    last = kinds(report.windows[0].last_composition)
    assert (sum(last.values()), last["agents"], "reads" in last) == (11_000, 100, False)


def test_a_recording_gives_its_own_counts_even_of_results_from_before_it_began():
    rest = (
        ("messages", "user", "text", 100),
        ("messages", "assistant", "tool calls", 50),
        ("tool_results", "opencode", "bash", 700),
        ("tool_results", "my-crm", "find", 300),
    )
    Session().turn(2500, rest=rest)
    expected = {"base": 1250, "messages": 100, "tool_inputs": 50, "shell": 700, "mcp": 300, "other": 100}
    assert kinds(summary().composition) == expected


def test_no_argument_or_text_reaches_the_report():
    growing([Step("Bash", {"command": "curl -H 'Key: HUSH' HUSH"}, "HUSH"), Step("Grep", {"pattern": "HUSH"})], [9, 99])
    assert "HUSH" not in json.dumps(summary().to_json())


def test_usage_that_comes_only_with_a_later_row_is_read(home):
    rows = claude_rows([("Read", {})], WHEN)
    next(row for row in rows if row["type"] == "assistant")["message"]["usage"] = {
        "input_tokens": 0,
        "output_tokens": 0,
    }
    write_rows(home / ".claude/projects/p/a.jsonl", rows)
    assert summary().windows[0].tokens == (9050,)


def test_a_command_that_exits_with_an_error_failed_whatever_status_its_client_gives():
    gemini([Step("run_shell_command", {"command": "false"}, "Output: \nExit Code: 1\nProcess Group PGID: 8")], WHEN)
    opencode([Step("bash", {"command": "false"}, "", metadata={"exit": 1})], WHEN)
    claude([Step("Bash", {"command": "false"}, "Exit code 1\nValidationError in a hook", True)], WHEN)
    assert [call.outcome for session in read_sessions() for call in session.calls] == ["tool_error"] * 3


def test_a_gemini_session_in_one_json_document_is_read():
    path = gemini([("crm.rows", {})], WHEN)
    heading, *rows = map(json.loads, path.read_text().splitlines())
    path.with_suffix(".json").write_text(json.dumps(heading | {"messages": rows[-1:]}, indent=2))
    path.unlink()
    assert [call.name for session in read_sessions() for call in session.calls] == ["crm.rows"]


@pytest.mark.parametrize(("trigger", "ceiling"), [("auto", 200_000), ("manual", 1_000_000)])
def test_a_compaction_that_the_window_forced_shows_which_window_claude_code_had(home, trigger, ceiling):
    about = {"trigger": trigger, "preTokens": 168_000}
    boundary = {"type": "system", "subtype": "compact_boundary", "compactMetadata": about}
    write_rows(home / ".claude/projects/p/a.jsonl", [*claude_rows([("Read", {})], WHEN), boundary])
    assert summary().windows[0].ceiling == ceiling


def test_a_local_models_ceiling_comes_from_opencodes_config(project):
    config = {"provider": {"own": {"models": {"qwen3": {"limit": {"context": 32_768}}}}}}
    (project / "opencode.json").write_text(json.dumps(config))
    opencode([("read", {})], WHEN)
    assert summary().windows[0].ceiling == 32_768
