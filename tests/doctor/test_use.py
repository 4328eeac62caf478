"""Ways of using a thing that leave no call to it, and sessions that can't show that it is unused."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.doctor.planted import backdate, headed, server, tool, write
from tests.history import transcripts
from tests.history.transcripts import ago, claude, claude_rows, write_rows
from tooltare.store import calls
from tooltare.store.database import open_store

OFFERED = {"tools": ["mcp__wiki__read_page"], "skills": ["deck"], "agents": ["scout"]}


@pytest.fixture
def idle(home):
    write(home / ".claude/skills/deck/SKILL.md", headed("deck", "Make slides."))
    write(home / ".claude/agents/scout.md", headed("scout", "Look around."))
    write(home / ".claude.json", {"mcpServers": {"wiki": server(home, "wiki", [tool("read_page")])}})
    backdate(home)


@pytest.fixture
def weeks(idle):
    """Enough sessions to condemn all three. Gives the newest transcript."""
    return [claude([("Bash", {})], ago(12 - day), offered=OFFERED) for day in range(12)][-1]


@pytest.fixture
def unused(findings):
    return lambda: {subject for check, subject in findings() if check.startswith("unused")}


@pytest.mark.parametrize(
    ("row", "spared"),
    [
        ({"type": "agent-setting", "agentSetting": "scout"}, "scout"),
        ({"type": "user", "message": {"content": "/deck for Monday"}}, "deck"),
        ({"type": "user", "message": {"content": "/deck/notes.txt is missing"}}, None),
        ({"type": "attachment", "attachment": {"type": "mcp_resource", "server": "wiki"}}, "wiki"),
    ],
)
def test_what_the_user_starts_directly_is_used(weeks, unused, row, spared):
    write_rows(weeks, [row, *claude_rows([("Bash", {})], ago(1), offered=OFFERED)])
    assert unused() == {"wiki", "deck", "scout"} - {spared}


def test_an_agent_that_a_command_starts_is_used(weeks, unused):
    folder = weeks.with_suffix("") / "subagents"
    write_rows(folder / "agent-a.jsonl", claude_rows([("Bash", {})], ago(0.5)))
    write(folder / "agent-a.meta.json", {"agentType": "scout"})
    assert unused() == {"wiki", "deck"}


def test_a_server_that_only_a_hook_calls_is_used(weeks, home, unused):
    hook = {"type": "mcp_tool", "server": "wiki", "tool": "read_page"}
    write(home / ".claude/settings.json", {"hooks": {"Stop": [{"hooks": [hook]}]}})
    assert unused() == {"deck", "scout"}


@pytest.mark.parametrize("client", ["claude", "codex", "opencode", "gemini"])
def test_a_skill_whose_files_the_model_reads_is_used_whatever_its_folder_is_called(home, findings, client):
    for folder in ("first", "second", "idle"):
        root = home / (".claude" if client == "claude" else ".agents")
        write(root / f"skills/{folder}/SKILL.md", headed(folder if folder == "idle" else f"my-{folder}", "Helps."))
    backdate(home)
    arguments = {"cmd": "cat ~/x/skills/first/SKILL.md C:\\x\\skills\\second\\SKILL.md"}
    for day in range(12):
        path = getattr(transcripts, client)([("shell", arguments)], ago(day + 1))
    if client == "codex":
        row = {"payload": {"type": "function_call", "name": "shell", "arguments": json.dumps(arguments)}}
        path.write_bytes(path.read_bytes() + json.dumps(row).encode() + b"\n")
    assert list(findings("unused-skill")) == ["idle"]


def test_calls_inside_an_opencode_script_are_uses(home, findings):
    entries = {name: server(home, name, [tool("read_page")]) for name in ("my-wiki", "idle")}
    local = {name: {"type": "local", "command": [e["command"], *e["args"]]} for name, e in entries.items()}
    write(home / ".config/opencode/opencode.json", {"mcp": local})
    backdate(home)
    for day in range(12):
        path = transcripts.opencode([("execute", {})], ago(day + 1))
    inner = json.dumps({"toolCalls": [{"tool": "my-wiki.read_page", "status": "completed"}]})
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE part SET data = json_set(data, '$.state.metadata', json(?))", (inner,))
    assert list(findings("unused-server")) == ["idle"]


def test_the_gateways_log_says_nothing_of_what_a_client_did_beside_it(idle, unused):
    with open_store() as store:
        for day in range(12):
            name, when = f"g{day}", ago(day + 1)
            calls.put_session(store, calls.GatewaySession(name, when, "claude-code", None, "search", "/shop"))
            calls.add_calls(store, [calls.Call(name, when, "call", "crm", "get", "ok", 0.1, 10, 100, 100, None)])
    assert unused() == set()


def test_a_tool_that_a_server_has_just_gained_is_not_unused(home, findings):
    old, new = [f"close_item{n}" for n in range(8)], "merge_item"
    entry = server(home, "wiki", [tool(name) for name in ("read_page", *old, new)])
    write(home / ".claude.json", {"mcpServers": {"wiki": entry | {"alwaysLoad": True}}})
    for day in range(12):
        names = [f"mcp__wiki__{name}" for name in ("read_page", *old, *([new] if day < 2 else []))]
        claude([(names[0], {})], ago(day + 1), offered={"tools": names})
    (change,) = findings("unused-tools")["wiki"].fix.changes()
    assert json.loads(change.after)["permissions"]["deny"] == [f"mcp__wiki__{name}" for name in old]
