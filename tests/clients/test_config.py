from pathlib import Path

import pytest

from tests.clients.homes import configure, hook, native, pretend_system, put, setup_of, user_file, worktree
from tooltare.clients.registry import all_clients
from tooltare.config.variables import expand

NAMES = [client.name for client in all_clients()]
ENTRY = {"command": "C:\\Program Files\\nœud.exe", "args": ["//host/a b", "/* x */", "a,]"], "env": {"CLÉ": "é"}}
SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "comments": lambda text: text.replace("{\n", '{ // "a", }\n/* b\n*/').replace("\n  }", ",\n  }"),
}


def only_server(client):
    [entry] = setup_of(client).active
    return entry.server


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("client", NAMES)
def test_files_as_people_save_them_read_like_clean_ones(client, saved):
    put(user_file(client), SAVED[saved](native(client, {"a": ENTRY})))
    server = only_server(client)
    assert {"command": server.command, "args": list(server.args), "env": server.env} == ENTRY


@pytest.mark.parametrize(
    ("system", "client", "path"),
    [
        ("linux", "claude-desktop", ".config/Claude/claude_desktop_config.json"),
        ("darwin", "claude-desktop", "Library/Application Support/Claude/claude_desktop_config.json"),
        ("win32", "claude-desktop", "Roaming/Claude/claude_desktop_config.json"),
        ("win32", "claude-desktop", "Local/Packages/Claude_x1/LocalCache/Roaming/Claude/claude_desktop_config.json"),
        ("linux", "vscode", ".config/Code/User/mcp.json"),
        ("darwin", "vscode", "Library/Application Support/Code/User/mcp.json"),
        ("win32", "vscode", "Roaming/Code - Insiders/User/mcp.json"),
        ("darwin", "zed", ".config/zed/settings.json"),
        ("win32", "zed", "Roaming/Zed/settings.json"),
        ("win32", "opencode", ".config/opencode/opencode.jsonc"),
        ("darwin", "claude", ".claude.json"),
        ("win32", "codex", ".codex/config.toml"),
        ("darwin", "gemini", ".gemini/settings.json"),
        ("win32", "cursor", ".cursor/mcp.json"),
        ("linux", "windsurf", ".codeium/windsurf/mcp_config.json"),
        ("linux", "windsurf", ".config/devin/config.json"),
        ("linux", "windsurf", ".config/devin/mcp_config.json"),
        ("win32", "windsurf", "Roaming/devin/mcp_config.json"),
        ("darwin", "mcpproxy", ".mcpproxy/mcp_config.json"),
    ],
)
def test_each_system_has_its_own_places(system, client, path, home, monkeypatch):
    user_file(client)  # modules are imported under the real system
    put(home / path, native(client, {"a": ENTRY}))
    pretend_system(monkeypatch, system)
    assert [entry.file for entry in setup_of(client).active] == [home / path]


@pytest.mark.parametrize(
    ("client", "written", "meant"),
    [
        ("claude", "${A} ${B:-d} $A", "a d $A"),
        ("gemini", "$A ${A} ${B:-d} $1", "a a d $1"),
        ("opencode", "{env:A} ${A}", "a ${A}"),
        ("cursor", "${env:A} ${A}", "a ${A}"),
        ("vscode", "${env:A}", "a"),
        ("windsurf", "${env:A}", "a"),
        ("mcpproxy", "${env:A}", "a"),
        ("codex", "${A}", "${A}"),
        ("zed", "${A}", "${A}"),
        ("claude-desktop", "${A}", "${A}"),
    ],
)
def test_variables_keep_their_meaning_and_are_not_expanded_yet(client, written, meant, monkeypatch):
    monkeypatch.setenv("A", "too early")
    configure(client, {"a": {"command": "x", "args": [written]}})
    assert expand(only_server(client).args[0], {"A": "a"}) == meant


def test_an_argument_that_names_the_entrys_own_variable_is_left_to_the_server():
    configure("claude", {"a": {"command": "x", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "Bearer 1"}}})
    assert expand(only_server("claude").args[0], {}) == "Authorization:${AUTH}"


def test_codex_names_its_variables_in_keys():
    remote = {"url": "https://a.test", "bearer_token_env_var": "T", "env_http_headers": {"X": "Y"}}
    configure("codex", {"local": {"command": "x", "env_vars": ["A", {"name": "B"}]}, "remote": remote})
    local, remote = (entry.server for entry in setup_of("codex").active)
    assert local.env == {"A": "${A:-}", "B": "${B:-}"}
    assert remote.headers == {"X": "${Y:-}", "Authorization": "Bearer ${T}"}


@pytest.mark.parametrize(
    ("client", "entry", "transport"),
    [
        ("claude", {"type": "sse", "url": "https://a.test"}, "sse"),
        ("gemini", {"httpUrl": "https://a.test"}, None),
        ("windsurf", {"serverUrl": "https://a.test"}, None),
    ],
)
def test_remote_servers_are_read(client, entry, transport):
    configure(client, {"a": entry | {"oauth": {"clientId": "me", "scopes": ["a", "b"]}}})
    server = only_server(client)
    assert (server.url, server.transport, server.oauth.scope) == ("https://a.test", transport, "a b")


@pytest.mark.parametrize(
    ("client", "entry", "obstacle"),
    [
        ("vscode", {"command": "x", "env": {"K": "${input:key}"}}, "${input:key}"),
        ("vscode", {"command": "x", "envFile": ".env"}, "envFile"),
        ("cursor", {"command": "x", "args": ["${workspaceFolder}"]}, "folder that the client has open"),
        ("gemini", {"command": "x", "cwd": "./server"}, "folder that the client has open"),
        ("claude", {"type": "ws", "url": "wss://a.test"}, "'ws'"),
        ("claude", {"url": "https://a.test", "headersHelper": "sign"}, "headersHelper"),
        ("zed", {"settings": {}}, "extension"),
        ("mcpproxy", {"command": "x", "isolation": {"enabled": True}}, "container"),
        ("mcpproxy", {"command": "x", "env": {"K": "${keyring:k}"}}, "keyring"),
    ],
)
def test_what_cant_be_carried_over_says_why(client, entry, obstacle):
    configure(client, {"a": entry})
    assert obstacle in setup_of(client).active[0].obstacle


def test_unquoted_numbers_and_zeds_nested_command_are_read():
    configure("zed", {"a": {"command": {"path": "x", "args": [80], "env": {"ON": True, "UNSET": None}}}})
    server = only_server("zed")
    assert (server.command, server.args, server.env) == ("x", ("80",), {"ON": "true"})


def test_claudes_scopes_shadow_each_other_and_plugins_count(home, project):
    local = {str(project): {"mcpServers": {"a": {"command": "local"}}, "disabledMcpServers": ["off"]}}
    configure("claude", {name: {"command": "user"} for name in ("a", "b", "c", "off")}, projects=local)
    put(project / ".mcp.json", {"mcpServers": {name: {"command": "project"} for name in "ab"}})
    put(home / ".claude/settings.json", {"enabledPlugins": {"p@m": True, "q@m": False}})
    installed = {f"{name}@m": [{"installPath": str(home / name)}] for name in "pq"}
    put(home / ".claude/plugins/installed_plugins.json", {"plugins": installed})
    for name in "pq":
        put(home / name / ".mcp.json", {"s": {"command": "${CLAUDE_PLUGIN_ROOT}"}})
        put(home / name / "hooks/hooks.json", hook("Bash", name))
    setup = setup_of("claude")
    commands = {entry.name: entry.server.command for entry in setup.active}
    assert commands == {"a": "local", "b": "project", "c": "user", "plugin:p:s": str(home / "p")}
    assert [(hook.command, hook.scope) for hook in setup.hooks] == [("p", "plugin")]


def test_a_project_amends_a_codex_entry_only_once_it_is_trusted(project):
    put(project / ".codex/config.toml", "[mcp_servers.a]\nargs = ['more']")
    configure("codex", {"a": {"command": "x"}})
    assert only_server("codex").args == ()
    configure("codex", {"a": {"command": "x"}}, projects={str(project): {"trust_level": "trusted"}})
    assert (only_server("codex").command, only_server("codex").args) == ("x", ("more",))


def test_geminis_three_ways_of_switching_a_server_off(home):
    lists = {"allowed": ["a", "b", "c"], "excluded": ["b"]}
    configure("gemini", {name: {"command": "x"} for name in "abcd"}, mcp=lists)
    put(home / ".gemini/mcp-server-enablement.json", {"c": {"enabled": False}})
    assert [entry.name for entry in setup_of("gemini").active] == ["a"]


def test_a_broken_file_is_reported_and_the_others_are_still_read(project):
    configure("cursor", {"a": ENTRY})
    put(project / ".cursor/mcp.json", "{\n oops")
    setup = setup_of("cursor")
    assert len(setup.active) == 1
    assert f"{Path('.cursor/mcp.json')}:2:" in setup.problems[0]


@pytest.mark.parametrize("junk", [None, 7, "x", [1, None], {"a": [None], "b": {"command": 1, "args": 2, "env": [3]}}])
@pytest.mark.parametrize("client", [name for name in NAMES if name != "codex"])
def test_values_of_the_wrong_type_never_crash_the_reader(client, junk, home):
    keys = "mcpServers servers mcp context_servers projects hooks permissions permission tools agent enabledPlugins"
    for file in (user_file(client), home / ".claude/settings.json"):
        put(file, dict.fromkeys(keys.split(), junk))
    assert not [entry for entry in setup_of(client).entries if entry.server]


def test_a_worktree_has_the_rules_servers_and_trust_of_its_main_checkout(project, tmp_path):
    put(project / ".claude/settings.local.json", {"permissions": {"ask": ["mcp__a"]}})
    configure("claude", {}, projects={str(project): {"hasTrustDialogAccepted": True, "mcpServers": {"a": ENTRY}}})
    configure("codex", {}, projects={str(project): {"trust_level": "trusted"}})
    linked = worktree(project, tmp_path / "linked")
    setup = setup_of("claude", linked)
    assert ([rule.written for rule in setup.rules], setup.active[0].server.cwd) == (["mcp__a"], str(linked))
    assert setup.accepted and setup_of("codex", linked).accepted
    unpacked = put(tmp_path / "unpacked/.git", (linked / ".git").read_text()).parent
    assert not setup_of("claude", unpacked).accepted and not setup_of("codex", unpacked).accepted


def test_claudes_trust_in_a_folder_reaches_down_as_far_as_a_repository(project):
    configure("claude", {}, projects={str(project): {"hasTrustDialogAccepted": True}})
    (project / "cloned/.git").mkdir(parents=True)
    assert [setup_of("claude", project / name).accepted for name in ("plain", "cloned")] == [True, False]


@pytest.mark.parametrize(
    ("client", "file", "rules", "folder"),
    [
        ("claude", ".claude/settings.local.json", {"permissions": {"ask": ["mcp__a"]}}, ""),
        ("opencode", "opencode.json", {"permission": {"a_*": "ask"}}, ""),
        ("opencode", "opencode.json", {"permission": {"a_*": "ask"}}, "no-repository"),
    ],
)
def test_rules_that_a_client_finds_in_the_home_folder_count(client, file, rules, folder, home):
    put(home / file, rules)
    assert [rule.effect for rule in setup_of(client, home / folder).rules] == ["ask"]


def test_opencodes_newer_layout_is_read_beside_the_older():
    entry = {"type": "local", "command": ["x"]}
    newer = {"servers": {"a": entry, "off": entry | {"disabled": True}}, "timeout": {"startup": 1}}
    put(user_file("opencode"), {"mcp": newer | {"b": entry}})
    assert [entry.keys for entry in setup_of("opencode").active] == [("mcp", "servers", "a"), ("mcp", "b")]
    put(user_file("opencode"), {"mcp": {"servers": entry}})
    assert [entry.name for entry in setup_of("opencode").active] == ["servers"]


def test_gemini_approves_every_project_when_its_folder_trust_is_off(project):
    configure("gemini", {}, security={"folderTrust": {"enabled": False}})
    put(project / ".gemini/settings.json", native("gemini", {"a": ENTRY}))
    assert [entry.approved for entry in setup_of("gemini").active] == [True]
