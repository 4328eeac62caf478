"""A name must keep leading to the server that the client means by it, and secrets must stay out of Git."""

import shutil
import subprocess

import pytest

from tests.clients.homes import configure, is_denied, put, run, served_to, server, setup_of
from tests.launch.launching import posix_only
from tooltare import paths
from tooltare.config.load import load_settings, user_settings
from tooltare.install import plan


def db(place):
    return server("get_row", env={"DB_URL": place})


def reachable(client):
    settings = served_to(client)
    return {name: s.env["DB_URL"] for name, s in settings.servers.items() if not is_denied(settings, f"{name}.get_row")}


def do(*commands):
    for command in commands:
        assert run(*command.split(), "--yes") == 0


@pytest.mark.parametrize("earlier", [["install claude", "uninstall claude"], ["import"]])
def test_a_changed_entry_updates_its_old_copy_and_keeps_the_users_tuning(earlier):
    configure("claude", {"db": db("production")})
    do(*earlier)
    put(paths.config_file(), paths.config_file().read_text() + "call_timeout = 7\n")
    configure("claude", {"db": db("staging")})
    do("install claude")
    assert reachable("claude") == {"db": "staging"}
    assert user_settings().servers["db"].call_timeout == 7


def test_a_copy_that_the_user_edited_is_kept_but_not_served_under_the_entrys_name(capsys):
    configure("claude", {"db": db("production")})
    do("install claude", "uninstall claude")
    put(paths.config_file(), paths.config_file().read_text().replace("production", "mine"))
    configure("claude", {"db": db("staging")})
    do("install claude")
    assert reachable("claude") == {"db-claude": "staging"}
    assert user_settings().servers["db"].env == {"DB_URL": "mine"}
    assert "db is called db-claude" in capsys.readouterr().out


def test_a_copy_that_another_clients_gateway_took_over_stays_that_clients():
    for client in ("claude", "cursor"):
        configure(client, {"db": db("production")})
    do("install claude", "install cursor", "uninstall claude")
    configure("claude", {"db": db("staging")})
    do("install claude")
    assert (reachable("claude"), reachable("cursor")["db"]) == ({"db-claude": "staging"}, "production")


def test_an_entry_that_was_renamed_gives_up_its_old_name():
    configure("claude", {"db": db("production")})
    do("install claude", "uninstall claude")
    configure("claude", {"live": db("production"), "db": db("staging")})
    do("install claude")
    assert reachable("claude") == {"db": "staging", "live": "production"}


def test_an_entry_that_is_edited_while_the_servers_start_is_not_removed(monkeypatch, capsys):
    configure("claude", {"db": db("production")})
    plan_install = plan.plan_install
    monkeypatch.setattr(plan, "plan_install", lambda *a: configure("claude", {"db": db("new")}) and plan_install(*a))
    assert run("install", "claude", "--yes") == 2 and "changed meanwhile" in capsys.readouterr().err
    assert [entry.server.env for entry in setup_of("claude").entries] == [{"DB_URL": "new"}]


@posix_only
@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
@pytest.mark.parametrize("command", ["import", "install claude"])
@pytest.mark.parametrize("kept", ["linked", "whole folder"])
def test_secrets_stay_out_of_a_config_in_git_and_still_reach_their_server(command, kept, tmp_path, capsys):
    repository = tmp_path / "dotfiles" if kept == "linked" else paths.config_file().parent
    put(repository / "tooltare.toml", "# mine\n")
    if kept == "linked":
        paths.config_file().parent.mkdir()
        paths.config_file().symlink_to(repository / "tooltare.toml")
    subprocess.run(["git", "init", "-q"], cwd=repository, check=True)
    local = server("get_row", "--token", "hush1", "https://me:hush2@host", env={"ODD_NAME": "hush3", "KEPT": "${HOME}"})
    remote = {"url": "http://127.0.0.1:${NO_SUCH_PORT}/?key=hush4", "headers": {"X-Key": "hush5"}}
    configure("claude", {"local": local, "remote": remote})
    entries = {entry.name: entry.server for entry in setup_of("claude").entries}
    do(command)
    subprocess.run(["git", "add", "."], cwd=repository, check=True)
    found = subprocess.run(["git", "grep", "--cached", "hush"], cwd=repository, capture_output=True)
    assert (found.returncode, found.stdout) == (1, b"")
    assert "hush" not in capsys.readouterr().out and "${HOME}" in paths.config_file().read_text()
    assert load_settings().servers == load_settings(paths.config_file()).servers == entries
    written = paths.config_file().read_bytes()
    do(command)
    assert paths.config_file().read_bytes() == written
    do("uninstall claude")
    assert load_settings().servers == entries
