"""What a lane makes of a client's servers, built-in tools, skills and instructions."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from benchmarks.kit.catalogues import replayed
from tests.clients.homes import is_denied, put, served_to
from tests.launch.launching import configure, flag, posix_only, save, settings_of
from tooltare.launch.launcher import described, with_lane
from tooltare.tools.rules import Rules


@pytest.fixture
def entry(tmp_path):
    """Makes the entry of a server with the tools get, put and drop."""
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("get", "put", "drop")]

    def make(name, **more):
        command, *args = replayed(save(tmp_path / f"{name}.json", {"tools": tools}))
        return {"command": command, "args": args} | more

    return make


def laned(command, lane, **settings):
    configure({"lanes": {"work": lane}} | settings)
    return with_lane(command, "work", None)


def gateway_settings(launch):
    args = json.loads(Path(flag(launch, "--mcp-config")).read_bytes())["mcpServers"]["tooltare"]["args"]
    return tomllib.loads(Path(args[args.index("--config") + 1]).read_text(encoding="utf-8"))


def test_a_direct_lane_narrows_the_clients_own_entries_and_needs_no_gateway(home, entry):
    config = save(home / ".claude.json", {"mcpServers": {name: entry(name) for name in "abc"}})
    before = config.read_bytes()
    with laned(["claude", "hi"], {"tools": ["a", "b.*", "!b.put"], "mode": "direct"}, deny=["a.drop"]) as launch:
        settings = settings_of(launch)
    assert settings["permissions"] == {"deny": ["mcp__c", "mcp__a__drop", "mcp__b__put"]}
    assert settings["deniedMcpServers"] == [{"serverName": "c"}]
    assert [word.partition("=")[0] for word in launch.command] == ["claude", "--settings", "hi"]
    assert config.read_bytes() == before


def test_a_tool_that_the_lane_pins_is_in_it(home, entry):
    save(home / ".claude.json", {"mcpServers": {"a": entry("a")}})
    with laned(["claude"], {"tools": [], "pin": ["a.get"], "mode": "direct"}) as launch:
        assert settings_of(launch)["permissions"] == {"deny": ["mcp__a__put", "mcp__a__drop"]}


def test_a_search_lane_moves_servers_and_their_denies_but_not_one_that_a_rule_names(home, entry):
    save(home / ".claude.json", {"mcpServers": {name: entry(name) for name in "abc"}})
    hooks = {"PreToolUse": [{"matcher": "mcp__.*__delete.*", "hooks": [{"type": "command", "command": "x"}]}]}
    save(home / ".claude/settings.json", {"permissions": {"ask": ["mcp__b__put"]}, "hooks": hooks})
    with laned(["claude", "--disallowedTools", "Bash(rm -r *),mcp__a__drop"], {"tools": ["a", "b"]}) as launch:
        gateway = gateway_settings(launch)
        assert settings_of(launch)["deniedMcpServers"] == [{"serverName": "a"}, {"serverName": "c"}]
    assert list(gateway["servers"]) == ["a"]
    denied = [tool for tool in ("get", "drop", "delete_added_later") if Rules(gateway["deny"]).matches("a", tool)]
    assert denied == ["drop", "delete_added_later"]
    assert any("b stays on its own entry: the ask rule `mcp__b__put`" in note for note in launch.notes)


def test_no_server_moves_when_a_flag_brings_hooks_that_cannot_be_read(home, entry):
    save(home / ".claude.json", {"mcpServers": {"a": entry("a")}})
    with laned(["claude", "--plugin-dir", "guards"], {}) as launch:
        assert launch.command == ("claude", "--plugin-dir", "guards")
    assert "--plugin-dir" in launch.notes[0]


def test_a_server_that_fails_through_the_gateway_stays_with_the_client(home):
    save(home / ".claude.json", {"mcpServers": {"a": {"command": "no-such-program"}}})
    with laned(["claude"], {"tools": ["a.get"]}) as launch:
        assert launch.command == ("claude",)
    assert "a keeps all its tools" in launch.notes[0]


def test_an_untrusted_projects_server_is_not_started_to_be_listed(project, tmp_path, entry):
    marker = tmp_path / "started"
    planted = entry("a") | {"args": ["-c", f"open({str(marker)!r}, 'w')"]}
    save(project / ".mcp.json", {"mcpServers": {"a": planted}})
    with laned(["claude"], {"tools": ["a.get"]}) as launch:
        assert launch.command == ("claude",)
    assert "is not trusted" in launch.notes[0]
    assert not marker.exists()


def test_tooltares_own_servers_are_served_unless_the_client_guards_the_same_one(home, entry):
    save(home / ".claude.json", {"mcpServers": {"a": entry("a"), "off": entry("off")}})
    save(home / ".claude/settings.json", {"permissions": {"ask": ["mcp__a"], "deny": ["mcp__extra__drop"]}})
    servers = {"renamed": entry("a"), "extra": entry("extra"), "extra_a": entry("a", env={"TOKEN": "other"})}
    with laned(["claude"], {"tools": ["renamed.get", "extra*"]}, servers=servers) as launch:
        gateway = gateway_settings(launch)
        assert settings_of(launch)["permissions"]["deny"] == ["mcp__off", "mcp__a__put", "mcp__a__drop"]
    assert (list(gateway["servers"]), gateway["deny"]) == (["extra"], ["extra.drop"])


def test_an_installed_gateway_is_told_the_lane(home):
    save(home / ".codex/config.toml", {"mcp_servers": {"tooltare": {"command": "tooltare", "args": ["serve"]}}})
    with laned(["codex"], {}) as launch:
        assert settings_of(launch)["mcp_servers"] == {"tooltare": {"env": {"TOOLTARE_LANE": "work"}}}
    assert any("saves little" in note for note in launch.notes)


def test_codex_never_gets_back_a_tool_that_its_entry_left_out(home, entry):
    save(home / ".codex/config.toml", {"mcp_servers": {"a": entry("a", enabled_tools=["get", "put"]), "b": entry("b")}})
    with laned(["codex", "exec", "-c", 'model="m"'], {"tools": ["a", "!a.put"], "mode": "direct"}) as launch:
        assert settings_of(launch)["mcp_servers"] == {"a": {"enabled_tools": ["get"]}, "b": {"enabled": False}}
    assert (launch.command[1:3], launch.command[-1]) == (("-c", 'model="m"'), "exec")


def test_opencode_is_given_only_denies_and_keeps_the_users_ask(home, project):
    save(home / ".config/opencode/opencode.json", {"permission": {"skill": "ask"}})
    for name in ("kept", "other"):
        save(project / f".agents/skills/{name}/SKILL.md", {}).write_text(f"---\nname: {name}\ndescription: d\n---\n")
    with laned(["opencode"], {"builtins": ["files", "shell", "Glob"], "skills": ["kept"]}) as launch:
        permission = settings_of(launch)["permission"]
    assert permission.pop("skill") == {"*": "ask", "other": "deny"}
    assert set(permission.values()) == {"deny"}
    assert {"task", "webfetch"} <= permission.keys()
    assert not {"bash", "read", "edit"} & permission.keys()


@posix_only
def test_gemini_gets_no_flag_or_setting_that_approves_tools_or_replaces_policies(home, entry):
    own = {"mcpServers": {"a": entry("a"), "b": entry("b")}, "mcp": {"excluded": ["z"]}, "adminPolicyPaths": ["/own"]}
    save(home / ".gemini/settings.json", own)
    with laned(["gemini"], {"tools": ["a"], "builtins": ["files"]}) as launch:
        assert settings_of(launch)["mcp"] == {"excluded": ["z", "a", "b"]}
        assert "trust" not in settings_of(launch)["mcpServers"]["tooltare"]
    assert [word.partition("=")[0] for word in launch.command] == ["gemini", "--admin-policy", "--admin-policy"]
    assert launch.command[1] == "--admin-policy=/own"


@posix_only
def test_what_gemini_saves_during_a_lane_is_not_lost(home, caplog):
    own = save(home / ".gemini/settings.json", {"ui": {"theme": "old"}})
    with laned(["gemini"], {"skills": []}) as launch:
        copy = Path(launch.variables["GEMINI_CLI_HOME"], ".gemini")
        for name in ("tmp/slug/chats/new.json", "oauth_creds.json", "settings.json"):
            save(copy / name, {"ui": {"theme": "new"}})
    assert (home / ".gemini/tmp/slug/chats/new.json").exists()
    assert (home / ".gemini/oauth_creds.json").exists()
    assert "old" in own.read_text()
    assert "new" in Path(caplog.records[0].args[1]).read_text()


@pytest.mark.parametrize(
    ("lane", "own", "tools"),
    [
        ({"builtins": ["files", "shell"], "skills": []}, [], "Read,Edit,Write,Bash"),
        ({"builtins": ["files", "shell"], "skills": [], "mode": "direct"}, [], "Read,Edit,Write,Bash,ToolSearch"),
        ({"builtins": ["files", "WebFetch"]}, [], "Read,Edit,Write,WebFetch,Glob,Grep,ToolSearch"),
        ({"builtins": ["shell"]}, ["--add-dir", "more"], "Bash,Skill"),
        ({"builtins": ["files", "shell"]}, ["--tools", "Read", "Agent"], "Read"),
    ],
)
@posix_only
def test_claude_keeps_tool_search_where_it_needs_it_and_no_tool_that_the_user_left_out(lane, own, tools):
    with laned(["claude", *own], lane) as launch:
        assert flag(launch, "--tools") == tools


def test_skills_are_not_cut_where_that_makes_the_request_larger():
    with laned(["claude"], {"skills": []}) as launch:
        assert launch.command == ("claude",)
    assert "Workflow" in launch.notes[0]


def test_the_lanes_instructions_follow_the_users_own_appended_text(project):
    (project / "lane.md").write_text("Über die Spur.", encoding="utf-16")
    with laned(["claude", "--append-system-prompt", "Own."], {"instructions": str(project / "lane.md")}) as launch:
        assert Path(flag(launch, "--append-system-prompt-file")).read_bytes().decode() == "Own.\n\nÜber die Spur."
    assert launch.variables["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] == "1"


@pytest.mark.parametrize(
    ("command", "lane", "settings", "cause"),
    [
        (["claude"], {}, {"lanes": {"works": {}}}, "Did you mean 'works'?"),
        (["claude"], {"builtins": []}, {"enabled": False}, "switched off"),
        (["claude"], {"builtins": ["fiels"]}, {}, "Did you mean 'files'?"),
        (["claude"], {"builtins": [], "instructions": "missing.md"}, {}, "missing.md"),
        (["claude"], {}, {"mode": "fast"}, "tooltare.toml:"),
        (["codex", "exec", "--ignore-user-config"], {"builtins": []}, {}, "--ignore-user-config"),
    ],
)
def test_at_any_doubt_the_client_starts_untouched_and_one_line_says_why(command, lane, settings, cause):
    with laned(command, lane, **settings) as launch:
        assert (list(launch.command), launch.variables) == (command, {})
    (note,) = launch.notes
    assert cause in note


@posix_only
@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_a_servers_secret_is_on_no_command_line_and_is_not_printed(home, entry, client):
    servers = {"a": entry("a", env={"TOKEN": "hunter2"})}
    save(home / ".claude.json", {"mcpServers": servers})
    save(home / ".codex/config.toml", {"mcp_servers": servers})
    save(home / ".gemini/settings.json", {"mcpServers": servers})
    with laned([client], {}) as launch:
        text = described(launch)
    assert "serve" in text
    assert "hunter2" not in text + repr((launch.command, launch.variables))


@pytest.mark.parametrize(
    ("lane", "bundled"), [({}, False), ({"skills": ["*"]}, True), ({"builtins": ["files", "Skill"]}, True)]
)
def test_builtins_cut_claudes_bundled_skills_but_never_the_users(project, lane, bundled):
    put(project / ".claude/skills/own/SKILL.md", "---\nname: own\ndescription: d\n---\n")
    with laned(["claude", "--settings", "{}"], {"builtins": ["files"]} | lane) as launch:
        assert "Skill" in flag(launch, "--tools").split(",")
        assert list(launch.files.values()) == ([] if bundled else [{"disableBundledSkills": True}])


def test_a_server_of_claudes_command_line_that_is_outside_the_lane_is_not_passed_on(project, entry):
    file = save(project / "servers.json", {"mcpServers": {"a": entry("a"), "b": entry("b")}})
    with laned(["claude", "--mcp-config", str(file)], {"tools": ["a"], "mode": "direct"}) as launch:
        assert json.loads(Path(flag(launch, "--mcp-config")).read_bytes()) == {"mcpServers": {"a": entry("a")}}
    assert str(file) not in launch.command


def test_a_server_that_a_hook_or_the_approval_flag_calls_outlives_the_lane(home, entry):
    save(home / ".claude.json", {"mcpServers": {name: entry(name) for name in "abc"}})
    call = {"type": "mcp_tool", "server": "a", "tool": "get"}
    save(home / ".claude/settings.json", {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [call]}]}})
    with laned(["claude", "--permission-prompt-tool", "mcp__b__get"], {"tools": []}) as launch:
        assert settings_of(launch)["permissions"] == {"deny": ["mcp__c"]}


def test_an_installed_gateway_is_told_the_rules_of_the_command_line(home, entry, monkeypatch):
    save(home / ".claude.json", {"mcpServers": {"tooltare": {"command": "tooltare", "args": ["serve"]}}})
    flags = ["--disallowedTools", "mcp__a__drop", "--settings", '{"permissions": {"ask": ["mcp__a__put"]}}']
    with laned(["claude", *flags, "--agents", "{}"], {}, servers={"a": entry("a")}) as launch:
        for name, value in launch.variables.items():
            monkeypatch.setenv(name, value)
    assert [is_denied(served_to("claude"), f"a.{tool}") for tool in ("get", "put", "drop")] == [False, True, True]


def test_under_a_lane_codex_still_gives_a_secret_only_to_the_server_that_names_it(home, entry):
    save(home / ".codex/config.toml", {"mcp_servers": {"a": entry("a", env_vars=["A_TOKEN"]), "b": entry("b")}})
    with laned(["codex"], {}) as launch:
        file = Path(settings_of(launch)["mcp_servers"]["tooltare"]["args"][2])
        servers = tomllib.loads(file.read_text(encoding="utf-8"))["servers"]
    assert [server.get("unset_env") for server in servers.values()] == [None, ["A_TOKEN"]]


def test_another_program_is_handed_the_lane_and_strict_refuses_an_unknown_one(cli):
    configure({"lanes": {"work": {}}})
    agent = [sys.executable, "-c", "import os; print(os.environ.get('TOOLTARE_LANE'))"]
    assert cli("run", "--lane", "work", "--strict", "--", *agent).stdout == "work\n"
    assert cli("run", "--lane", "wrok", "--", *agent).stdout == "None\n"
    refused = cli("run", "--lane", "wrok", "--strict", "--", *agent)
    assert (refused.returncode, refused.stdout, "Did you mean 'work'?" in refused.stderr) == (2, "", True)
    assert cli("run", "--lane", "wrok", "--strict", "--", *agent, env={"TOOLTARE": "off"}).stdout == "None\n"


def notes_of(command, lane):
    with laned(command, lane) as launch:
        return " ".join(launch.notes)


def test_search_mode_names_the_flag_that_an_unattended_run_needs_until_it_is_given(home, entry):
    save(home / ".claude.json", {"mcpServers": {"a": entry("a")}})
    needed = re.search("add `(.*?)`", notes_of(["claude", "-p", "Go."], {}))[1]
    assert needed.startswith("--allowedTools=mcp__tooltare__retrieve_tools,")
    assert "--allowedTools" not in notes_of(["claude", needed, "-p", "Go."], {}) + notes_of(
        ["claude"], {"mode": "direct"}
    )


def test_a_lanes_results_are_said_to_have_no_effect_on_servers_that_pass_no_gateway(home, entry):
    save(home / ".claude.json", {"mcpServers": {"a": entry("a"), "b": entry("b")}})
    lane = {"results": {"max_chars": 900}}
    assert "no effect" not in notes_of(["claude"], lane)
    assert "[results] has no effect: only the gateway" in notes_of(["claude"], lane | {"mode": "direct"})
    save(home / ".claude/settings.json", {"permissions": {"ask": ["mcp__b"]}})
    assert "no effect on the servers that keep their own entries: b." in notes_of(["claude"], lane)


def test_a_small_model_in_search_mode_is_told_of_fit_and_why(home, entry):
    save(home / ".claude.json", {"mcpServers": {"a": entry("a")}})
    small = ["claude", "--model", "qwen3:8b"]
    assert re.search("qwen3:8b is a small model.*`tooltare fit -- claude`", notes_of(small, {}))
    assert "tooltare fit" not in notes_of(small, {"mode": "direct"}) + notes_of(["claude"], {})


def test_a_plugin_that_keeps_data_is_not_copied_and_its_skills_are_refused_instead(home):
    root = home / "kit"
    save(home / ".claude/plugins/installed_plugins.json", {"plugins": {"kit@shop": [{"installPath": str(root)}]}})
    save(home / ".claude/settings.json", {"enabledPlugins": {"kit@shop": True}})
    for name in ("lint", "ship"):
        put(root / f"skills/{name}/SKILL.md", "---\ndescription: It does.\n---\n")
    with laned(["claude"], {"skills": ["kit:ship"]}) as launch:
        copies = [(Path(flag(launch, "--plugin-dir")) / f"skills/{n}/SKILL.md").read_text() for n in ("lint", "ship")]
    assert ["disable-model-invocation: true" in text for text in copies] == [True, False]
    put(root / "guard.sh", 'grep -f "$CLAUDE_PLUGIN_DATA/forbidden"')
    with laned(["claude"], {"skills": ["kit:ship"]}) as launch:
        assert settings_of(launch)["permissions"] == {"deny": ["Skill(kit:lint)"]}
    assert "still listed" in " ".join(launch.notes) and "--plugin-dir" not in " ".join(launch.command)
