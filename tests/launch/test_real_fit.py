"""`tooltare fit` with the real clients and a scripted model."""

import json

import pytest

from benchmarks.kit.catalogues import REFERENCE_SET, replayed
from benchmarks.kit.processes import TOOLTARE
from tests.launch.test_real_clients import guard, permissive, reading, tokens
from tests.real_clients import CLIENTS, needs_clients, rig_of, with_model

pytestmark = needs_clients

LEAST_SHRINK = {"opencode": 0.85, "gemini": 0.80, "codex": 0.80, "claude": 0.40}


def fitted(command, *options):
    return [*TOOLTARE, "fit", *options, "--", *command]


def searching(client, query):
    return {"tool": "ToolSearch" if client == "claude" else "find_tools", "args": {"query": query}}


def bodies(requests):
    return [request["body"] for request in requests if request["body"].get("tools")]


def reference_servers(shared):
    return {name: replayed(shared / f"data/catalogs/{name}.json") for name in REFERENCE_SET}


@pytest.mark.parametrize("client", CLIENTS)
def test_the_first_request_shrinks_and_a_held_back_tool_is_found_and_called(tmp_path, shared, client):
    rig = rig_of(tmp_path, client, reference_servers(shared))
    command = permissive(rig, client, ["context7"], gateway=False)
    command = [word if word != "Go." else "Why does the build fail?" for word in command]
    _, before = with_model(rig, shared, command)
    query = "select:mcp__context7__query-docs" if client == "claude" else "query up-to-date library documentation"
    call = {"server": "context7", "tool": "query-docs", "args": {"libraryId": "/a/b", "query": "c"}}
    done, after = with_model(rig, shared, fitted(command), [searching(client, query), call])
    assert done.returncode == 0 and "fit saved an estimated" in done.stderr and "stopped" not in done.stderr
    first, second, last = (json.dumps(body) for body in bodies(after))
    instructions = "Use this server to fetch current documentation"
    assert "libraryId" not in first and instructions not in first
    assert "libraryId" in second and instructions in second and "ran query-docs" in last
    assert "find_tools" not in done.stdout
    print(f"{client}: {tokens(before):,} to {tokens(after):,}, {tokens(after) / tokens(before) - 1:.1%}")
    assert 1 - tokens(after) / tokens(before) >= LEAST_SHRINK[client]


def test_claude_codes_own_search_reaches_its_held_back_tools_and_skills(tmp_path, shared):
    rig = rig_of(tmp_path, "claude")
    steps = [searching("claude", "launch a subagent"), searching("claude", "select:Skill")]
    steps += [{"tool": "Skill", "args": {"skill": "simplify"}}]
    done, requests = with_model(rig, shared, fitted(["claude", "-p", "Go."]), steps)
    first, *_, last = bodies(requests)
    assert not {"Agent", "Skill"} & {tool["name"] for tool in first["tools"]} and "general-purpose" not in str(first)
    deferred = {tool["name"]: tool["description"] for tool in last["tools"] if tool.get("defer_loading")}
    assert "- general-purpose" in deferred["Agent"] and "- simplify" in deferred["Skill"]
    assert "'tool_name': 'Agent'" in str(last["messages"]) and "Launching skill" in str(last["messages"])
    assert [tool for tool in last["tools"] if "defer_loading" not in tool] == first["tools"][:-1], done.stderr


@pytest.mark.parametrize("client", CLIENTS)
def test_a_deny_an_ask_and_a_hook_hold_for_tools_that_were_held_back(tmp_path, shared, client):
    catalogue, description = tmp_path / "tools.json", "It takes many words to say. " * 50
    names = ("guarded", "free")
    tools = [{"name": name, "description": description, "inputSchema": {"type": "object"}} for name in names]
    catalogue.write_text(json.dumps({"tools": tools}))
    rig = rig_of(tmp_path, client, {name: [*replayed(catalogue), str(tmp_path / f"{name}.log")] for name in "abcd"})
    command = permissive(rig, client, "abcd", gateway=False)
    guard(rig, client)
    calls = ["a.free", "b.free", "c.free", "d.guarded", "c.guarded", "a.guarded", "b.guarded"]  # an ask may end the run
    steps = [{"server": name[0], "tool": name[2:], "args": {}} for name in calls]
    done, requests = with_model(rig, shared, fitted(command), [searching(client, "guarded"), *steps])
    assert description not in json.dumps(bodies(requests)[0])
    arrived = {log.stem: log.read_text().split() for log in tmp_path.glob("*.log")}
    assert arrived == {"a": ["free"], "b": ["free"], "c": ["free"], "d": ["guarded"]}, done.stderr
    assert (rig.root / "hooked").exists()


@pytest.mark.parametrize("client", CLIENTS)
def test_old_results_are_cleared_near_the_ceiling_and_read_back_unseen_by_the_client(tmp_path, shared, client):
    rig = rig_of(tmp_path, client)
    files = [rig.project / f"{number}.txt" for number in range(9)]
    for number, file in enumerate(files):
        file.write_text("".join(f"file {number} line {line} says little\n" for line in range(280)))
    command = permissive(rig, client, [], gateway=False) + (["-s", "danger-full-access"] if client == "codex" else [])
    steps = [*(reading(client, file) for file in files), {"tool": "read_cleared", "args": {"id": 2}}]
    done, requests = with_model(rig, shared, fitted(command, "--ceiling", "32k"), steps)
    *_, asked, answered = map(json.dumps, bodies(requests))
    assert "read_cleared(id=2) gives it back" in asked and "file 0 line 279" not in asked, done.stderr
    assert "file 0 line 279" in answered and "1 extra request" in done.stderr
