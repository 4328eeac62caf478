import os
import sys

import pytest

from tests.clients.homes import configure, put, run, server, setup_of
from tooltare import paths
from tooltare.command_line import with_command_split
from tooltare.config.load import load_settings
from tooltare.settings import Server


def words(command, *args):
    split = with_command_split(Server(command=command, args=args))
    return [split.command, *split.args]


@pytest.fixture
def program(tmp_path):
    path = put(tmp_path / "My Tools" / ("run it.cmd" if os.name == "nt" else "run it"), "")
    path.chmod(0o755)
    return str(path)


def test_arguments_in_the_command_come_before_those_in_args():
    assert words("npx -y  @scope/server '/My Notes' #1", "last") == [
        "npx",
        "-y",
        "@scope/server",
        "/My Notes",
        "#1",
        "last",
    ]


def test_a_path_with_spaces_stays_whole(program):
    assert words(program) == [program]
    assert words(f"{program} --flag") == [program, "--flag"]
    assert words(f'"{program}" --flag') == [program, "--flag"]
    assert words(f'"{program}"') == [program]


@pytest.mark.parametrize(
    "command", ["cd app && node x", "KEY=1 node x", "/no/such place/x y", "x 'open", "x ${V:-a b}"]
)
def test_a_command_that_cant_be_split_safely_is_left_alone(command):
    assert words(command) == [command]


def test_a_one_string_command_is_the_same_server_as_its_split_form():
    configure("cursor", {"notes": {"command": "npx -y notes"}})
    configure("claude", {"notes": {"command": "npx", "args": ["-y", "notes"]}})
    assert setup_of("cursor").entries[0].server == setup_of("claude").entries[0].server


def test_a_one_string_command_in_tooltares_own_file_starts(monkeypatch, tmp_path):
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("PROGRAM", sys.executable)
    line = " ".join(f'"{word}"' for word in server("get")["args"])
    put(
        paths.config_file(),
        f"[servers.a]\ncommand = '\"{sys.executable}\" {line}'\n[servers.b]\ncommand = '${{PROGRAM}} {line}'\n",
    )
    assert load_settings().servers["a"].command == sys.executable
    assert (run("call", "a.get"), run("call", "b.get")) == (0, 0)
    assert (tmp_path / "calls").read_text().split() == ["get", "get"]
