import logging
import shutil
import tracemalloc

import pytest

from tests.history import transcripts
from tests.history.transcripts import Step, ago, claude, claude_rows, codex, codex_rows, gemini, opencode, write_rows
from tooltare.history.sessions import read_sessions
from tooltare.models.prompt import Usage
from tooltare.store import calls, turns
from tooltare.store.database import open_store

WHEN = int(ago(1))


def names():
    return sorted(call.name for session in read_sessions() for call in session.calls)


def log(*made, client="claude-code"):
    with open_store() as store:
        calls.put_session(store, calls.GatewaySession("g", WHEN, client, None, "search", "/shop"))
        calls.add_calls(store, made)


def logged(at, server, tool, kind="call", script=None):
    return calls.Call("g", WHEN + at, kind, server, tool, "ok", 0.1, 10, 100, 100, script)


def record(name, client, *made, reported=1000):
    with open_store() as store:
        turns.put_session(store, turns.RecordedSession(name, WHEN, client, None, None))
        base = turns.put_base(store, [("mcp_tools", "my_notes", "search", 50)])
        for number, (server, tool, subject) in enumerate(made):
            at = WHEN + 10 * number
            figures = {"total_tokens": 900, "base_tokens": 50, "reported": Usage(reported, output=7)}
            about = {"session": name, "thread": "main", "time": at, "model": "m", "status": 200, "basis": "reported"}
            turns.add_turn(store, turns.RecordedTurn(**about, **figures, base_digest=base))
            turns.put_calls(store, [turns.TurnCall(name, f"call_{number}", at, tool, server, tool, "ok", 5, subject)])


@pytest.mark.parametrize("client", ["claude", "codex", "opencode", "gemini"])
def test_each_reply_and_each_call_counts_once_however_many_rows_it_has(client, project):
    name = "mcp__tracker__{}" if client == "claude" else "tracker.{}"
    getattr(transcripts, client)(
        [Step(name.format("get"), {}, "x" * 500), Step(name.format("sync"), failed=True)], WHEN
    )
    (session,) = read_sessions()
    assert (session.client, session.project) == (client, str(project))
    assert [(t.usage.output, t.input_tokens > t.cache_read > 0) for t in session.turns] == [(7, True)] * 2
    assert [(c.name, c.turn, c.failed) for c in session.calls] == [("tracker.get", 0, False), ("tracker.sync", 1, True)]
    assert 500 <= session.calls[0].result_bytes < 520


def test_a_forked_session_does_not_repeat_its_past_and_equal_ids_elsewhere_still_count():
    original = claude([("Read", {})], WHEN, "a")
    shutil.copy(original, original.with_name("fork.jsonl"))
    claude([("Bash", {})], WHEN + 3600, "other")
    assert names() == ["Bash", "Read"]


def test_a_codex_subagent_joins_its_parent_without_the_history_that_it_replays(home):
    steps = [("tracker.get", {}), ("tracker.close", {})]
    codex(steps[:1], WHEN, "parent")
    codex(steps, WHEN + 60, "child", source={"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}})
    (session,) = read_sessions()
    assert [(call.name, call.subagent) for call in session.calls] == [("tracker.get", False), ("tracker.close", True)]
    assert len(session.turns) == 2


def test_a_codex_transcript_without_items_gives_the_models_own_calls(home):
    call = {"type": "function_call", "name": "mcp__tracker__get", "call_id": "c"}
    rows = [
        *codex_rows([], WHEN, "t"),
        {"timestamp": transcripts.stamp(WHEN), "type": "response_item", "payload": call},
    ]
    write_rows(home / ".codex/sessions/rollout-1.jsonl", rows)
    assert names() == ["tracker.get"]


def test_subagents_are_part_of_the_session_that_started_them():
    path = claude([("Agent", {"subagent_type": "reviewer"})], WHEN, "a")
    write_rows(path.with_suffix("") / "subagents/agent-1.jsonl", claude_rows([("mcp__git__diff", {})], WHEN + 5))
    opencode([("task", {"subagent_type": "reviewer"})], WHEN, "parent")
    opencode([("git.diff", {})], WHEN + 5, "child", parent="parent")
    found = [[(call.subject or call.name, call.subagent) for call in session.calls] for session in read_sessions()]
    assert found == [[(("agent", "reviewer"), False), ("git.diff", True)]] * 2


def test_images_and_calls_that_the_user_declined_are_not_held_against_a_tool():
    picture = [{"type": "image", "source": {"data": "A" * 9000}}, {"type": "text", "text": "done"}]
    claude([Step("Read", {}, picture), Step("Bash", {}, "The user doesn't want to proceed.", True)], WHEN)
    (session,) = read_sessions()
    assert (session.calls[0].result_bytes, session.calls[1].failed) == (4, False)


def test_compactions_hooks_and_typed_skills_are_read(home):
    rows = claude_rows([("Read", {})], WHEN, typed=["ship"], hooks=[("PreToolUse", "lint", 1500)])
    rows.append({"type": "system", "subtype": "compact_boundary", "timestamp": transcripts.stamp(WHEN + 50)})
    write_rows(home / ".claude/projects/p/a.jsonl", rows)
    (session,) = read_sessions()
    assert (session.typed, session.compactions, session.hooks[0].seconds) == (["ship"], [WHEN + 50], 1.5)


def test_sessions_before_the_window_are_left_out():
    claude([("Read", {})], ago(40))
    claude([("Bash", {})], ago(2))
    assert [call.name for session in read_sessions(since=ago(30)) for call in session.calls] == ["Bash"]


@pytest.mark.parametrize("damage", [b"\xff\xfe\x00junk\n" * 3, b"[1]\n", b'{"type": 5}\n', b"[" * 99999 + b"\n"])
@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_a_damaged_file_costs_one_warning_and_its_sound_rows_are_kept(client, damage, caplog):
    path = getattr(transcripts, client)([("mcp__a__b" if client == "claude" else "a.b", {})], WHEN)
    first, rest = path.read_bytes().split(b"\n", 1)
    path.write_bytes(damage + first + b"\n" + damage + rest)
    assert names() == ["a.b"]
    assert [record.levelno for record in caplog.records if str(path) in record.message] == [logging.WARNING]


def test_a_mark_crlf_and_a_row_still_being_written_change_nothing(caplog):
    path = claude([("Read", {})], WHEN)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"type":"assis')
    assert (names(), caplog.records) == (["Read"], [])


def test_half_of_a_character_at_a_cut_loses_no_call(caplog):
    claude([Step("Read", {"file_path": "a"}, "cut here \ud83d", True)], WHEN)
    (session,) = read_sessions()
    assert (session.calls[0].failed, caplog.records) == (True, [])


def test_a_broken_database_costs_one_warning_and_is_not_written_to(caplog):
    claude([("Read", {})], WHEN)
    path = opencode([], WHEN)
    path.write_bytes(b"not a database" * 100)
    assert (names(), len(caplog.records), list(path.parent.iterdir())) == (["Read"], 1, [path])


def test_a_call_through_the_gateway_counts_once_under_its_real_name():
    steps = [
        ("mcp__tooltare__call_tool_read", {"name": "get_issue"}),
        ("mcp__tooltare__call_tool_read", {"code": "..."}),
        ("mcp__tooltare__my_notes__search", {}),
    ]
    claude(steps, WHEN)
    script = [logged(12, "", "call_tool_read", "script", "s"), logged(12.5, "crm", "rows", script="s")]
    log(logged(2, "tracker", "get-issue"), *script, logged(22, "my-notes", "search"), logged(5000, "crm", "late"))
    assert names() == ["crm.late", "crm.rows", "my-notes.search", "tooltare.call_tool_read", "tracker.get-issue"]
    assert [session.origin for session in read_sessions()] == ["transcript", "log"]


def test_another_clients_call_at_the_same_moment_is_not_taken_for_this_ones():
    claude([("mcp__tracker__get", {})], WHEN)
    log(logged(2, "tracker", "get"), client="opencode")
    assert names() == ["tracker.get"] * 2


def test_without_the_log_a_gateway_call_goes_by_the_name_that_the_model_wrote():
    claude([("mcp__tooltare__call_tool_write", {"name": "tracker.close"}), ("mcp__tooltare__crm__rows", {})], WHEN)
    assert names() == ["crm.rows", "tracker.close"]


def test_a_recorded_session_that_also_left_a_transcript_counts_once():
    opencode([("my_notes.search", {})], WHEN, "ses_1")
    record("ses_1", "opencode", ("my_notes", "search", ""))
    gemini([("crm.rows", {})], WHEN)
    record("made-up", "gemini", ("crm", "rows", ""))
    found = [(s.origin, s.recording, [call.name for call in s.calls]) for s in read_sessions()]
    assert found == [("transcript", "ses_1", ["my_notes.search"]), ("transcript", "made-up", ["crm.rows"])]


def test_a_recording_and_the_log_of_a_home_made_agent_count_once():
    record("r", "other", ("tooltare", "call_tool_read", "crm.rows"))
    log(logged(3, "crm", "rows"), client="my-agent")
    assert [(s.origin, [call.name for call in s.calls]) for s in read_sessions()] == [("recording", ["crm.rows"])]


def test_memory_does_not_grow_with_the_size_of_a_transcript():
    path = claude([Step("Read", {}, "x" * 100_000)] * 200, WHEN)
    names()
    tracemalloc.start()
    count = len(names())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < path.stat().st_size / 10) == (200, True)


def test_a_row_without_a_time_does_not_move_its_sessions_start(home):
    rows = claude_rows([("Read", {}), ("Bash", {})], WHEN)
    del next(row for row in rows if row["type"] == "assistant")["timestamp"]
    write_rows(home / ".claude/projects/p/a.jsonl", rows)
    (session,) = read_sessions()
    assert session.started >= WHEN


def test_codex_names_a_skill_that_it_read_as_its_listing_does(home):
    listing = [{"text": "<skills_instructions>\n- pdf: (file: r0/pdf-tools/SKILL.md)\n"}]
    first, *rest = codex_rows([("shell", {"cmd": "cat r0/pdf-tools/SKILL.md"})], WHEN, "t")
    message = {"payload": {"type": "message", "role": "developer", "content": listing}}
    write_rows(home / ".codex/sessions/rollout-t.jsonl", [first, message, *rest])
    (session,) = read_sessions()
    assert [call.subject for call in session.calls] == [("skill", "pdf")]
