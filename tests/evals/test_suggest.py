import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

from tests.history import transcripts
from tests.history.transcripts import Step, ago, stamp, write_rows
from tooltare.cli.main import main
from tooltare.evals.tasks import read_tasks

AWKWARD = 'Why does "C:\\new" fail?\nIt prints """ and é.\\'


def drafts():
    assert main(["eval", "--suggest"]) == 0
    return {task.prompt: [call.tool for call in task.calls] for task in read_tasks(Path("tasks.toml"))}


def claude_turn(prompt, steps, when):
    rows = json.dumps(transcripts.claude_rows(steps, when))
    first, *rest = json.loads(rows.replace('"msg_', f'"msg_{when}').replace('"toolu_', f'"toolu_{when}'))
    return [first | {"message": {"role": "user", "content": prompt}}, *rest]


def test_each_prompt_gets_the_tools_that_served_it_in_a_private_file(home, capsys):
    first = ["ToolSearch", Step("mcp__jira__find", failed=True), "mcp__tracker__get_issue", "Read"]
    turns = [
        ("<command-name>/clear</command-name>", []),
        (AWKWARD, first),
        ("yes please", ["mcp__tracker__wipe"]),
        (f"Post {Path.cwd()}/notes with the key ghp_" + "a1B2" * 9, ["mcp__chat__post"]),
    ]
    rows = [
        row
        for at, (prompt, steps) in enumerate(turns)
        for row in claude_turn(prompt, [Step(s) if isinstance(s, str) else s for s in steps], ago(2) + 600 * at)
    ]
    write_rows(home / ".claude/projects/p/s.jsonl", rows)
    assert drafts() == {AWKWARD: ["tracker.get_issue"], "Post ./notes with the key <hidden>": ["chat.post"]}
    assert os.name == "nt" or stat.S_IMODE(Path("tasks.toml").stat().st_mode) == 0o600
    written = Path("tasks.toml").read_bytes()
    assert main(["eval", "--suggest"]) == 2
    assert ("exists already" in capsys.readouterr().err, Path("tasks.toml").read_bytes()) == (True, written)


def test_the_other_clients_prompts_are_read_without_what_the_client_added(home):
    when = ago(1)
    transcripts.codex([("tracker.get_issue", {})], when)
    transcripts.gemini([("tracker.get_issue", {})], when)
    transcripts.opencode([("tracker_get_issue", {})], when)
    with next(home.glob(".codex/**/rollout-*.jsonl")).open("a", encoding="utf-8") as file:
        for text in ("# AGENTS.md instructions for /p", "<environment_context>", "From Codex"):
            message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
            print(json.dumps({"type": "response_item", "timestamp": stamp(when - 1), "payload": message}), file=file)
    with next(home.glob(".gemini/**/session-*.jsonl")).open("a", encoding="utf-8") as file:
        row = {"id": "u", "type": "user", "timestamp": stamp(when - 1), "content": [{"text": "From Gemini"}]}
        print(json.dumps(row), file=file)
    with closing(sqlite3.connect(next(home.glob("**/opencode.db")))) as database, database:
        (session,) = database.execute("SELECT id FROM session").fetchone()
        common = (session, (when - 1) * 1000)
        insert = "INSERT INTO {} (session_id, time_created, {}, data) VALUES (?, ?, ?, ?)"
        database.execute(insert.format("message", "id"), (*common, "u", '{"role": "user"}'))
        for part in ({"text": "From OpenCode"}, {"text": "A file", "synthetic": True}):
            database.execute(insert.format("part", "message_id"), (*common, "u", json.dumps(part | {"type": "text"})))
    assert drafts() == {f"From {client}": ["tracker.get_issue"] for client in ("Codex", "Gemini", "OpenCode")}


def test_with_no_past_it_says_how_to_write_a_task(capsys):
    assert main(["eval", "--suggest"]) == 2
    assert "[[task]]" in capsys.readouterr().err
    assert not Path("tasks.toml").exists()
