import io
import re
import sys

import pytest

from tests.clients.homes import configure, is_denied, native, put, run, server
from tooltare import paths
from tooltare.config.load import load_settings, user_settings
from tooltare.edits.steps import read_steps


def test_one_server_is_imported_once_and_a_clash_gets_the_clients_name(monkeypatch):
    monkeypatch.setenv("T", "expanded")
    configure("claude", {"git": server("log", env={"T": "${T}"}), "db": server("get")})
    configure("cursor", {"vcs": server("log", env={"T": "${env:T}"}), "db": server("put")})
    configure("codex", {"git": server("log", env_vars=["T"]), "tooltare": server("x")})
    assert run("import", "--yes") == 0
    assert list(user_settings().servers) == ["git", "db", "db-cursor"]
    assert user_settings().servers["git"].env == {"T": "${T}"}


def test_a_second_import_changes_nothing_and_the_users_text_stays(home):
    put(paths.config_file(), "# Mine\ndeny = [\n  'x.y', # why\n]\n\n[lanes.a]\ntools = []\n")
    configure("gemini", {"git": server("log", "push", includeTools=["log"])})
    configure("claude", {"db": server("get", alwaysLoad=True)})
    put(home / ".claude/settings.json", {"permissions": {"deny": ["mcp__db__drop"]}})
    run("import", "--yes")
    first = paths.config_file().read_text()
    run("import", "--yes")
    assert paths.config_file().read_text() == first and len(read_steps()) == 1
    assert "# Mine" in first and "# why" in first
    settings = user_settings()
    assert [is_denied(settings, name) for name in ("x.y", "git.push", "db.drop", "git.log")] == [True] * 3 + [False]
    assert settings.pin == ("db.*",)


def test_a_clients_list_of_kept_tools_never_relaxes_the_users_deny():
    put(paths.config_file(), "deny = ['*.delete*']")
    configure("codex", {"git": server(enabled_tools=["log", "delete"])})
    run("import", "--yes")
    assert is_denied(user_settings(), "git.delete") and not is_denied(user_settings(), "git.log")


def test_project_servers_stay_with_their_projects(project, tmp_path):
    projects = {str(folder): {"mcpServers": {"db": server("get")}} for folder in (project, tmp_path.resolve())}
    configure("claude", {}, projects=projects)
    run("import", "--yes")
    for folder in (project, tmp_path.resolve()):
        assert [found.cwd for found in load_settings(folder=folder).servers.values()] == [str(folder)]
    assert load_settings(folder=project.parent).servers == {}


def test_an_untrusted_projects_server_is_neither_started_nor_imported_unless_named(project, capsys):
    entry = {"command": sys.executable, "args": ["-c", "open('started', 'w')"]}
    file = put(project / ".mcp.json", native("claude", {"db": entry}))
    run("import", "--yes")
    assert "tooltare trust" in capsys.readouterr().out
    assert not (project / "started").exists() and not paths.config_file().exists()
    run("import", file, "--yes")
    assert (project / "started").exists() and user_settings().servers["db"].project == str(project)


def test_it_counts_tools_by_risk_and_lists_what_it_left_out(capsys):
    servers = {"git": server("get", "get_more", "push", "drop", disabledTools=["drop"]), "off": server(disabled=True)}
    configure("vscode", servers | {"ask": server(env={"K": "${input:key}"})})
    run("import", "--yes")
    out = capsys.readouterr().out
    assert re.search(r"git +VS Code +2 +0 +1 +1", out)
    assert re.search("off in .*switched off", out) and re.search("ask in .*input:key", out)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_a_literal_secret_is_kept_private_and_never_printed(capsys):
    put(paths.config_file(), "").chmod(0o644)
    configure("claude", {"git": server(env={"TOKEN": "hunter2"})})
    run("import", "--yes")
    assert user_settings().servers["git"].env == {"TOKEN": "hunter2"}
    assert paths.config_file().stat().st_mode & 0o077 == 0
    assert "hunter2" not in "".join(capsys.readouterr())


def test_a_secret_that_the_user_replaced_with_a_reference_is_not_imported_again(monkeypatch):
    configure("claude", {"git": server(env={"TOKEN": "hunter2"})})
    run("import", "--yes")
    put(paths.config_file(), paths.config_file().read_text().replace("hunter2", "${GIT_TOKEN}"))
    monkeypatch.setenv("GIT_TOKEN", "hunter2")
    run("import", "--yes")
    assert "hunter2" not in paths.config_file().read_text()


def test_a_client_whose_rules_cant_be_read_waits_while_the_others_are_imported(home, capsys):
    configure("claude", {"git": server("log")})
    configure("zed", {"db": server("get")})
    put(home / ".claude/settings.json", '{"permissions": ')
    assert run("import", "--yes") == 2
    assert list(user_settings().servers) == ["db"]
    assert "settings.json:1:" in capsys.readouterr().err


@pytest.mark.parametrize(("answer", "code"), [("n\n", 1), ("", 2)])
def test_nothing_is_written_without_a_yes(answer, code, monkeypatch):
    configure("zed", {"db": server("get")})
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    assert run("import") == code
    assert not paths.config_file().exists()
