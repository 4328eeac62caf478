"""The reference filesystem, memory, git and time servers behind the gateway, used by real clients."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.gateway.client import write_config
from tests.real_clients import CLIENTS, HEADLESS, needs_clients, rig_of, with_model
from tooltare.models.request import read_prompt

FOLDERS = os.environ.get("TOOLTARE_TEST_SERVERS", "")
pytestmark = pytest.mark.skipif(not FOLDERS, reason="needs real servers: set TOOLTARE_TEST_SERVERS to a PATH for them")
ENTITY = {"name": "Zebra", "entityType": "animal", "observations": []}


def prepared(project, **settings):
    """A config, and calls with what each must return. The memory server's text is a JSON array."""
    (project / "note.txt").write_text("Stripes")
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    names = ("filesystem", "memory", "git", "time")
    servers = {name: {"command": shutil.which(f"mcp-server-{name}", path=FOLDERS)} for name in names}
    servers["filesystem"] |= {"args": [str(project)], "env": {"PATH": FOLDERS}}
    servers["memory"]["env"] = {"MEMORY_FILE_PATH": str(project / "memory.jsonl"), "PATH": FOLDERS}
    return write_config(servers, **settings), [
        (
            "call_tool_read",
            {"name": "filesystem.read_text_file", "args": {"path": str(project / "note.txt")}},
            "Stripes",
        ),
        ("call_tool_write", {"name": "memory.create_entities", "args": {"entities": [ENTITY]}}, "Zebra"),
        ("call_tool_read", {"name": "git.git_status", "args": {"repo_path": str(project)}}, "note.txt"),
        ("retrieve_tools", {"query": "current time"}, "time.get_current_time("),
        ("call_tool_read", {"name": "time.get_current_time", "args": {"timezone": "Asia/Tokyo"}}, "+09:00"),
        ("call_tool_read", {"code": "print(700 + 4)"}, "704"),
    ]


def results_in(requests):
    return read_prompt(requests[-1]["body"], requests[-1]["path"]).results


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_sdks_client_uses_them(project, mode):
    config, calls = prepared(project, pin=["time.*"])
    gateway = StdioServerParameters(
        command=sys.executable, args=["-m", "tooltare", "serve", "--config", str(config)], env=dict(os.environ)
    )
    async with Client(gateway, mode=mode) as client:
        for tool, arguments, expected in [*calls, ("time__get_current_time", {"timezone": "UTC"}, "UTC")]:
            result = await client.call_tool(tool, arguments)
            assert (result.is_error, expected in result.content[0].text) == (False, True)


@needs_clients[0]
@needs_clients[1]
@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_agent_uses_them(tmp_path, shared, client):
    rig = rig_of(tmp_path, client)
    config, calls = prepared(rig.project)
    gateway = {"command": sys.executable, "args": ["-m", "tooltare", "serve", "--config", str(config)]}
    entries = {
        "claude": {"mcpServers": {"tooltare": gateway}},
        "codex": {"mcp_servers": {"tooltare": gateway | {"required": True, "default_tools_approval_mode": "approve"}}},
        "opencode": {"mcp": {"tooltare": {"type": "local", "command": [gateway["command"], *gateway["args"]]}}},
        "gemini": {"mcpServers": {"tooltare": gateway | {"trust": True}}},
    }
    rig.write(rig.config, entries[client])
    command = [client, *HEADLESS[client], *(["--allowedTools=mcp__tooltare"] if client == "claude" else [])]
    steps = [{"server": "tooltare", "tool": tool, "args": arguments} for tool, arguments, _ in calls]
    done, requests = with_model(rig, shared, command, steps)
    assert done.returncode == 0, done.stderr
    seen = [
        (result.error, expected in result.text)
        for result, (_, _, expected) in zip(results_in(requests), calls, strict=True)
    ]
    assert seen == [(False, True)] * len(calls)


@needs_clients[0]
@needs_clients[1]
def test_claude_code_uses_a_lane_over_http(tmp_path, shared):
    rig = rig_of(tmp_path, "claude")
    config, calls = prepared(rig.project, lanes={"clock": {"tools": ["time.*"]}})
    script = """
    "$1" -m tooltare serve --config "$2" --http 127.0.0.1:8400 2>served &
    until grep -q Bearer served; do sleep 0.1; done
    eval "$(tail -n 1 served | sed 's|/mcp |/mcp/clock |')" && claude -p Go. --allowedTools=mcp__tooltare
    """
    steps = [{"server": "tooltare", "tool": tool, "args": arguments} for tool, arguments, _ in (calls[4], calls[2])]
    done, requests = with_model(rig, shared, ["sh", "-c", script, "sh", sys.executable, str(config)], steps)
    assert done.returncode == 0, done.stderr
    in_lane, outside = results_in(requests)
    assert json.loads(in_lane.text)["timezone"] == "Asia/Tokyo"
    assert "outside this lane" in outside.text
