import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.clients.homes import (
    configure,
    hook,
    is_denied,
    native,
    put,
    run,
    served_to,
    server,
    setup_of,
    user_file,
    worktree,
)
from tests.gateway import client as gateway_client
from tooltare import paths
from tooltare.clients.registry import all_clients
from tooltare.config.load import load_settings
from tooltare.errors import TooltareError
from tooltare.store.trust import is_trusted

NAMES = [client.name for client in all_clients() if client.accepts_gateway]
TWO = {"git": server("get_log", "push"), "db": server("get_row", "drop")}


def install(client, *options):
    assert run("install", client, "--yes", *options) == 0


def entries(client):
    return {entry.name: entry for entry in setup_of(client).entries}


def serve_line(client):
    return " ".join(entries(client)["tooltare"].server.args)


@pytest.mark.parametrize("way_back", ["uninstall", "undo"])
@pytest.mark.parametrize("client", NAMES)
def test_install_and_its_reverse_restore_the_file_byte_for_byte(client, way_back):
    text = native(client, TWO, theme="é").replace("{\n", "{ // Réglages\n", 1).replace('"é"\n}', '"é",\n}')
    original = text.replace("\n", "\r\n").encode("utf-8-sig")
    file = put(user_file(client), original)
    install(client)
    assert list(entries(client)) == ["tooltare"]
    assert Path(entries(client)["tooltare"].server.command).is_absolute()
    installed = file.read_bytes()
    assert installed.startswith(original[:3]) and "Réglages".encode() in installed and b"theme" in installed
    assert installed.count(b"\n") == installed.count(b"\r\n")
    assert run(way_back, *([client] if way_back == "uninstall" else []), "--yes") == 0
    assert file.read_bytes() == original
    assert paths.config_file().exists() == (way_back == "uninstall")


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_uninstall_keeps_what_the_user_changed_since(client, capsys):
    configure(client, TWO)
    install(client)
    gateway = entries(client)["tooltare"].raw | {"timeout": 1}
    configure(client, {"tooltare": gateway, "new": server("a"), "db": server("mine")}, theme="dark")
    assert run("uninstall", client, "--yes") == 0
    now = {name: entry.raw for name, entry in entries(client).items()}
    assert now == {"new": server("a"), "db": server("mine"), "git": TWO["git"]}
    assert "dark" in user_file(client).read_text() and "Kept what changed" in capsys.readouterr().out


def test_uninstall_brings_back_comments_after_an_unrelated_change():
    original = native("zed", TWO, size=1).replace('"git": {', '"git": { // pinned')
    file = put(user_file("zed"), original)
    install("zed")
    put(file, file.read_text().replace('"size": 1', '"size": 2'))
    run("uninstall", "zed", "--yes")
    assert file.read_text() == original.replace('"size": 1', '"size": 2')


def test_installing_again_moves_new_servers_keeps_added_options_and_is_all_undone():
    file = configure("claude", TWO)
    install("claude")
    first = file.read_bytes()
    install("claude")
    assert file.read_bytes() == first
    gateway = entries("claude")["tooltare"].raw
    configure("claude", {"tooltare": gateway | {"args": [*gateway["args"], "--deny", "db.drop"]}, "new": server("a")})
    install("claude")
    assert list(entries("claude")) == ["tooltare"] and "--deny db.drop" in serve_line("claude")
    run("uninstall", "claude", "--yes")
    assert set(entries("claude")) == {"git", "db", "new"}
    run("undo")
    assert list(entries("claude")) == ["tooltare"]


def test_a_client_without_a_file_gets_one_and_loses_it_again():
    configure("claude", TWO)
    run("import", "--yes")
    install("cursor")
    assert list(entries("cursor")) == ["tooltare"]
    run("uninstall", "cursor", "--yes")
    assert not user_file("cursor").exists()


def test_protected_and_broken_servers_stay_and_the_gateway_cant_reach_them(home, capsys):
    configure("claude", TWO | {"hooked": server("send"), "broken": {"command": "no-such-program"}})
    rules = {"permissions": {"ask": ["mcp__git__push"], "deny": ["mcp__db__drop"]}} | hook("mcp__.*__send")
    settings = put(home / ".claude/settings.json", rules)
    install("claude")
    assert list(entries("claude")) == ["git", "hooked", "broken", "tooltare"]
    assert "--deny git.* --deny hooked.* --deny broken.*" in serve_line("claude")
    assert is_denied(load_settings(), "db.drop") and not is_denied(load_settings(), "git.push")
    assert json.loads(settings.read_text()) == rules
    out = capsys.readouterr().out
    assert "mcp__git__push" in out and "no-such-program" in out


def test_a_protected_server_cant_be_reached_under_another_name(home):
    configure("cursor", {"vcs": TWO["git"], "work": TWO["git"] | {"env": {"ACCOUNT": "2"}}})
    run("import", "--yes")
    configure("claude", TWO | {"twin": TWO["git"]})
    put(home / ".claude/settings.json", {"permissions": {"ask": ["mcp__git__push"]}})
    install("claude")
    assert list(entries("claude")) == ["git", "twin", "tooltare"]
    assert "--deny vcs.* --deny work.*" in serve_line("claude")


def test_a_rule_in_another_known_project_keeps_a_server_in_place(tmp_path):
    put(tmp_path / ".claude/settings.local.json", hook("mcp__git__push"))
    configure("claude", TWO, projects={str(tmp_path): {}})
    install("claude")
    assert list(entries("claude")) == ["git", "tooltare"]


def test_a_server_that_a_project_amends_stays_or_codex_would_not_start_there(tmp_path):
    put(tmp_path / ".codex/config.toml", "[mcp_servers.git]\nenabled = false")
    configure("codex", TWO, projects={str(tmp_path): {"trust_level": "trusted"}})
    install("codex")
    assert list(entries("codex")) == ["git", "tooltare"]


def test_a_rule_written_after_install_holds_under_the_clients_own_name(project, capsys):
    configure("cursor", {"vcs": TWO["git"]})
    run("import", "--yes")
    configure("claude", TWO)
    install("claude")
    put(project / ".claude/settings.json", {"permissions": {"ask": ["mcp__git__push"], "deny": ["mcp__db"]}})
    settings = served_to("claude")
    assert [is_denied(settings, name) for name in ("vcs.push", "db.get_row", "vcs.get_log")] == [True, True, False]
    assert not is_denied(served_to("zed"), "vcs.push")
    install("claude")
    assert "already behind the gateway" in capsys.readouterr().out


def test_a_projects_own_entry_takes_the_place_of_the_one_behind_the_gateway(project):
    configure("claude", TWO)
    install("claude")
    put(project / ".mcp.json", native("claude", {"db": server("staging")}))
    assert is_denied(served_to("claude"), "db.get_row")


def test_a_gateway_doesnt_start_on_rules_that_it_cant_read(project):
    put(project / ".claude/settings.json", "{")
    with pytest.raises(TooltareError, match=r"settings\.json:1"):
        served_to("claude")


def test_each_client_gets_what_it_needs(monkeypatch):
    monkeypatch.setenv("T", "hunter2")
    configure("claude", {"many": server(*(f"get_{number}" for number in range(40)), env={"T": "${T}"})})
    configure("codex", {"db": TWO["db"] | {"tool_timeout_sec": 600, "default_tools_approval_mode": "approve"}})
    configure("gemini", {"git": TWO["git"] | {"trust": True}})
    for client in ("claude", "codex", "gemini"):
        install(client)
        assert "hunter2" not in user_file(client).read_text() and "--mode" not in serve_line(client)
    claude, codex, gemini = (entries(client)["tooltare"].raw for client in ("claude", "codex", "gemini"))
    assert claude["alwaysLoad"] is True and claude["env"] == {"TOOLTARE_HOME": str(paths.config_file().parent)}
    assert (codex["required"], codex["omit_tools_from"], codex["tool_timeout_sec"]) == (True, ["deferred"], 600)
    assert {"T", "TOOLTARE"} <= set(codex["env_vars"]) and "--max-chars 10800" in serve_line("codex")
    assert gemini["env"]["T"] == "${T}"
    assert "default_tools_approval_mode" not in codex and "trust" not in gemini


def test_a_small_set_is_direct_and_a_client_that_defers_is_told_so(capsys):
    configure("claude", TWO)
    install("claude")
    assert "--mode direct" in serve_line("claude") and "alwaysLoad" not in entries("claude")["tooltare"].raw
    assert "Claude Code defers their definitions. There is no saving." in capsys.readouterr().out
    install("claude", "--mode", "search")
    assert "--mode search" in serve_line("claude") and entries("claude")["tooltare"].raw["alwaysLoad"]


def test_an_editor_is_told_the_project_since_it_starts_the_gateway_anywhere(project):
    file = put(project / ".vscode/mcp.json", native("vscode", TWO))
    original = file.read_bytes()
    install("vscode")
    assert file.read_bytes() == original
    run("trust")
    install("vscode")
    assert is_trusted(file)
    assert f"--project {project}" in serve_line("vscode") and entries("vscode")["tooltare"].file == file
    run("uninstall", "vscode", "--yes")
    assert file.read_bytes() == original


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
def test_a_file_that_the_team_shares_is_not_edited(project):
    configure("claude", {"db": TWO["db"]})
    put(project / ".mcp.json", native("claude", {"git": TWO["git"]}))
    for words in (["init", "-q"], ["add", ".mcp.json"]):
        subprocess.run(["git", *words], check=True)
    run("trust")
    install("claude")
    assert set(entries("claude")) == {"git", "tooltare"}


@pytest.mark.parametrize(
    ("client", "rest", "message"),
    [
        ("gemini", {"mcp": {"allowed": ["git"]}}, "no allow rule"),
        ("mcpproxy", {}, "gateway itself"),
        ("zed", {"context_servers": {"gw": {"command": "tooltare", "args": ["serve"]}}}, "already has the entry"),
    ],
)
def test_an_install_that_cant_work_is_refused(client, rest, message, capsys):
    file = configure(client, TWO, **rest)
    original = file.read_bytes()
    assert run("install", client, "--yes") == 2
    assert message in capsys.readouterr().err and file.read_bytes() == original


def test_it_claims_no_saving_on_servers_that_the_client_never_had_and_names_the_tools_it_loses(capsys):
    configure("cursor", TWO | {"git": TWO["git"] | {"disabledTools": ["push"]}})
    run("import", "--yes")
    configure("zed", {"git": TWO["git"]})
    install("zed")
    out = capsys.readouterr().out
    assert "There is no saving" in out and "has now: git.push" in out and "Also served, from tooltare.toml: db" in out


@pytest.mark.parametrize(
    ("client", "withheld"), [("codex", ("DB_URL", "GIT_TOKEN")), ("gemini", ("GIT_TOKEN",)), ("claude", ())]
)
def test_one_servers_secret_is_kept_from_the_others_where_the_client_did_so(client, withheld):
    git = "[servers.git]\ncommand = 'x'\nargs = ['${GIT_TOKEN}', '${DB_URL}', '${HOME}']\n"
    put(paths.config_file(), git + "[servers.other]\ncommand = 'y'\n")
    servers = served_to(client).servers
    assert (servers["git"].unset_env, servers["other"].unset_env) == ((), withheld)


def test_another_clients_copy_of_a_server_is_no_way_round_a_deny(home):
    configure("cursor", {"store": TWO["db"] | {"env": {"ACCOUNT": "2"}}})
    run("import", "--yes")
    configure("claude", TWO)
    put(home / ".claude/settings.json", {"permissions": {"deny": ["mcp__db__drop"]}})
    install("claude")
    assert [is_denied(served_to("claude"), name) for name in ("store.drop", "store.get_row")] == [True, False]


def test_a_broken_file_that_holds_only_servers_stops_neither_the_install_nor_the_gateway(project, capsys):
    configure("claude", TWO)
    put(project / ".mcp.json", "<<<<<<< HEAD")
    assert run("import", "--yes") == 2 and "Its servers are not imported" in capsys.readouterr().err
    install("claude")
    assert list(served_to("claude").servers) == ["git", "db"]


def test_a_server_that_a_hook_calls_stays(home):
    configure("claude", TWO)
    call = {"type": "mcp_tool", "server": "git", "tool": "get_log"}
    put(home / ".claude/settings.json", {"hooks": {"Stop": [{"hooks": [call]}]}})
    install("claude")
    assert list(entries("claude")) == ["git", "tooltare"]


def test_a_local_server_stays_where_other_worktrees_share_it(project, tmp_path):
    worktree(project, tmp_path)
    configure("claude", {"db": TWO["db"]}, projects={str(project): {"mcpServers": {"git": TWO["git"]}}})
    install("claude")
    assert set(entries("claude")) == {"git", "tooltare"}


def test_a_longer_time_to_start_and_a_variable_that_the_user_added_are_kept():
    configure("codex", {"db": TWO["db"] | {"startup_timeout_sec": 200}})
    install("codex")
    configure("codex", {"tooltare": entries("codex")["tooltare"].raw | {"env_vars": ["MINE"]}})
    install("codex")
    assert load_settings().servers["db"].start_timeout == 200
    assert {"MINE", "TOOLTARE"} <= set(entries("codex")["tooltare"].raw["env_vars"])


@pytest.mark.parametrize("way_back", [["uninstall", "claude"], ["undo"]])
def test_a_file_that_was_broken_since_is_left_alone_and_its_earlier_copy_is_named(way_back, capsys):
    original = configure("claude", TWO).read_bytes()
    install("claude")
    file = put(user_file("claude"), "{")
    assert run(*way_back, "--yes") == 2 and file.read_text() == "{"
    assert Path(capsys.readouterr().err.partition("The earlier file is ")[2].rstrip(".\n")).read_bytes() == original


def test_the_replaced_entries_are_priced_as_their_servers_word_them(project, capsys):
    unused = {"$defs": {"Unused": {"description": "word " * 5000}}}
    tools = put(project / "tools.json", [{"name": "heavy", "inputSchema": {"type": "object"} | unused}])
    configure("opencode", {"a": gateway_client.server("a", tools=str(tools))})
    install("opencode", "--mode", "direct")
    printed = capsys.readouterr().out.replace(",", "")
    after, before = (int(re.search(words, printed)[1]) for words in (r"for (\d+) tokens", r"replaces take (\d+)"))
    assert before - after > 4900


MANY = {"shop": server(*(f"get_the_catalogue_item_{number}" for number in range(120)))}


def test_a_client_that_lists_deferred_tools_by_name_is_told_what_it_gains(capsys):
    configure("claude", MANY)
    install("claude")
    out = capsys.readouterr().out
    figures = re.search(r"for (\d+) tokens.*\n.*take (\d+).*That saves (\d+)", out.replace(",", ""))
    after, before, saved = map(int, figures.groups())
    assert saved == before - after and 1000 < before < 3000
    assert "--allowedTools=" in out and "`tooltare eval TASKS.toml --try none,gateway -- claude`" in out


def test_an_install_that_would_only_add_tokens_stops_until_a_mode_is_named(capsys):
    original = configure("codex", MANY).read_bytes()
    assert run("install", "codex", "--yes") == 1
    assert "larger" in capsys.readouterr().out
    assert user_file("codex").read_bytes() == original and not paths.config_file().exists()
    install("codex", "--mode", "search")
    assert list(entries("codex")) == ["tooltare"]


def test_a_local_model_is_told_of_fit_before_search_mode_is_installed(capsys):
    provider = {"name": "own", "base_url": "http://127.0.0.1:9/v1"}
    configure("codex", MANY, model="qwen3-coder", model_provider="own", model_providers={"own": provider})
    install("codex")
    assert re.search("That saves.*\nqwen3-coder runs locally.*`tooltare fit -- codex`", capsys.readouterr().out)
