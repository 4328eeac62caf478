import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.clients.homes import configure, hook, is_denied, put, setup_of
from tooltare.clients.config.globs import after_prefix, matches, of_regex
from tooltare.clients.config.protection import blocking_gateway, protecting_rule
from tooltare.config.convert import settings_of

TOOLS = {"git": ["log", "get-diff"], "git-hub": ["push", "delete_repo"], "files": ["write_file"]}
SERVERS = {name: {"command": name, "args": []} for name in TOOLS}


def protected(client):
    setup = setup_of(client)
    return [name for name, tools in TOOLS.items() if protecting_rule(setup, name, tools)]


def refused(client):
    setup = setup_of(client)
    found = settings_of(setup, setup.entries)
    return [f"{name}.{tool}" for name, tools in TOOLS.items() for tool in tools if is_denied(found, f"{name}.{tool}")]


@pytest.mark.parametrize(
    ("rules", "names"),
    [
        ({"permissions": {"ask": ["mcp__git"]}}, ["git"]),
        ({"permissions": {"ask": ["mcp__git-hub__push"]}}, ["git-hub"]),
        ({"permissions": {"ask": ["mcp__git__not_listed_today"]}}, ["git"]),
        ({"permissions": {"ask": ["mcp__*", "Bash(git push:*)"], "allow": ["mcp__git"]}}, []),
        ({"permissions": {"deny": ["mcp__git"]}}, []),
        ({"permissions": {"deny": ["mcp__files__write_file(path:/etc/*)"]}}, ["files"]),
        (hook("Edit|Write|mcp__git__log"), ["git"]),
        (hook("mcp__git-hub__.*"), ["git-hub"]),
        (hook("mcp__git"), ["git"]),
        (hook("mcp__.*__(delete|write).*"), ["git-hub", "files"]),
        (hook("^mcp__(git|files)__"), ["git", "files"]),
        (hook("mcp__git__log", event="PostToolUse"), ["git"]),
        (hook("mcp__git__log", event="SessionStart"), []),
        (hook("Notebook.*"), []),
        (hook("mcp__.*"), []),
        (hook(""), []),
        (hook("", "grep -q mcp__files__write_file && exit 2"), ["files"]),
        (hook("mcp__[a-h].*"), list(TOOLS)),
        ({"allowedMcpServers": [{"serverCommand": ["git"]}]}, list(TOOLS)),
    ],
)
def test_claudes_asks_and_hooks_protect_the_servers_that_they_name(rules, names, home):
    put(home / ".claude/settings.json", rules)
    assert protected("claude") == names


def test_a_hook_on_every_tool_protects_those_that_its_script_names(project):
    put(project / ".claude/settings.json", hook("*", 'python "$CLAUDE_PROJECT_DIR"/guard.py'))
    put(project / "guard.py", 'if event["tool_name"] == "mcp__files__write_file": ...')
    assert protected("claude") == ["files"]


def test_a_subagents_tool_list_protects_its_servers(home):
    put(home / ".claude/agents/a.md", "---\r\ndisallowedTools:\r\n  - mcp__git__log\r\n---\r\nmcp__files__x")
    assert protected("claude") == ["git"]


def test_without_a_list_of_tools_any_server_that_could_match_is_protected(home):
    put(home / ".claude/settings.json", hook("mcp__.*__delete.*|mcp__other__x"))
    assert protecting_rule(setup_of("claude"), "git")
    put(home / ".claude/settings.json", hook("mcp__other__.*"))
    assert not protecting_rule(setup_of("claude"), "git")


def test_claudes_denies_become_patterns(home):
    configure("claude", SERVERS)
    put(home / ".claude/settings.json", {"permissions": {"deny": ["mcp__git", "mcp__*__delete_*", "Bash", "push"]}})
    assert refused("claude") == ["git.log", "git.get-diff", "git-hub.delete_repo"]


def test_codex_spells_hyphens_as_underscores(home):
    servers = SERVERS | {"files": {"command": "x", "tools": {"write_file": {"approval_mode": "prompt"}}}}
    configure("codex", servers | {"git": {"command": "x", "enabled_tools": ["log"]}})
    put(home / ".codex/hooks.json", hook("mcp__git_hub__push"))
    assert protected("codex") == ["git-hub", "files"]
    assert refused("codex") == ["git.get-diff"]


def test_opencodes_last_rule_wins():
    permission = {"git_*": "deny", "git_log": "allow", "git-hub_push": "ask", "bash": {"rm *": "deny"}}
    configure("opencode", SERVERS, permission=permission, tools={"files*": False})
    assert refused("opencode") == ["git.get-diff", "files.write_file"]
    assert protected("opencode") == ["git-hub"]


def test_a_cloned_project_cant_allow_what_the_user_denied(project):
    configure("opencode", SERVERS, permission={"git_*": "deny"})
    put(project / "opencode.json", {"permission": {"git_log": "allow"}})
    assert refused("opencode") == ["git.log", "git.get-diff"]


def test_an_opencode_plugin_protects_the_tools_that_it_names(home):
    put(home / ".config/opencode/plugins/guard.js", '"tool.execute.before": (i) => i.tool === "git_log"')
    assert protected("opencode") == ["git"]


def test_geminis_policies_and_unanchored_matchers(home):
    configure("gemini", SERVERS, **hook("write_file|replace", event="BeforeTool"))
    rules = [
        'mcpName = "git"\ndecision = "deny"\npriority = 1',
        'mcpName = "git"\ntoolName = "log"\ndecision = "allow"\npriority = 2',
        'toolName = "mcp_git-hub_push"\ndecision = "deny"\nargsPattern = "main"',
        'toolName = "run_shell_command"\ncommandPrefix = "rm"\ndecision = "deny"',
    ]
    put(home / ".gemini/policies/mine.toml", "".join(f"[[rule]]\n{rule}\n" for rule in rules))
    assert refused("gemini") == ["git.get-diff"]
    assert protected("gemini") == ["git-hub", "files"]


def test_the_editors_rules_are_read(home):
    tools = {"mcp:git:log": {"default": "deny"}, "mcp:files:write_file": {"default": "confirm"}}
    configure("zed", SERVERS, agent={"tool_permissions": {"tools": tools}})
    configure("cursor", SERVERS)
    put(home / ".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(git:log)"]}})
    put(home / ".cursor/hooks.json", {"hooks": {"preToolUse": [{"command": "x", "matcher": "MCP:write_file"}]}})
    for client in ("zed", "cursor"):
        assert (refused(client), protected(client)) == (["git.log"], ["files"])


def test_a_deny_of_everything_else_shuts_the_gateway_out_until_the_user_lets_it_in():
    configure("opencode", SERVERS, permission={"*": "deny", "git_*": "allow"})
    assert blocking_gateway(setup_of("opencode"))
    configure("opencode", SERVERS, permission={"*": "deny", "tooltare_*": "allow"})
    assert not blocking_gateway(setup_of("opencode"))


PIECES = [
    "a",
    "b",
    "_",
    ".",
    ".*",
    ".+",
    "a+",
    "b?",
    "|",
    "(a|b_)",
    "(?:ab)*",
    "[ab]",
    r"\w+",
    "^",
    "$",
    "(?!a)",
    "a{2}",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.text("ab_", max_size=6))
def test_a_matchers_globs_never_miss_a_name_that_it_matches(pattern, name):
    if re.search(pattern, name):
        assert any(matches(glob, name) for glob in of_regex(pattern)[0])


@given(st.text("ab*?", max_size=6), st.text("ab", max_size=3), st.text("ab", min_size=1, max_size=3))
def test_the_rest_of_a_glob_matches_the_rest_of_a_name(glob, prefix, rest):
    assert matches(glob, prefix + rest) == any(matches(each, rest) for each in after_prefix(glob, prefix))


@pytest.mark.parametrize("pattern", ["(a|b)" * 40, "(" * 5000, "(?i)GIT"], ids=range(3))
def test_a_matcher_that_is_too_complex_matches_everything(pattern):
    assert of_regex(pattern) == (("*",), False)


@pytest.mark.parametrize(
    ("client", "file", "event", "code"),
    [
        ("cursor", ".cursor/hooks.json", "beforeMCPExecution", "case $tool in delete_repo) exit 2;; esac"),
        ("windsurf", ".windsurf/hooks.json", "pre_mcp_tool_use", 'if info["mcp_server_name"] == "git": exit(2)'),
        ("vscode", ".github/hooks/guard.json", "PreToolUse", 'if call["tool_name"] == "mcp_git_delete_repo": exit(2)'),
    ],
)
def test_a_hooks_script_names_tools_as_its_client_spells_them_there(client, file, event, code, project):
    put(project / "guard", code)
    put(project / file, {"hooks": {event: [{"command": "./guard"}]}})
    assert protecting_rule(setup_of(client), "git", ["delete_repo"])
    assert not protecting_rule(setup_of(client), "db", ["get_row"])
