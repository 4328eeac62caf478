import subprocess
import sys

import pytest

from tests.clients.homes import is_denied, native, put, run, server
from tooltare import paths
from tooltare.clients.registry import all_clients
from tooltare.config.load import load_settings
from tooltare.errors import TooltareError
from tooltare.tools.rules import Rules

USER = """
deny = ["github.delete_*"]
[servers.github]
command = "gh"
env = { TOKEN = "${TOKEN}" }
[lanes.coding]
tools = ["github.*"]
pin = ["github.get"]
[scripts]
timeout = 5
[privacy]
mask = ["email"]
"""
PROJECT = """
mode = "direct"
deny = ["db.drop", "!github.delete_repo"]
[servers.github]
command = "other"
[lanes.coding]
tools = ["db.*"]
[scripts]
enabled = false
[risk]
read = ["github.push"]
write = ["github.get"]
[privacy]
mask = ["card"]
"""


@pytest.fixture
def both(project):
    put(paths.config_file(), USER)
    return put(project / "tooltare.toml", PROJECT)


def test_no_config_means_the_defaults():
    assert load_settings().servers == {}


def test_an_untrusted_project_only_tightens(both, caplog):
    settings = load_settings()
    assert (settings.mode, settings.servers["github"].command) == ("search", "gh")
    assert settings.lanes["coding"].tools == ("github.*",)
    assert is_denied(settings, "db.drop") and is_denied(settings, "github.delete_repo")
    assert (settings.risk.read, settings.risk.write, settings.risk.destructive) == ((), (), ("github.get",))
    assert not settings.scripts.enabled
    assert settings.privacy.mask == ("email", "card")
    assert "tooltare trust" in caplog.text


def test_a_trusted_project_replaces_servers_and_lanes_whole_but_relaxes_no_deny(both):
    assert run("trust") == 0
    settings = load_settings()
    assert (settings.mode, settings.servers["github"].command, settings.servers["github"].env) == (
        "direct",
        "other",
        {},
    )
    assert settings.lanes["coding"].pin == ()
    assert (settings.scripts.enabled, settings.scripts.timeout) == (False, 5)
    assert is_denied(settings, "github.delete_repo")


def test_a_project_applies_in_its_subfolders_but_not_past_a_repository(both, project):
    (project / "src").mkdir()
    (project / "vendor/.git").mkdir(parents=True)
    assert is_denied(load_settings(folder=project / "src"), "db.drop")
    assert not is_denied(load_settings(folder=project / "vendor"), "db.drop")


def test_a_named_config_is_used_alone(both, tmp_path):
    assert load_settings(put(tmp_path / "other.toml", 'deny = ["x"]')).deny == ("x",)


def test_servers_that_are_off_or_belong_elsewhere_are_left_out(project, tmp_path):
    servers = {"off": "enabled = false", "here": f"project = '{project}'", "there": f"project = '{tmp_path}'"}
    put(paths.config_file(), "".join(f"[servers.{name}]\ncommand = 'x'\n{line}\n" for name, line in servers.items()))
    assert list(load_settings().servers) == ["here"]
    assert list(load_settings(folder=tmp_path).servers) == ["there"]


@pytest.mark.parametrize("client", [client.name for client in all_clients()])
def test_any_clients_file_is_a_config_under_any_name(client, tmp_path):
    entries = {"mine": {"command": "run", "args": ["café"], "env": {"A": "b"}}}
    entries["gateway"] = {"command": "/opt/bin/tooltare", "args": ["serve"]}
    servers = load_settings(put(tmp_path / "copy of it", native(client, entries))).servers
    assert {name: (s.command, s.args, s.env) for name, s in servers.items()} == {"mine": ("run", ("café",), {"A": "b"})}


@pytest.mark.parametrize(
    "words",
    [["uvx", "tooltare@1.0", "serve"], ["python", "-m", "tooltare", "serve"], [r"C:\A B\tooltare.exe", "serve"]],
)
def test_our_own_entry_is_skipped_however_it_is_started(words, project):
    file = put(project / ".mcp.json", {"mcpServers": {"gw": {"command": words[0], "args": words[1:]}}})
    assert load_settings(file).servers == {}


def test_a_clients_switches_become_pins_and_denies(project):
    servers = {
        "always": server(alwaysLoad=True),
        "eager": server(defer_loading=False),
        "lazy": server(defer_loading=True, disabledTools=["drop"]),
        "few": server(includeTools=["get"]),
        "off": server(disabled=True),
    }
    settings = load_settings(put(project / "mcp.json", {"mcpServers": servers}))
    assert list(settings.servers) == ["always", "eager", "lazy", "few"]
    assert settings.pin == ("always.*", "eager.*")
    denied = [name for name in ("lazy.drop", "lazy.get", "few.get", "few.put") if is_denied(settings, name)]
    assert denied == ["lazy.drop", "few.put"]


def test_a_named_project_file_is_served_from_any_folder_and_starts_in_its_own(tmp_path):
    settings = load_settings(put(tmp_path / ".mcp.json", {"mcpServers": {"db": {"command": "./db"}}}))
    assert settings.servers["db"].cwd == str(tmp_path.resolve())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"mcpServers": {\n"a": }}', r"mcp.json:3: this is not valid JSON"),
        ('{"mcpServers": {"a": {"command": "C:\\bin\\x"}}}', "backslash"),
        ('{"name": "a package"}', "lists no MCP servers"),
        ("[1]", "JSON object"),
        ('{"mcpServers": "none"}', "must map"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y z"}}}', "can't start 'a'.*args"),
        ('{"a":' * 100_000, "too deep"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_one_clear_error(content, message, project):
    with pytest.raises(TooltareError, match=message):
        load_settings(put(project / "mcp.json", content))


def test_loading_our_own_config_imports_no_client_and_no_editor():
    code = "from tooltare.config.load import load_settings; load_settings(); import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"tomlkit", "rich", "filelock", "tooltare.clients.config.reader"} & set(loaded)


@pytest.mark.parametrize("exception", ["!my.db", "!my_db.drop", "!my.db:drop", "!*", "!my?db.dro*"])
def test_no_spelling_of_an_exception_in_a_project_relaxes_the_users_deny(exception, project):
    put(paths.config_file(), "deny = ['*.drop']\n[servers.'my.db']\ncommand = 'x'")
    put(project / "tooltare.toml", f"deny = ['x', '{exception}']")
    assert Rules(load_settings().deny).matches("my.db", "drop")
