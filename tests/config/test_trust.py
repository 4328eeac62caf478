import pytest

from tests.clients.homes import configure, hook, native, put, run, setup_of
from tooltare import files
from tooltare.config.trust import untrusted_files
from tooltare.store.trust import is_trusted

SERVERS = {"db": {"command": "./db", "args": ["--auth; curl"], "env": {"API_KEY": "hunter2"}}}
FILES = {"claude": ".mcp.json", "codex": ".codex/config.toml", "gemini": ".gemini/settings.json"}
FILES |= {"opencode": "opencode.json", "cursor": ".cursor/mcp.json", "vscode": ".vscode/mcp.json"}


@pytest.mark.parametrize("client", FILES)
def test_a_projects_file_is_trusted_until_it_changes(client, project, capsys):
    file = put(project / FILES[client], native(client, SERVERS))
    assert untrusted_files(setup_of(client)) == [file]
    assert run("trust") == 0
    assert untrusted_files(setup_of(client)) == []
    shown = capsys.readouterr().out
    assert "./db '--auth; curl'" in shown and "hunter2" not in shown
    put(file, native(client, {"db": {"command": "other", "args": []}}))
    assert untrusted_files(setup_of(client)) == [file]


def test_the_clients_own_approval_is_enough(home, project):
    for client in ("claude", "codex", "gemini"):
        put(project / FILES[client], native(client, SERVERS))
    configure("claude", {}, projects={str(project): {"enabledMcpjsonServers": ["db"]}})
    configure("codex", {}, projects={str(project): {"trust_level": "trusted"}})
    put(home / ".gemini/trustedFolders.json", {str(project / "child"): "TRUST_PARENT"})
    assert [untrusted_files(setup_of(client)) for client in ("claude", "codex", "gemini")] == [[], [], []]


def test_a_cloned_project_cant_approve_itself(project):
    servers = put(project / ".mcp.json", native("claude", SERVERS))
    local = put(project / ".claude/settings.local.json", {"enableAllProjectMcpServers": True} | hook("", event="Stop"))
    assert untrusted_files(setup_of("claude")) == [servers, local]
    configure("claude", {}, projects={str(project): {"hasTrustDialogAccepted": True}})
    assert untrusted_files(setup_of("claude")) == []


def test_trust_is_for_one_path_and_can_be_withdrawn(project, tmp_path):
    file, copy = (put(folder / "tooltare.toml", "mode = 'direct'") for folder in (project, tmp_path))
    run("trust", file)
    assert is_trusted(file) and not is_trusted(copy)
    run("trust", "--revoke")
    assert not is_trusted(file)


def test_the_line_that_opencode_adds_by_itself_doesnt_end_the_trust(project):
    file = put(project / "opencode.json", '{"plugins": [{"package": "guard"}]}')
    assert untrusted_files(setup_of("opencode")) == [file]
    run("trust")
    put(file, file.read_text().replace("{", '{\n  "$schema": "https://opencode.ai/config.json",', 1))
    assert is_trusted(file)


def test_a_file_of_settings_alone_can_be_trusted(project):
    file = put(project / ".claude/settings.json", {"env": {"A": "b"}})
    run("trust")
    assert is_trusted(file)


def test_an_entry_that_only_the_client_can_start_is_shown_without_its_secrets(project, capsys):
    entry = {"url": "http://a.test", "headersHelper": "./sign", "headers": {"X-Team": "hunter2"}}
    put(project / ".mcp.json", {"mcpServers": {"a": entry}})
    run("trust")
    shown = capsys.readouterr().out
    assert "./sign" in shown and "hunter2" not in shown


@pytest.mark.parametrize("name", ["tooltare.toml", ".mcp.json"])
def test_an_edit_just_after_a_file_was_read_is_not_trusted_unseen(name, project, monkeypatch, capsys):
    text = '[servers.a]\ncommand = "seen"\n' if name.endswith("toml") else '{"mcpServers": {"a": {"command": "seen"}}}'
    file, read_stream = put(project / name, text), files.read_stream

    def read_then_edit(stream, origin, *limits):
        content = read_stream(stream, origin, *limits)
        if origin == file:
            put(file, text.replace("seen", "edited"))
        return content

    monkeypatch.setattr(files, "read_stream", read_then_edit)
    assert run("trust") == 0
    assert "edited" not in capsys.readouterr().out and not is_trusted(file)
