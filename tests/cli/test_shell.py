"""The commands that show what the model sees and does, and the command line's own manners."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gateway.client import server, write_config
from tooltare import __version__, paths


def test_call_prints_the_result_and_exits_by_its_outcome(cli):
    config = write_config()
    saved = cli("call", "a.save_note", "-", "--config", config, stdin='{"text": "é"}')
    accents = json.dumps({"result": {"content": [{"type": "text", "text": "é検"}]}})
    assert cli("call", "a.reply", accents, "--config", config, env={"PYTHONIOENCODING": "cp1252"}).stdout == "é検\n"
    assert (saved.returncode, json.loads(saved.stdout)["arguments"]) == (0, {"text": "é"})
    refused = cli("call", "a.wipe", "--ceiling", "read", "--config", config)
    assert (refused.returncode, refused.stdout) == (1, "")
    escape = json.dumps({"result": {"content": [{"type": "text", "text": "\x1b[2Jgone"}]}})
    assert cli("call", "a.reply", escape, "--config", config).stdout == "\\x1b[2Jgone\n"


def test_search_and_stubs_show_the_lanes_tools(cli):
    config = write_config(lanes={"notes": {"tools": ["a.save_note"]}})
    found = json.loads(cli("search", "save", "a", "note", "--json", "--config", config).stdout)
    assert found["tools"][0] == {"name": "a.save_note", "risk": "write"}
    assert cli("stubs", "out", "--config", config, "--lane", "notes").returncode == 0
    assert re.findall(r"async def (\w+)", Path("out/servers/a.pyi").read_text("utf-8")) == ["save_note"]


def test_status_reports_a_failed_server_beside_the_rest(cli):
    config = write_config({"a": server("a"), "dead": server("dead", start="exit")}, deny=["a.typo"])
    shown = cli("status", "--config", config)
    assert shown.returncode == 1
    assert all(words in shown.stdout for words in ("no API key", "'a.typo' in `deny`", "Search: lexical"))
    servers = json.loads(cli("status", "--json", "--config", config).stdout)["servers"]
    assert [(entry["name"], entry["state"]) for entry in servers] == [("a", "ok"), ("dead", "failed")]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["serv"], "Did you mean 'serve'?"),
        (["call"], "required: NAME"),
        (["call", "a.b", "{x"], "not JSON"),
        (["search", "x"], "No servers are configured"),
        (["serve", "--config", "absent.toml"], "absent.toml"),
        (["serve", "--http", "nowhere"], "HOST:PORT"),
        (["log", "last"], "no script"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(cli, words, cause):
    done = cli(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_version_and_completion(cli):
    assert cli("--version").stdout == f"tooltare {__version__}\n"
    for shell in ("bash", "zsh", "fish"):
        assert "no-prefix" in cli("completion", shell).stdout


def test_no_command_imports_anything_heavy_to_print_its_help():
    code = "import sys; from tooltare.cli.main import build_parser; build_parser(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"rich", "numpy", "aiohttp", "mcp", "asyncio", "jinja2", "tomlkit", "yaml"}


def test_the_demo_runs_the_whole_loop_and_leaves_nothing_behind(cli):
    shown = cli("demo", env={"TOOLTARE": "off", "FORCE_COLOR": "1", "NO_COLOR": "1"})
    assert shown.returncode == 0, shown.stderr
    assert "200000 characters, digest matches: True" in shown.stdout
    savings = re.findall(r"([\d,]+) tokens, against ([\d,]+)", shown.stdout)
    assert len(savings) == 3
    fitted = [
        [int(n.replace(",", "")) for n in pair] for pair in re.findall(r"(\S+) tokens, of the (\S+)", shown.stdout)
    ]
    assert [after < min(8192, before / 3) for after, before in fitted] == [True] * 4
    assert all(int(after.replace(",", "")) * 50 < int(before.replace(",", "")) for after, before in savings)
    assert not re.search(r"\x1b\[[\d;]*3\dm", shown.stdout)
    assert not paths.config_file().parent.exists()


def test_a_search_says_how_to_wait_for_a_slow_server(cli):
    result = cli("search", "note", "--config", write_config({"slow": server("slow", start=60)}))
    assert "Still starting: slow. `tooltare status --wait`" in result.stderr


def test_status_wait_fails_when_the_search_model_cannot_be_had(cli):
    config = write_config(search={"model": "no-such-folder"})
    assert (cli("status", "--config", config).returncode, cli("status", "--wait", "--config", config).returncode) == (
        0,
        1,
    )
    assert cli("status", "--wait", "--config", write_config()).returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows can't delete a working folder")
def test_a_deleted_working_folder_is_named_as_the_cause(cli, project):
    project.rmdir()
    done = cli("status")
    assert (done.returncode, "has been deleted" in done.stderr) == (2, True)


def test_stubs_that_a_full_disk_cut_short_are_replaced(cli):
    Path("out/servers").mkdir(parents=True)
    Path("out/servers/a.pyi").touch()
    assert cli("stubs", "out", "--config", write_config()).returncode == 0
    assert "async def echo" in Path("out/servers/a.pyi").read_text("utf-8")
