"""`tooltare run` with the real clients and a scripted model."""

import json
import re
import shlex

import pytest

from benchmarks.kit.catalogues import REFERENCE_SET, replayed
from benchmarks.kit.processes import TOOLTARE
from benchmarks.sections.first_requests import CASES, CODING_TOOLS
from tests.clients.homes import put
from tests.real_clients import CLIENTS, HEADLESS, needs_clients, rig_of, with_model
from tooltare.models.model import model_named

pytestmark = needs_clients

MODES = ("search", "direct")
LANE = {"tools": CODING_TOOLS, "builtins": ["files", "shell"]}
# The user lets every tool run unasked, so that only a rule can stop a call.
PERMISSIVE = {
    "claude": ["claude", "-p", "Go.", "--allowedTools", "Read,mcp__tooltare,mcp__context7,mcp__a,mcp__b,mcp__c,mcp__d"],
    "codex": ["codex", "exec", "-m", "qwen3-coder", "--dangerously-bypass-hook-trust", "Go."],
    "opencode": ["opencode", "run", "Go."],
    "gemini": ["gemini", "-y", "-m", "gemini-2.5-pro", "-p", "Go."],
}
LEAST_SHRINK = {
    "opencode": (0.85, 0.70),
    "gemini": (0.85, 0.70),
    "codex-unknown-model": (0.80, 0.62),
    "claude": (0.60, 0.58),
}


def permissive(rig, client, servers, *, gateway):
    if client != "codex":
        return PERMISSIVE[client]
    rig.write(rig.config, {"mcp_servers": {name: {"default_tools_approval_mode": "approve"} for name in servers}})
    return PERMISSIVE[client] + (["-c", "mcp_servers.tooltare.default_tools_approval_mode=approve"] if gateway else [])


def laned(command):
    return [*TOOLTARE, "run", "--lane", "work", "--", *command]


def through_gateway(**arguments):
    return {"server": "tooltare", "tool": "call_tool_destructive", "args": arguments}


def tokens(requests):
    """Of the first main request as minified JSON, so that the figure owes nothing to the itemiser."""
    body = next(request["body"] for request in requests if request["body"].get("tools"))
    return model_named("gpt-4o").count(json.dumps(body, separators=(",", ":"), ensure_ascii=False))


def reading(client, file):
    return {
        "claude": {"tool": "Read", "args": {"file_path": str(file)}},
        "codex": {"tool": "exec_command", "args": {"cmd": f"cat {file}"}},
        "opencode": {"tool": "read", "args": {"filePath": str(file)}},
        "gemini": {"tool": "read_file", "args": {"file_path": str(file)}},
    }[client]


@pytest.mark.parametrize("case", LEAST_SHRINK)
def test_a_coding_lane_shrinks_the_first_request_and_a_task_still_completes(tmp_path, shared, case):
    client = CASES[case][0]
    rig = rig_of(tmp_path, client, {name: replayed(shared / f"data/catalogs/{name}.json") for name in REFERENCE_SET})
    (rig.project / "note.txt").write_text("the planted words")
    _, before = with_model(rig, shared, permissive(rig, client, ["context7"], gateway=False))
    arguments = {"libraryId": "/a/b", "query": "c"}
    calls = [through_gateway(name="context7.query_docs", args=arguments)]
    calls += [{"server": "context7", "tool": "query-docs", "args": arguments}]
    for mode, call, least in zip(MODES, calls, LEAST_SHRINK[case], strict=True):
        rig.configure({"lanes": {"work": LANE | {"mode": mode}}})
        command = permissive(rig, client, ["context7"], gateway=mode == "search")
        command = [*command, "-s", "danger-full-access"] if client == "codex" else command
        config = rig.config.read_bytes()
        done, after = with_model(rig, shared, laned(command), [reading(client, rig.project / "note.txt"), call])
        assert done.returncode == 0, done.stderr
        assert "the planted words" in json.dumps(after[-1]["body"])
        assert "ran query-docs" in json.dumps(after[-1]["body"])
        assert rig.config.read_bytes() == config or client == "claude"  # which rewrites that file by itself
        print(f"{case} {mode}: {tokens(before):,} to {tokens(after):,}, {tokens(after) / tokens(before) - 1:.1%}")
        assert 1 - tokens(after) / tokens(before) >= least


def guard(rig, client):
    """A deny on a's tool, an ask on b's and a blocking hook on c's, each in the client's own spelling."""
    block = f"touch {shlex.quote(str(rig.root / 'hooked'))}; echo blocked >&2; exit 2"

    def hook(event, matcher):
        return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": block}]}]}}

    if client == "claude":
        rules = {"permissions": {"deny": ["mcp__a__guarded"], "ask": ["mcp__b__guarded"]}}
        rig.write(rig.home / ".claude/settings.json", rules | hook("PreToolUse", "mcp__c__guarded"))
    elif client == "codex":
        asking = {"tools": {"guarded": {"approval_mode": "prompt"}}}
        rig.write(rig.config, {"mcp_servers": {"a": {"disabled_tools": ["guarded"]}, "b": asking}})
        rig.write(rig.home / ".codex/hooks.json", hook("PreToolUse", "mcp__c__guarded"))
    elif client == "opencode":
        rig.write(rig.config, {"permission": {"a_guarded": "deny", "b_guarded": "ask"}})
        (rig.config.parent / "plugins").mkdir()
        (rig.config.parent / "plugins/guard.js").write_text(
            "export const Guard = async () => ({'tool.execute.before': async (call) => { if (call.tool === 'c_guarded')"
            f" {{ require('fs').writeFileSync({json.dumps(str(rig.root / 'hooked'))}, '');"
            " throw Error('blocked') } } })"
        )
    else:
        decisions = {"a": "deny", "b": "ask_user"}
        rules = [{"mcpName": s, "toolName": "guarded", "decision": d, "priority": 100} for s, d in decisions.items()]
        rig.write(rig.home / ".gemini/policies/own.toml", {"rule": rules})
        rig.write(rig.config, hook("BeforeTool", "mcp_c_guarded"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_deny_an_ask_and_a_hook_on_mcp_tools_all_hold(tmp_path, shared, client, mode):
    catalogue = tmp_path / "tools.json"
    tools = [
        {"name": name, "description": name, "inputSchema": {"type": "object"}} for name in ("guarded", "free", "out")
    ]
    catalogue.write_text(json.dumps({"tools": tools}))
    rig = rig_of(tmp_path, client, {name: [*replayed(catalogue), str(tmp_path / f"{name}.log")] for name in "abcd"})
    command = permissive(rig, client, "abcd", gateway=mode == "search")
    guard(rig, client)
    rig.configure({"lanes": {"work": {"tools": ["a", "b", "c", "d.guarded", "!*.out"], "mode": mode}}})

    def direct(server, tool):
        return {"server": server, "tool": tool, "args": {}}

    steps = [
        direct("b", "free"),
        direct("c", "free"),
        direct("c", "out"),
        direct("c", "guarded"),
        direct("a", "guarded"),
    ]
    if mode == "search":
        steps += [through_gateway(name="a.free", args={}), through_gateway(code="print(await d.guarded())")]
        for server in "abc":
            steps += [through_gateway(name=f"{server}.guarded", args={})]
            steps += [through_gateway(code=f"print(await {server}.guarded())")]
    else:
        steps += [direct("a", "free"), direct("d", "guarded")]
    done, _ = with_model(rig, shared, laned(command), [*steps, direct("b", "guarded")])  # a refused ask may end the run
    arrived = {log.stem: log.read_text().split() for log in tmp_path.glob("*.log")}
    assert arrived == {"a": ["free"], "b": ["free"], "c": ["free"], "d": ["guarded"]}, done.stderr
    assert (rig.root / "hooked").exists()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_a_lane_approves_nothing_that_the_client_would_have_asked_about(tmp_path, shared, client, mode):
    rig = rig_of(tmp_path, client, {"a": [*replayed(shared / "data/catalogs/slack.json"), str(tmp_path / "a.log")]})
    rig.configure({"lanes": {"work": {"tools": ["a.*post*"], "mode": mode}}})
    call = {"server": "a", "tool": "slack_post_message", "args": {"channel_id": "c", "text": "t"}}
    call = through_gateway(name="a.slack_post_message", args=call["args"]) if mode == "search" else call
    _, requests = with_model(rig, shared, laned([client, *HEADLESS[client]]), [call])
    assert "slack_post_message" in json.dumps(requests[-1]["body"])
    assert not (tmp_path / "a.log").exists()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_lane_keeps_the_skills_it_names_and_brings_its_instructions(tmp_path, shared, client):
    rig = rig_of(tmp_path, client)
    for name in ("wanted-skill", "unwanted-skill"):
        file = rig.project / (".claude" if client == "claude" else ".agents") / "skills" / name / "SKILL.md"
        file.parent.mkdir(parents=True)
        file.write_text(f"---\nname: {name}\ndescription: This is {name}.\n---\nText.\n")
    for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
        (rig.project / name).write_text("The project's words.")
    (rig.root / "tooltare" / "lane.md").write_text('The lane\'s "words".\nÜber.', encoding="utf-8")
    lane = {"builtins": ["files", "shell"], "skills": ["wanted-*"], "instructions": "lane.md"}
    rig.configure({"lanes": {"work": lane}})
    done, requests = with_model(rig, shared, laned(PERMISSIVE[client]))
    sent = json.dumps(requests[-1]["body"], ensure_ascii=False)
    assert "This is wanted-skill" in sent or "wanted-skill/SKILL.md" in sent
    assert "This is unwanted-skill" not in sent
    assert "unwanted-skill/SKILL.md" not in sent
    assert 'The lane\'s \\"words\\".\\nÜber.' in sent
    assert ("The project's words." in sent) == ("can't drop" in done.stderr and client != "codex")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_lane_narrows_a_gateway_that_is_installed_and_its_dry_run_is_not_logged(tmp_path, shared, client):
    servers = {name: replayed(shared / f"data/catalogs/{name}.json") for name in ("notion", "github", "time")}
    rig = rig_of(tmp_path, client, servers)
    done = rig.run(*TOOLTARE, "install", client, "--yes", "--mode", "search")
    assert done.returncode == 0, done.stderr
    rig.configure({"lanes": {"work": {"tools": ["time"]}}})
    assert rig.run(*TOOLTARE, "measure", "--", *PERMISSIVE[client]).returncode == 0
    assert not list(rig.root.glob("tooltare/state/*.db"))
    _, whole = with_model(rig, shared, PERMISSIVE[client])
    _, narrow = with_model(rig, shared, laned(PERMISSIVE[client]))
    assert list(rig.root.glob("tooltare/state/*.db"))
    assert "notion" in json.dumps(whole[-1]["body"])
    assert "notion" not in json.dumps(narrow[-1]["body"])
    assert "retrieve_tools" in json.dumps(narrow[-1]["body"])


def test_a_lane_cuts_a_plugins_skills_while_its_hook_and_its_other_skills_stay(tmp_path, shared):
    rig = rig_of(tmp_path, "claude", {})
    plugins = rig.home / ".claude/plugins"
    root = plugins / "marketplaces/shop/kit"
    listing = {"name": "shop", "owner": {"name": "shop"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    source = {"source": {"source": "directory", "path": str(root.parent)}, "installLocation": str(root.parent)}
    command = f'cat "${{CLAUDE_PLUGIN_ROOT}}/skills/unwanted/note" >> {shlex.quote(str(tmp_path / "hooked"))}'
    for path, content in {
        root.parent / ".claude-plugin/marketplace.json": listing,
        plugins / "known_marketplaces.json": {"shop": source | {"lastUpdated": "2027-01-01T00:00:00Z"}},
        plugins / "installed_plugins.json": {
            "version": 2,
            "plugins": {"kit@shop": [{"scope": "user", "installPath": str(root), "version": "1"}]},
        },
        rig.home / ".claude/settings.json": {"enabledPlugins": {"kit@shop": True}},
        root / ".claude-plugin/plugin.json": {"name": "kit"},
        root / "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}},
        root / "skills/unwanted/note": "once",
        root / "commands/other.md": "The other command.",
        **{
            root / f"skills/{n}/SKILL.md": f"---\ndescription: The {n} skill.\n---\nGo." for n in ("wanted", "unwanted")
        },
    }.items():
        put(path, content)
    rig.configure({"lanes": {"work": {"skills": ["kit:wanted"], "builtins": ["files"]}}})
    done, requests = with_model(rig, shared, laned(PERMISSIVE["claude"]))
    sent = json.dumps(requests[-1]["body"])
    assert [words in sent for words in ("The wanted skill", "kit:unwanted", "kit:other")] == [True, False, False], (
        done.stderr
    )
    assert (tmp_path / "hooked").read_text() == "once"


@pytest.mark.parametrize("client", ["claude", "gemini"])
def test_the_flag_that_run_prints_lets_an_unattended_client_search(tmp_path, shared, client):
    rig = rig_of(tmp_path, client, {"time": replayed(shared / "data/catalogs/time.json")})
    rig.configure({"lanes": {"work": {}}})
    command = [word for word in PERMISSIVE[client][: -2 if client == "claude" else None] if word != "-y"]
    search = [{"server": "tooltare", "tool": "retrieve_tools", "args": {"query": "convert time"}}]
    done, refused = with_model(rig, shared, laned(command), search)
    flag = re.search("add `(.*?)`", done.stderr)[1]
    _, allowed = with_model(rig, shared, laned([*command, flag]), search)
    assert ["source_timezone" in json.dumps(requests[-1]["body"]) for requests in (refused, allowed)] == [False, True]
