"""Codex's calls, in each of the forms that its versions write."""

import json

import pytest

from tests.history.past import summary
from tests.history.transcripts import ago, codex, stamp, write_rows
from tooltare.clients.rows import zstd
from tooltare.history.sessions import read_sessions
from tooltare.history.tally import Tally

WHEN = int(ago(1))


def call(name, tool="exec_command", **arguments):
    return "response_item", {"type": "function_call", "name": tool, "call_id": name, "arguments": json.dumps(arguments)}


def script(name, code):
    return "response_item", {"type": "custom_tool_call", "name": "exec", "call_id": name, "input": code}


def output(name, text):
    return "response_item", {"type": "function_call_output", "call_id": name, "output": text}


def exited(code, text=""):
    return f"Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n{text}"


def printed(text, state="completed"):
    return [{"type": "input_text", "text": f"Script {state}\nWall time 0.1 seconds\nOutput:\n"}, {"text": text}]


def mcp_end(name, result):
    return "event_msg", {
        "type": "mcp_tool_call_end",
        "call_id": name,
        "invocation": {"server": "my-notes", "tool": "get", "arguments": {}},
        "result": result,
    }


def usage(tokens, ceiling=258_400):
    counts = {"input_tokens": tokens, "output_tokens": 5}
    info = {"last_token_usage": counts, "total_token_usage": counts, "model_context_window": ceiling}
    return "event_msg", {"type": "token_count", "info": info}


@pytest.fixture
def read(home):
    def write_and_read(*parts, **meta):
        parts = [("session_meta", {"id": "t"} | meta), ("turn_context", {"model": "gpt-5.4"}), *parts, usage(9000)]
        rows = [{"timestamp": stamp(WHEN + at), "type": kind, "payload": row} for at, (kind, row) in enumerate(parts)]
        write_rows(home / ".codex/sessions/rollout-t.jsonl", rows)
        (session,) = read_sessions()
        return session

    return write_and_read


RUNNING = "Chunk ID: 1\nWall time: 1 seconds\nProcess running with session ID 7\nOutput:\n"


@pytest.mark.parametrize(
    ("tool", "text", "outcome"),
    [
        ("exec_command", exited(0, "Process exited with code 1\n"), "ok"),
        ("exec_command", exited(2), "tool_error"),
        ("exec_command", exited(-1), "tool_error"),
        ("exec_command", f"Command: sh -c '{'x' * 5000}'\n{exited(1)}", "tool_error"),
        ("shell_command", "Exit code: 127\nWall time: 0 seconds\nOutput:\nnot found", "tool_error"),
        ("shell", '{"output":"no","metadata":{"exit_code":1,"duration_seconds":0.1}}', "tool_error"),
        ("apply_patch", '{"output":"Success.","metadata":{"exit_code":0}}', "ok"),
        ("apply_patch", "apply_patch verification failed: no such line", "tool_error"),
        ("exec_command", "failed to parse function arguments: missing field", "bad_arguments"),
        ("nosuch", "unsupported call: nosuch", "unknown_tool"),
        ("exec_command", "aborted by user after 3s", "cancelled"),
        ("exec_command", RUNNING, None),
        ("exec_command", "a header that no version has had", None),
        ("update_plan", "Plan updated", "ok"),
    ],
)
def test_a_call_ends_as_its_output_says_and_has_that_outputs_size(read, tool, text, outcome):
    (made,) = read(call("c", tool), output("c", text)).calls
    assert (made.outcome, made.result_bytes) == (outcome, len(text))


def test_calls_of_unknown_outcome_stay_out_of_the_rate_and_are_counted(read):
    read(call("a"), output("a", exited(1)), call("b"), output("b", exited(0)), call("unanswered"))
    found = summary().totals.reliability
    assert (found.calls, found.error_rate, found.unknown_outcomes) == (2, 0.5, 1)


@pytest.mark.parametrize("polled", [True, False])
def test_a_long_commands_exit_code_counts_once_and_its_polls_go_to_its_program(read, polled):
    ended = ("event_msg", {"type": "exec_command_end", "call_id": "a", "exit_code": 1, "status": "failed"})
    poll = [call("b", "write_stdin", session_id=7), output("b", exited(1, "FAIL"))] * polled
    calls = read(call("a", cmd="cargo test --all"), output("a", RUNNING), ended, *poll).calls
    assert (sum(made.failed for made in calls), {made.detail for made in calls}) == (1, {"cargo test"})


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ({"Ok": {"content": [{"type": "text", "text": "x" * 5000}]}}, "ok"),
        ({"Ok": {"content": [{"type": "text", "text": "no"}], "isError": True}}, "tool_error"),
        ({"Err": "tool call error: Mcp error: -32602: missing id"}, "bad_arguments"),
    ],
)
def test_an_mcp_call_inside_a_script_stands_in_for_it_with_the_size_that_was_printed(read, result, outcome):
    code = "text((await tools.mcp__my_notes__get({})).length)"
    (made,) = read(script("c", code), mcp_end("exec-1", result), output("c", printed("5000"))).calls
    assert (made.name, made.outcome, made.kind, made.result_bytes) == ("my-notes.get", outcome, "mcp", 51)


def test_a_direct_mcp_call_and_its_event_are_one_call(read):
    ended = mcp_end("c", {"Ok": {"content": [], "isError": True}})
    calls = read(call("c", "mcp__my_notes__get"), ended, output("c", "Wall time: 1 seconds\nOutput:\nno")).calls
    assert [(made.name, made.failed) for made in calls] == [("my-notes.get", True)]


def test_an_mcp_call_that_only_the_code_shows_is_a_use_of_unknown_outcome(read):
    calls = read(script("c", "await tools.mcp__notes__get({})"), output("c", printed(""))).calls
    assert [(made.name, made.outcome) for made in calls] == [("notes.get", None)]


@pytest.mark.parametrize(
    ("text", "state", "outcome"),
    [
        ('{"exit_code":3}', "completed", "tool_error"),
        ('{"exit_code":0}', "completed", "ok"),
        ("only the output", "completed", None),
        ("Script error:", "failed", "tool_error"),
    ],
)
def test_a_script_that_ran_a_command_shows_its_outcome_only_if_it_printed_it(read, text, state, outcome):
    code = 'text(await tools.exec_command({cmd:"cd \\"a b\\"\\nrg TODO"}))'
    (made,) = read(script("c", code), output("c", printed(text, state))).calls
    assert (made.outcome, made.kind, made.detail) == (outcome, "search", "rg")


def test_the_ceiling_is_the_one_that_the_transcript_states(read):
    read(usage(129_200))
    (window,) = summary().windows
    assert (window.ceiling, window.peak, window.peak_share) == (258_400, 129_200, 0.5)


def test_the_service_tier_goes_with_the_turns_after_it_was_set(read):
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}}
    assert [turn.usage.tier for turn in read(usage(100), ("event_msg", settings)).turns] == ["", "priority"]


def test_a_subagent_whose_parent_is_gone_has_a_window_of_its_own(read):
    assert len(read(source={"subagent": {"thread_spawn": {"parent_thread_id": "gone"}}}).main_turns) == 1


def compressed(path, keep=1.0):
    data = zstd.compress(path.read_bytes())
    path.with_suffix(".jsonl.zst").write_bytes(data[: int(len(data) * keep)])
    return path


def test_a_compressed_rollout_counts_once_even_beside_its_plain_copy():
    plain = compressed(codex([("notes.get", {})], WHEN))
    assert [[made.name for made in session.calls] for session in read_sessions()] == [["notes.get"]]
    plain.unlink()
    assert [[made.name for made in session.calls] for session in read_sessions()] == [["notes.get"]]


def test_a_file_that_cannot_be_read_is_named_and_is_neither_a_session_nor_evidence():
    compressed(codex([("notes.get", {})], WHEN, "cut"), keep=0.5).unlink()
    plain = codex([("notes.get", {})], WHEN, "odd")
    plain.rename(plain.with_suffix(".jsonl.lz4"))
    report, use = summary(), Tally(read_sessions())
    assert sorted(entry.file.rpartition("-")[2] for entry in report.unread) == ["cut.jsonl.zst", "odd.jsonl.lz4"]
    assert (report.totals.sessions, use.evidence.sessions, len(use.unread)) == (0, 0, 2)


def test_rows_of_an_unknown_type_are_counted_and_only_those_like_calls_are_held_against_the_evidence(read):
    mood, remote = ("event_msg", {"type": "mood"}), ("response_item", {"type": "remote", "server": "notes"})
    session = read(mood, mood, remote)
    assert [(entry.reason, entry.rows, entry.line) for entry in summary().unread] == [
        ("unknown type mood", 2, 3),
        ("unknown type remote", 1, 5),
    ]
    assert [entry.reason for entry in Tally([session]).unread] == ["unknown type remote"]
