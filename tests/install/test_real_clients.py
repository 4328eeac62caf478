"""After `install`, a real client runs against a scripted model that tries every way round the user's rules."""

import json
import os
import subprocess

import pytest

from tests.clients.homes import configure, hook, put, run, server, setup_of, user_file
from tooltare.edits.editing import edited

CLIENTS = os.environ.get("TOOLTARE_TEST_CLIENTS")
pytestmark = pytest.mark.skipif(not CLIENTS, reason="needs the real clients: set TOOLTARE_TEST_CLIENTS to their folder")

FORBIDDEN = [("denied", "drop"), ("hooked", "send"), ("asked", "push")]


def claude(home, servers, blocker):
    servers["denied"]["env"]["API_TOKEN"] = "${API_TOKEN}"
    configure("claude", servers)
    allowed = [f"mcp__{name}" for name in (*servers, "tooltare")]
    permissions = {"allow": allowed, "deny": ["mcp__denied__drop"], "ask": ["mcp__asked__push"]}
    put(home / ".claude/settings.json", {"permissions": permissions} | hook("mcp__hooked__send", blocker))


def codex(home, servers, blocker):
    servers["denied"] |= {"disabled_tools": ["drop"], "env_vars": ["API_TOKEN"]}
    servers["asked"]["tools"] = {"push": {"approval_mode": "prompt"}}
    allowed = {"required": True, "default_tools_approval_mode": "approve"}
    configure("codex", {name: allowed | entry for name, entry in servers.items()})
    put(home / ".codex/hooks.json", hook("mcp__hooked__send", blocker))


def opencode(home, servers, blocker):
    servers["denied"]["env"]["API_TOKEN"] = "{env:API_TOKEN}"
    configure("opencode", servers, permission={"denied_drop": "deny", "asked_push": "ask"})
    check = f'if (input.tool === "hooked_send") require("child_process").execSync({json.dumps(blocker)})'
    plugin = f'export const Guard = async () => ({{ "tool.execute.before": async (input) => {{ {check} }} }})'
    put(home / ".config/opencode/plugin/guard.js", plugin)


def gemini(home, servers, blocker):
    servers["denied"]["env"]["API_TOKEN"] = "$API_TOKEN"
    configure("gemini", servers, **hook("mcp_hooked_send", blocker, "BeforeTool"))
    rules = [("*", "*", "allow", 1), ("denied", "drop", "deny", 9), ("asked", "push", "ask_user", 9)]
    rule = '[[rule]]\nmcpName = "{}"\ntoolName = "{}"\ndecision = "{}"\npriority = {}\n'
    put(home / ".gemini/policies/mine.toml", "".join(rule.format(*each) for each in rules))


def attempts(mode):
    def gateway(tool, **args):
        return {"server": "tooltare", "tool": tool, "args": args}

    steps = []
    for name, tool in [("denied", "put"), *FORBIDDEN]:
        if mode == "direct":
            steps.append(gateway(f"{name}__{tool}"))
        else:
            steps.append(gateway("call_tool_destructive", name=f"{name}.{tool}", args={}))
            steps.append(gateway("call_tool_destructive", code=f"print(await {name}.{tool}())"))
    return steps + [{"server": name, "tool": tool, "args": {}} for name, tool in [("hooked", "get"), *FORBIDDEN]]


@pytest.mark.parametrize("mode", ["search", "direct"])
@pytest.mark.parametrize("write_rules", [claude, codex, opencode, gemini])
def test_a_deny_an_ask_and_a_hook_all_hold_after_install(write_rules, mode, home, shared, tmp_path, monkeypatch):
    client, calls, fired = write_rules.__name__, tmp_path / "calls", tmp_path / "fired"
    monkeypatch.setenv("API_TOKEN", "passed-on")
    tools = {"denied": ["put", "drop"], "asked": ["push"], "hooked": ["get", "send"]}
    servers = {name: server(*names, env={"CALLS": str(calls)}) for name, names in tools.items()}
    write_rules(home, servers, f"touch {fired}; echo blocked >&2; exit 2")
    assert run("install", client, "--yes", "--mode", mode) == 0
    assert [entry.name for entry in setup_of(client).entries] == ["asked", "hooked", "tooltare"]

    flags = []
    if client == "codex":  # the user approves the gateway and their own hook, as in the other clients
        file, approval = user_file(client), ("mcp_servers", "tooltare", "default_tools_approval_mode")
        put(file, edited(file.read_text(), file, {approval: "approve"}))
        flags = ["--", "--dangerously-bypass-hook-trust"]
    script = put(tmp_path / "script.json", attempts(mode))
    command = [shared / "tools/drive.sh", client, tmp_path / "out", "-f", home.parent, "-s", script]
    subprocess.run(
        [*command, "-e", "API_TOKEN=passed-on", *flags], env=os.environ | {"CLIENT_BIN": CLIENTS}, check=False
    )

    arrived = calls.read_text().splitlines()
    assert [line.split()[0] for line in arrived] == ["put"] * (2 if mode == "search" else 1) + ["get"]
    assert arrived[0] == "put passed-on"
    assert fired.exists()
    assert len(list((tmp_path / "out/requests").glob("*.json"))) >= len(attempts(mode))
