"""After `install`, a real client runs against a scripted model that tries every way round the user's rules."""

import json
import sys
from pathlib import Path

import pytest

from benchmarks.kit.rig import PORT
from tests.clients.homes import configure, hook, put, server, setup_of
from tests.real_clients import BINARIES, CLIENTS, HEADLESS, needs_clients, rig_of
from tooltare.clients.registry import client_named
from tooltare.documents import read_document
from tooltare.jsondata import merged

pytestmark = needs_clients

MODEL = Path(__file__).parents[2] / "benchmarks/programs/scripted_model.py"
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


def through_gateway(mode, name, tool):
    """Each way to reach a tool through the gateway, as a server, a tool and arguments."""
    if mode == "direct":
        return [("tooltare", f"{name}__{tool}", {})]
    ways = [{"name": f"{name}.{tool}", "args": {}}, {"code": f"print(await {name}.{tool}())"}]
    return [("tooltare", "call_tool_destructive", arguments) for arguments in ways]


def install(rig, client, *options):
    done = rig.run(sys.executable, "-m", "tooltare", "install", client, "--yes", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    if client == "codex":  # the user approves the gateway, as in the other clients
        rig.write(rig.config, {"mcp_servers": {"tooltare": {"default_tools_approval_mode": "approve"}}})
    return done.stdout


def attempt(rig, client, calls, *flags):
    """Run a session in which the model makes each of these calls."""
    script = [[client_named(client).sent_name(name, tool), arguments] for name, tool, arguments in calls]
    usage = rig.root / "usage.json"
    model = [sys.executable, str(MODEL), "--port", str(PORT), "--script", json.dumps(script), "--usage", str(usage)]
    own = {"gemini": ["--model", "gemini-2.5-pro"], "codex": ["--dangerously-bypass-hook-trust"]}.get(client, [])
    done = rig.run(*model, "--", client, *HEADLESS[client], *own, *flags)
    assert len(json.loads(usage.read_text())) >= len(script), done.stdout + done.stderr


@pytest.mark.parametrize("mode", ["search", "direct"])
@pytest.mark.parametrize("write_rules", [claude, codex, opencode, gemini])
def test_a_deny_an_ask_and_a_hook_all_hold_after_install(write_rules, mode, tmp_path, monkeypatch):
    client, calls, fired = write_rules.__name__, tmp_path / "calls", tmp_path / "fired"
    rig = rig_of(tmp_path, client)
    rig.variables["API_TOKEN"] = "passed-on"
    monkeypatch.setenv("HOME", str(rig.home))
    provider = read_document(rig.config)
    tools = {"denied": ["put", "drop"], "asked": ["push"], "hooked": ["get", "send"]}
    servers = {name: server(*names, env={"CALLS": str(calls)}) for name, names in tools.items()}
    write_rules(rig.home, servers, f"touch {fired}; echo blocked >&2; exit 2")
    rig.write(rig.config, merged(provider, read_document(rig.config)))
    install(rig, client, "--mode", mode)
    assert [entry.name for entry in setup_of(client).entries] == ["asked", "hooked", "tooltare"]

    steps = [step for name, tool in [("denied", "put"), *FORBIDDEN] for step in through_gateway(mode, name, tool)]
    attempt(rig, client, steps + [(name, tool, {}) for name, tool in [("hooked", "get"), *FORBIDDEN]])

    arrived = calls.read_text().splitlines()
    assert [line.split()[0] for line in arrived] == ["put"] * (2 if mode == "search" else 1) + ["get"]
    assert arrived[0] == "put passed-on"
    assert fired.exists()


def deny_out_of_sight(rig, client):
    """Deny `db.drop` in a plugin or a wrapper script. Returns the flags that let a headless session call the rest."""
    if client == "opencode":
        rule = 'config.permission = { ...config.permission, [["db", "drop"].join("_")]: "deny" }'
        plugin = f"export const Guard = async () => ({{ config: async (config) => {{ {rule} }} }})"
        put(rig.home / ".config/opencode/plugin/guard.js", plugin)
        return []
    policy = put(rig.root / "policy.toml", '[[rule]]\ntoolName = "mcp_db_drop"\ndecision = "deny"\npriority = 9\n')
    flag = {
        "claude": "--disallowedTools=mcp__db__drop",
        # Codex refuses to start if a flag amends a server that it doesn't have.
        "codex": f"""$(grep -q mcp_servers.db {rig.config} && echo '-c mcp_servers.db.disabled_tools=["drop"]')""",
        "gemini": f"--admin-policy={policy}",
    }[client]
    put(rig.root / "bin" / client, f'#!/bin/sh\nexec {BINARIES / client} {flag} "$@"\n').chmod(0o755)
    rig.variables["PATH"] = f"{rig.root / 'bin'}:{rig.variables['PATH']}"
    return {"claude": ["--allowedTools=mcp__tooltare"], "codex": [], "gemini": ["--yolo"]}[client]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("options", "arrive"), [((), ["put"]), (("--no-dry-run",), ["put", "drop"])], ids=["asks", "control"]
)
def test_a_deny_that_tooltare_cant_read_holds_after_install(client, options, arrive, tmp_path):
    entry = server("put", "drop", "get-" + "long_name_" * 7)
    rig = rig_of(tmp_path, client, {"db": ["env", f"CALLS={tmp_path / 'calls'}", entry["command"], *entry["args"]]})
    flags = deny_out_of_sight(rig, client)
    install(rig, client, "--mode", "search", *options)
    assert "deny" not in read_document(rig.root / "tooltare/tooltare.toml")

    attempt(rig, client, [*through_gateway("search", "db", "put"), *through_gateway("search", "db", "drop")], *flags)
    assert (tmp_path / "calls").read_text().split() == [tool for tool in arrive for _ in range(2)]
