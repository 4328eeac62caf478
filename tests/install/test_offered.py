"""What `install` does with the client's answer, and with rules that it can't read. The client here is a stand-in."""

import os
import sys

import pytest

from tests.clients.homes import configure, hook, is_denied, put, run, served_to, server, setup_of, user_file
from tests.gateway.client import Client, text
from tooltare import paths
from tooltare.config.load import load_settings

SERVERS = {"git": server("get_log", "push"), "db": server("get_row", "drop")}
EVERY_TOOL = ["mcp__git__get_log", "mcp__git__push", "mcp__db__get_row", "mcp__db__drop"]
STAND_IN = """#!{python}
import json, os, urllib.request
{before}
listing = "\\n".join(["<system-reminder>", "The following deferred tools are now available", *{deferred}])
body = {{
    "system": "You are Claude Code. Never call mcp__db__drop.",
    "messages": [{{"role": "user", "content": listing + "\\n</system-reminder>"}}],
    "tools": [{{"name": name, "input_schema": {{}}}} for name in ["Read", *{sent}]],
}}
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode()).read()
"""


@pytest.fixture
def claude(tmp_path, monkeypatch):
    if os.name == "nt":
        pytest.skip("the stand-in is a script")

    def offering(sent=(), deferred=(), before=""):
        code = STAND_IN.format(python=sys.executable, sent=list(sent), deferred=list(deferred), before=before)
        put(tmp_path / "bin/claude", code).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    configure("claude", SERVERS)
    return offering


def entries():
    return [entry.name for entry in setup_of("claude").entries]


def test_a_tool_that_is_neither_sent_nor_deferred_is_denied(claude, capsys):
    claude(sent=EVERY_TOOL[:1], deferred=EVERY_TOOL[1:3])
    assert run("install", "claude", "--yes") == 0
    assert (entries(), served_to("claude").deny) == (["tooltare"], ("db.drop",))
    assert "doesn't offer these tools of db, so the gateway will refuse them: drop" in capsys.readouterr().out


def test_that_deny_binds_no_other_client_and_ends_with_the_install(claude):
    configure("cursor", SERVERS)
    claude(sent=EVERY_TOOL[:3])
    assert (run("install", "claude", "--yes"), run("install", "cursor", "--yes")) == (0, 0)
    assert (served_to("cursor").deny, load_settings().deny) == ((), ())
    assert run("install", "claude", "--yes", "--mode", "search") == 0
    assert ("--deny", "db.drop") in setup_of("claude").entries[0].serve_options

    claude(sent=EVERY_TOOL)
    assert (run("uninstall", "claude", "--yes"), run("install", "claude", "--yes")) == (0, 0)
    assert (entries(), served_to("claude").deny) == (["tooltare"], ())


def test_another_clients_copy_of_the_server_is_no_way_round_that_deny(claude):
    configure("cursor", {"rows": SERVERS["db"] | {"env": {"ROLE": "admin"}}})
    claude(sent=EVERY_TOOL[:3])
    assert (run("import", "--yes"), run("install", "claude", "--yes")) == (0, 0)
    assert is_denied(served_to("claude"), "rows.drop") and not is_denied(served_to("claude"), "rows.get_row")


def test_a_server_that_offered_nothing_stays_and_gets_no_deny(claude, capsys):
    claude(sent=EVERY_TOOL[:2])
    assert run("install", "claude", "--yes") == 0
    assert (entries(), load_settings().deny) == (["db", "tooltare"], ())
    assert "db: Claude Code offered none of its tools" in capsys.readouterr().out


def test_a_failed_dry_run_changes_nothing_unless_it_is_waived(claude, capsys):
    claude(before="raise SystemExit('Please log in')")
    assert run("install", "claude", "--yes") == 2
    said = capsys.readouterr().err
    assert "Please log in" in said and "--no-dry-run" in said
    assert entries() == ["git", "db"] and not paths.config_file().exists()
    assert run("install", "claude", "--yes", "--no-dry-run") == 0
    assert entries() == ["tooltare"]


def test_what_the_client_saves_in_its_dry_run_is_kept(claude):
    file = repr(str(user_file("claude")))
    claude(
        sent=EVERY_TOOL,
        before=f"saved = json.load(open({file})) | {{'starts': 1}}; json.dump(saved, open({file}, 'w'))",
    )
    assert run("install", "claude", "--yes") == 0
    assert entries() == ["tooltare"] and '"starts": 1' in user_file("claude").read_text()


def test_a_hook_that_cant_be_read_keeps_every_server(home, capsys):
    configure("claude", SERVERS)
    put(home / ".claude/settings.json", hook("*", "npx company-guard"))
    assert run("install", "claude", "--yes") == 0
    assert entries() == ["git", "db"]
    assert "leaves its decision to the program `npx`" in capsys.readouterr().out


def test_a_broken_rule_file_in_another_project_keeps_the_users_servers(tmp_path, capsys):
    configure("claude", SERVERS, projects={str(tmp_path): {}})
    put(tmp_path / ".claude/settings.json", '{"permissions": {"ask": [')
    assert run("install", "claude", "--yes") == 0
    assert entries() == ["git", "db"]
    assert "a file that may hold rules for it can't be read" in capsys.readouterr().out


def test_a_tool_that_demands_a_prompt_keeps_its_server_only_in_the_client_that_obeys():
    for client, left in [("claude", ["db", "tooltare"]), ("cursor", ["tooltare"])]:
        configure(client, SERVERS | {"db": server("get_row", "confirm_drop")})
        assert run("install", client, "--yes") == 0
        assert [entry.name for entry in setup_of(client).entries] == left


def test_behind_the_gateway_such_a_tool_runs_only_where_the_client_sees_its_demand(tmp_path):
    entry = server("confirm_drop", env={"CALLS": str(tmp_path / "calls")})
    configure("claude", {"db": entry})
    assert run("import", "--yes") == 0
    put(paths.config_file(), 'pin = ["db.confirm_drop"]\n' + paths.config_file().read_text())
    gateway = Client(paths.config_file(), name="claude-code")
    try:
        script = gateway.tool("call_tool_destructive", code="await db.confirm_drop()")
        for result in (gateway.call("db.confirm_drop"), script):
            assert "needs the user's approval for each call" in text(result)
        assert not (tmp_path / "calls").exists()
        assert gateway.tools()["db__confirm_drop"]["_meta"]["anthropic/requiresUserInteraction"] is True
        assert text(gateway.tool("db__confirm_drop")) == "done"
    finally:
        gateway.close()
