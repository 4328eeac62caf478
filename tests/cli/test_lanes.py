import json

import pytest

from tests.doctor.planted import server, tool, write
from tests.history.transcripts import ago, claude
from tests.launch.launching import posix_only, program
from tooltare import paths
from tooltare.cli.main import main
from tooltare.config.load import load_settings


@pytest.fixture
def lanes(home, capsys):
    """Run the command for a user whose servers are still in Claude Code's own config."""
    tracker = server(home, "tracker", [tool(f"{verb}_issue") for verb in ("get", "close", "move", "drop")])
    write(
        home / ".claude.json", {"mcpServers": {"tracker": tracker, "wiki": server(home, "wiki", [tool("read_page")])}}
    )

    def run(*words, code=0):
        assert main(["lanes", *words]) == code
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in words else " ".join((printed.out + printed.err).split())

    return run


def history(count):
    steps = [("mcp__tracker__get_issue", {}), ("Skill", {"skill": "ship"}), ("WebFetch", {})]
    for day in range(2, count + 1):
        claude(steps, ago(day))
    claude([("mcp__tracker__close_issue", {}), ("mcp__gone__x", {})], ago(1))


def test_show_gives_the_tools_that_a_gateway_really_serves_and_prices_them(lanes):
    lane = '[lanes.bugs]\nmode = "direct"\ntools = ["tracker.*", "!tracker.move*", "tracker.typo"]\n'
    write(paths.config_file(), f'deny = ["tracker.drop_issue"]\n{lane}')
    bill = lanes("show", "bugs", "--json")
    assert {entry["name"] for entry in bill["tools"]} == {"tracker.get_issue", "tracker.close_issue"}
    assert bill["total_tokens"] == sum(entry["tokens"] for entry in bill["tools"]) > 100
    assert "'tracker.typo' in lane 'bugs' matches no tool" in lanes("show", "bugs")
    assert "bugs direct tracker.*" in lanes("list")
    assert "Did you mean 'bugs'?" in lanes("show", "bug", code=2)


def test_suggest_keeps_what_was_used_and_says_how_well_that_holds(lanes):
    history(12)
    found = lanes("suggest", "--json")
    tools = ["tracker.get_issue", "tracker.close_issue"]
    # Two tools weigh less than the gateway's four.
    assert found["lane"] == {
        "tools": tools,
        "builtins": ["files", "shell", "web"],
        "skills": ["ship"],
        "mode": "direct",
    }
    assert (found["enough"], found["served_share"], found["held_out_share"]) == (True, 12 / 13, 2 / 4)
    assert found["saved_tokens"] == found["all_tokens"] - found["listed_tokens"]
    assert not paths.config_file().exists()
    assert "Claude Code defers schemas" in lanes("suggest")


@pytest.mark.parametrize(
    ("count", "settings", "mode", "advice"),
    [
        (40, {"env": {"ENABLE_TOOL_SEARCH": "false"}}, "search", "add `--allowedTools=mcp__tooltare__retrieve_tools"),
        (12, {"env": {"ENABLE_TOOL_SEARCH": "false"}}, "direct", "tooltare eval TASKS.toml --try none,lane:suggested"),
        (40, {}, "direct", "tooltare measure --lane suggested -- claude"),
    ],
    ids=["many", "few", "deferred"],
)
def test_suggest_picks_search_only_where_direct_mode_costs_much_more(lanes, home, count, settings, mode, advice):
    names = [f"get_item{n}" for n in range(count)]
    write(home / ".claude.json", {"mcpServers": {"shop": server(home, "shop", [tool(name) for name in names])}})
    write(home / ".claude/settings.json", settings)
    claude([(f"mcp__shop__{name}", {}) for name in names], ago(1))
    assert lanes("suggest", "--json")["mode"] == mode
    assert advice in lanes("suggest")
    small = lanes("suggest", "--model", "qwen3:8b")
    assert 'mode = "direct"' in small and "small model" in small and "`tooltare fit -- claude`" in small


@posix_only
def test_suggest_can_take_the_sessions_that_run_started_with_one_lane(lanes, tmp_path):
    history(3)
    write(paths.config_file(), '[lanes.docs]\nmode = "direct"\n')
    assert main(["run", "--lane", "docs", "--", program(tmp_path, "claude", "")]) == 0
    claude([("mcp__wiki__read_page", {})], ago(0) + 1)
    assert lanes("suggest", "--lane", "docs", "--json")["lane"]["tools"] == ["wiki.read_page"]
    assert "wiki.read_page" not in lanes("suggest", "--lane", "none")
    assert "no tool was called with the lane 'other'" in lanes("suggest", "--lane", "other")


def test_suggest_says_when_the_evidence_is_thin_or_missing(lanes):
    assert "too little evidence" in lanes("suggest", "--write", "--yes", code=1)
    history(3)
    assert "too little evidence" in lanes("suggest")


def test_a_written_lane_keeps_the_rest_of_the_file_and_can_be_undone(lanes):
    history(12)
    before = '# mine\n[lanes.daily]\npin = ["wiki.*"]\n'
    write(paths.config_file(), before)
    lanes("suggest", "daily", "--write", "--yes")
    lane = load_settings().lanes["daily"]
    assert (lane.pin, lane.skills, len(lane.tools)) == (("wiki.*",), ("ship",), 2)
    assert main(["undo", "--yes"]) == 0
    assert paths.config_file().read_text("utf-8") == before


def test_a_lane_is_not_written_into_a_clients_file(lanes, home):
    history(12)
    assert "can't hold a lane" in lanes("suggest", "--write", "--yes", "--config", str(home / ".claude.json"), code=2)
