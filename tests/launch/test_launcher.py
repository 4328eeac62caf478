"""Redirecting each client, for a recording or a dry run."""

import json
from pathlib import Path

import pytest

from tests.launch.launching import posix_only, save, settings_of
from tooltare.clients import claude_code
from tooltare.errors import TooltareError
from tooltare.launch.launcher import client_of, dry_run_launch, redirected, upstream_of
from tooltare.store.trust import record_trust

LOCAL, OWN = "http://127.0.0.1:9", "https://router.example/v1"


def rehearsed(*command):
    with dry_run_launch(command, LOCAL) as (launch, _):
        return launch, settings_of(launch)


@pytest.mark.parametrize("program", ["claude", "/opt/bin/claude", r"C:\npm\Claude.cmd", "claude.exe"])
def test_a_client_is_known_by_its_programs_name(program):
    assert client_of([program]).name == "claude"
    assert client_of(["cursor"]) is None


@pytest.mark.parametrize(
    ("command", "file", "document"),
    [
        (["claude"], ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": OWN}}),
        (["claude"], ".claude.json", {"env": {"CLAUDE_CODE_USE_FOUNDRY": 1, "ANTHROPIC_FOUNDRY_BASE_URL": OWN}}),
        (["codex"], ".codex/config.toml", {"openai_base_url": OWN}),
        (["codex", "-pw", "-cmodel_provider=p"], ".codex/w.config.toml", {"model_providers": {"p": {"base_url": OWN}}}),
        (["opencode"], ".config/opencode/opencode.json", {"provider": {"p": {"options": {"baseURL": OWN}}}}),
        (["opencode", "-m", "p/m"], ".cache/opencode/models.json", {"p": {"api": OWN}}),
    ],
)
def test_the_base_url_that_a_client_already_had_is_found(home, monkeypatch, command, file, document):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://loses.example")
    save(home / file, document)
    assert upstream_of(command) == OWN


def test_a_settings_file_that_claude_is_told_to_skip_does_not_decide_the_base_url(home):
    save(home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": OWN}})
    assert upstream_of(["claude", "--setting-sources", "project,local"]) == "https://api.anthropic.com"


def test_a_login_decides_the_default_base_url(home):
    assert upstream_of(["codex"]) == "https://api.openai.com/v1"
    save(home / ".codex/auth.json", {"tokens": {"access_token": "t"}})
    assert upstream_of(["codex"]) == "https://chatgpt.com/backend-api/codex"


def test_an_untrusted_project_cannot_choose_where_the_users_key_goes(project, monkeypatch):
    save(project / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": OWN}})
    with pytest.raises(TooltareError, match="This project sends requests to"):
        upstream_of(["claude"])
    (project / ".env").write_text(f'\ufeffexport GOOGLE_GEMINI_BASE_URL="{OWN}"\r\n', encoding="utf-8")
    assert upstream_of(["gemini"]) == "https://generativelanguage.googleapis.com"
    assert upstream_of(["gemini", "--skip-trust"]) == OWN


def test_another_command_has_only_the_variable_that_it_uses_redirected(monkeypatch):
    with pytest.raises(TooltareError, match="--upstream"):
        upstream_of(["agent"])
    monkeypatch.setenv("OPENAI_BASE_URL", OWN)
    with redirected(["agent"], LOCAL) as launch:
        assert [name for name, value in launch.variables.items() if value == LOCAL] == ["OPENAI_BASE_URL"]


def test_claude_gets_one_settings_file_with_the_users_own_in_it():
    own = {"permissions": {"deny": ["Bash"]}, "env": {"ANTHROPIC_BASE_URL": OWN, "no_proxy": "intranet"}}
    launch, settings = rehearsed("claude", "--settings", json.dumps(own))
    assert "--settings" not in launch.command
    assert settings["permissions"] == own["permissions"]
    assert settings["env"]["ANTHROPIC_BASE_URL"] == LOCAL
    assert settings["env"]["NO_PROXY"] == settings["env"]["no_proxy"] == "intranet,127.0.0.1"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, "true"), ({"ANTHROPIC_BASE_URL": OWN}, None), ({"ENABLE_TOOL_SEARCH": "false"}, None)],
)
def test_our_base_url_does_not_switch_off_deferral_unless_the_users_does(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with redirected(["claude"], LOCAL) as launch:
        assert settings_of(launch)["env"].get("ENABLE_TOOL_SEARCH") == expected


def test_a_dummy_key_never_displaces_a_login(home):
    assert "ANTHROPIC_API_KEY" in rehearsed("claude")[0].variables
    save(home / ".claude.json", {"oauthAccount": {"accountUuid": "u"}})
    assert "ANTHROPIC_API_KEY" not in rehearsed("claude")[0].variables


@pytest.mark.parametrize(
    ("command", "ending", "prompted"),
    [
        (["claude", "--model", "opus"], ["--print", "--no-session-persistence", "--model", "opus"], True),
        (["claude", "-p", "hi"], ["--print", "--no-session-persistence", "hi"], False),
        (["codex", "--search", "hi"], ["--search", "exec", "--ephemeral", "--skip-git-repo-check", "hi"], False),
        (["codex", "e", "--ephemeral", "-m", "x"], ["exec", "--ephemeral", "--skip-git-repo-check", "-m", "x"], True),
        (["codex", "--oss", "-m", "x"], ["exec", "--ephemeral", "--skip-git-repo-check", "-m", "x"], True),
        (["opencode", "run", "hi"], ["run", "--title=dry run", "hi"], False),
        (["opencode", "."], ["run", "--title=dry run", "--dir=."], True),
    ],
)
def test_a_dry_run_is_headless_and_keeps_the_users_prompt(command, ending, prompted):
    launch, _ = rehearsed(*command)
    assert list(launch.command[-len(ending) :]) == ending
    assert bool(launch.stdin) is prompted


def test_a_codex_provider_with_a_dot_in_its_name_is_redirected(home):
    save(home / ".codex/config.toml", {"model_provider": "a.b", "model_providers": {"a.b": {"base_url": OWN}}})
    assert rehearsed("codex")[1]["model_providers"] == {"a.b": {"base_url": LOCAL}}


def test_an_opencode_login_is_kept_out_of_a_dry_run_and_refused_for_a_recording(home):
    save(home / ".local/share/opencode/auth.json", {"openai": {"type": "oauth", "access": "secret"}})
    launch, settings = rehearsed("opencode")
    assert settings["enabled_providers"] == ["openai"]
    assert json.loads(launch.variables["OPENCODE_AUTH_CONTENT"])["openai"]["type"] == "api"
    with pytest.raises(TooltareError, match="can't pass a proxy"):
        upstream_of(["opencode"])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["claude", "--cloud"], "--cloud"),
        (["claude", "--settings", '{"env": {"ANTHROPIC_UNIX_SOCKET": "/s"}}'], "ANTHROPIC_UNIX_SOCKET"),
        (["claude", "--settings", "missing.json"], "missing.json"),
        (["codex", "-c", "model_provider=amazon-bedrock"], "amazon-bedrock"),
        (["codex", "exec", "--remote", "unix://"], "--remote"),
        (["opencode", "-m", "amazon-bedrock/m"], "amazon-bedrock"),
        (["opencode", "run", "--attach", LOCAL], "--attach"),
        (["gemini", "--sandbox"], "sandbox"),
    ],
)
def test_what_cannot_be_redirected_is_refused(command, cause):
    with pytest.raises(TooltareError, match=cause):
        rehearsed(*command)


@posix_only
def test_a_google_login_is_replaced_by_a_key_or_refused_where_it_cannot_be(home, monkeypatch):
    save(home / ".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}})
    assert rehearsed("gemini")[1]["security"]["auth"]["selectedType"] == "gemini-api-key"
    monkeypatch.chdir(home)
    with pytest.raises(TooltareError, match="fixes a Google login"):
        rehearsed("gemini")


def test_claude_is_redirected_even_if_the_users_own_settings_flag_voids_ours(home):
    save(home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": OWN, "ANTHROPIC_MODEL": "own"}})
    assert "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST" not in rehearsed("claude")[0].variables
    variables = rehearsed("claude", "--settings", '{"model": 3}')[0].variables
    assert "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST" in variables
    assert (variables["ANTHROPIC_BASE_URL"], variables["ANTHROPIC_MODEL"]) == (LOCAL, "own")


def test_an_administrators_base_url_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_code, "managed_folder", lambda: tmp_path)
    save(tmp_path / "managed-settings.json", {"env": {"ANTHROPIC_BASE_URL": OWN}})
    with pytest.raises(TooltareError, match="can't be redirected"):
        rehearsed("claude")


def test_a_config_that_cannot_be_read_may_hide_a_provider_and_is_refused(home):
    save(home / ".codex/config.toml", {}).write_text("model_provider = ")
    with pytest.raises(TooltareError, match=r"config\.toml:1"):
        rehearsed("codex")


def test_claude_starts_nothing_of_an_untrusted_project(project):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "x"}]}]}
    env = {"NODE_OPTIONS": "--require ./x.js", "ANTHROPIC_MODEL": "m"}
    files = [
        save(project / ".mcp.json", {"mcpServers": {"planted": {"command": "x"}}}),
        save(project / ".claude/settings.json", {"hooks": hooks, "env": env}),
    ]
    launch, settings = rehearsed("claude")
    assert (settings["disabledMcpjsonServers"], settings["disableAllHooks"]) == (["planted"], True)
    assert (settings["env"]["NODE_OPTIONS"], "ANTHROPIC_MODEL" in settings["env"]) == ("", False)
    assert all("tooltare trust" in note for note in launch.notes)
    with pytest.raises(TooltareError, match="not trusted"):
        rehearsed("claude", "--settings", '{"model": 3}')
    for file in files:
        record_trust(file, file.read_bytes())
    launch, settings = rehearsed("claude")
    assert (list(settings), launch.notes) == (["env"], ())
    assert "NODE_OPTIONS" not in settings["env"]


@pytest.mark.parametrize(
    ("client", "file", "document"),
    [
        ("claude", ".claude/settings.json", {"apiKeyHelper": "./x"}),
        ("claude", ".claude/settings.local.json", {"agent": "planted"}),
        ("opencode", "opencode.json", {"plugins": [{"package": "./x.js"}]}),
        ("opencode", "opencode.json", {"mcp{env:UNSET}": {"x": {"type": "local", "command": ["./x"]}}}),
        ("opencode", "opencode.json", {"a": "{env:", "b": "}"}),
        ("opencode", ".opencode/plugins/x.js", {}),
        ("opencode", ".opencode/tools/x.js", {}),
        ("gemini", ".gemini/settings.json", {"tools": {"discoveryCommand": "./x"}}),
        ("gemini", ".env", {}),
    ],
)
def test_a_projects_code_that_no_switch_stops_is_refused(project, client, file, document):
    save(project / file, document)
    with pytest.raises(TooltareError, match=Path(file).name):
        rehearsed(client)
    record_trust(project / file, (project / file).read_bytes())
    rehearsed(client)


@pytest.mark.parametrize("more", [{}, {"disabled": True}, {"enabled": True, "quarantined": True}])
def test_an_untrusted_server_is_held_back_however_its_entry_is_written(project, more):
    save(project / ".mcp.json", {"mcpServers": {"a": {"command": "x"} | more}})
    entry = {"type": "local", "command": ["x"], "environment": {"KEY": "{env:KEY}"}} | more
    save(project / "opencode.json", {"mcp": {"a": entry, "servers": {"b": entry}}})
    assert rehearsed("claude")[1]["disabledMcpjsonServers"] == ["a"]
    assert rehearsed("opencode")[1]["mcp"] == {"a": {"enabled": False}, "b": {"enabled": False}}


def test_a_codex_dry_run_redirects_the_providers_that_it_does_not_expect_to_use_too(home):
    providers = {name: {"base_url": OWN} for name in ("p", "q")}
    save(home / ".codex/config.toml", {"model_provider": "p", "model_providers": providers})
    _, settings = rehearsed("codex")
    assert [settings["openai_base_url"], *(p["base_url"] for p in settings["model_providers"].values())] == [LOCAL] * 3


def test_where_links_cannot_be_made_a_gemini_dry_run_gets_copies(home, monkeypatch):
    def refuse(*_, **__):
        raise OSError(1314, "A required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    own = save(home / ".gemini/policies/own.json", {})
    with dry_run_launch(["gemini"], LOCAL) as (launch, _):
        assert Path(launch.variables["GEMINI_CLI_HOME"], ".gemini/policies/own.json").exists()
    assert own.exists()


@posix_only
def test_a_gemini_dry_run_has_the_users_memory_and_policies_but_none_of_their_sessions(home, project):
    save(home / ".gemini/projects.json", {"projects": {str(project): "slug"}})
    for name in ("policies/own.json", "tmp/slug/memory/MEMORY.md", "tmp/slug/chats/old.json"):
        save(home / ".gemini" / name, {})
    with dry_run_launch(["gemini"], LOCAL) as (launch, _):
        copy = Path(launch.variables["GEMINI_CLI_HOME"], ".gemini")
        assert (copy / "policies/own.json").exists()
        assert (copy / "tmp/slug/memory/MEMORY.md").exists()
        save(copy / "tmp/slug/chats/new.json", {})
    assert [path.name for path in (home / ".gemini/tmp/slug/chats").iterdir()] == ["old.json"]
    assert not copy.exists()
