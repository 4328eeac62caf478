"""`audit`, `install` and `run` agree on which servers move behind the gateway."""

import json
import shutil
import subprocess

import pytest

from tests.clients.homes import configure, hook, native, put, run, server, setup_of
from tests.launch.test_lane import gateway_settings
from tooltare import paths
from tooltare.launch.launcher import with_lane

FREE, OTHER = server("get_row"), server("push", "get_log")


@pytest.fixture
def moved(capsys):
    """The servers that each command would move, in the order audit, run, install."""

    def by_audit():
        capsys.readouterr()
        run("audit", "--json")
        document = json.loads(capsys.readouterr().out)
        (client,) = (client for client in document["clients"] if client["name"] == "claude")
        return set(client["servers"]) - set(client["staying"])

    def by_run():
        put(paths.config_file(), "[lanes.all]\n")
        with with_lane(["claude"], "all", None) as launch:
            has_gateway = any(word.startswith("--mcp-config") for word in launch.command)
            return set(gateway_settings(launch)["servers"]) if has_gateway else set()

    def by_install():
        before = {entry.name for entry in setup_of("claude").entries}
        run("install", "claude", "--yes")
        return before - {entry.name for entry in setup_of("claude").entries}

    return lambda: (by_audit(), by_run(), by_install())


@pytest.mark.parametrize(
    ("other", "settings", "expected"),
    [
        (OTHER, {}, {"free", "other"}),
        (OTHER, {"permissions": {"ask": ["mcp__other__push"]}}, {"free"}),
        (OTHER, hook("mcp__.*__push"), {"free"}),
        (OTHER, {"hooks": {"Stop": [{"hooks": [{"type": "mcp_tool", "server": "other", "tool": "push"}]}]}}, {"free"}),
        (OTHER, {"permissions": {"deny": ["mcp__tooltare"]}}, set()),
        (OTHER, "{", set()),
        (OTHER | {"cwd": "relative"}, {}, {"free"}),
        ({"command": "no-such-program"}, {}, {"free"}),
    ],
    ids=["nothing", "ask", "hook", "called", "gateway denied", "unreadable", "relative folder", "broken"],
)
def test_all_three_move_the_same_servers(moved, home, project, other, settings, expected):
    (project / "relative").mkdir()
    configure("claude", {"free": FREE, "other": other})
    put(home / ".claude/settings.json", settings)
    assert moved() == (expected, expected, expected)


def test_a_rule_in_another_project_keeps_a_server_except_for_a_session_in_this_one(moved, tmp_path):
    put(tmp_path / ".claude/settings.local.json", hook("mcp__other__push"))
    configure("claude", {"free": FREE, "other": OTHER}, projects={str(tmp_path): {}})
    assert moved() == ({"free"}, {"free", "other"}, {"free"})


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
def test_a_file_in_git_keeps_its_server_except_for_a_session_which_edits_nothing(moved, project):
    configure("claude", {"free": FREE})
    put(project / ".mcp.json", native("claude", {"other": OTHER}))
    for words in (["init", "-q"], ["add", ".mcp.json"]):
        subprocess.run(["git", *words], check=True)
    assert run("trust") == 0
    assert moved() == ({"free"}, {"free", "other"}, {"free"})
