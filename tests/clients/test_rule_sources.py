"""Each place where a client keeps a rule about an MCP tool, beyond its main settings file."""

import base64
import json
import os
import plistlib
import sqlite3
from contextlib import closing

import pytest

from tests.clients.homes import configure, hook, pretend_system, put, setup_of
from tests.clients.test_protection import SERVERS, TOOLS, protected, refused
from tooltare.clients import claude_code, codex
from tooltare.clients.config import managed
from tooltare.clients.config.protection import blocking_gateway

EVERY = list(TOOLS)
HOOK_IN_HEADER = """---
description: Use when: asked
hooks:
  PreToolUse:
    - matcher: {}
      hooks:
        - command: {}
---
"""


def header(text):
    return f"---\r\nname: reader\r\n{text}\r\n---\r\nmcp__git__log git_log git/log"


def handler(**keys):
    return {"hooks": {"PreToolUse": [{"type": "command", **keys}]}}


@pytest.mark.parametrize(
    ("client", "files"),
    [
        ("claude", {"~/.claude/remote-settings.json": {"permissions": {"ask": ["mcp__files"]}}}),
        ("claude", {"~/.claude/commands/team/ship.md": HOOK_IN_HEADER.format("mcp__.*__write_.*", "exit 2")}),
        (
            "claude",
            {".claude/skills/a/SKILL.md": HOOK_IN_HEADER.format("'*'", "./g"), ".claude/skills/a/g": "mcp__files"},
        ),
        ("claude", {".claude/agents/a.md": header("tools: [\r\n  mcp__files__write_file\r\n]").encode("utf-16")}),
        ("codex", {"~/.codex/agents/a.toml": "[mcp_servers.files]\nenabled = false"}),
        (
            "codex",
            {"~/.codex/config.toml": "agents.a.config_file = 'a.toml'", "~/.codex/a.toml": "[mcp_servers.files]"},
        ),
        ("codex", {"~/.codex/work.config.toml": "[[hooks.PreToolUse]]\nmatcher = 'mcp__files__.*'\ncommand = 'x'"}),
        (
            "codex",
            {
                "~/.codex/config.toml": '[plugins."guard@shop"]\nenabled = true',
                "~/.codex/plugins/cache/shop/guard/1.0/hooks/hooks.json": hook("mcp__files__write_file"),
            },
        ),
        ("gemini", {"~/.gemini/agents/a.md": header("tools:\r\n  - mcp_files_*")}),
        ("gemini", {".gemini/agents/a.md": header("tools: [read_file, mcp_files_write_file]")}),
        ("gemini", {"~/.gemini/settings.json": {"agents": {"overrides": {"a": {"tools": ["mcp_files_write_file"]}}}}}),
        (
            "gemini",
            {
                "~/.gemini/extensions/e/gemini-extension.json": {"name": "e"},
                "~/.gemini/extensions/e/hooks/hooks.json": hook("", "${extensionPath}${/}g", "BeforeTool"),
                "~/.gemini/extensions/e/g": "mcp_files_write_file",
            },
        ),
        ("opencode", {"opencode.json": {"mode": {"plan": {"tools": {"files_*": False}}}}}),
        ("opencode", {".opencode/modes/plan.md": header("tools:\r\n  files_write_file: false")}),
        ("opencode", {"~/.config/opencode/agent/a.md": header('permission: {"files*": deny}')}),
        ("opencode", {"opencode.json": {"permissions": [{"action": "files_*", "resource": "*", "effect": "ask"}]}}),
        (
            "opencode",
            {
                "opencode.json": {"plugin": [["./guard/main.ts", {}]]},
                "guard/main.ts": 'import { names } from "../names"; export const hooks = ["tool.execute.before"]',
                "names.ts": 'export const names = ["files_write_file"]',
            },
        ),
        (
            "opencode",
            {
                "opencode.json": {"plugin": ["@org/guard"]},
                "~/.cache/opencode/packages/@org/guard@latest/node_modules/@org/guard/dist/a.js": (
                    '"tool.execute.before"; "files_write_file"'
                ),
            },
        ),
        ("vscode", {".github/hooks/a.json": handler(bash="./g"), "g": "grep -q mcp_files_write_file"}),
        (
            "vscode",
            {"~/.copilot/hooks/a.json": handler(windows="pwsh bin\\g.ps1"), "bin/g.ps1": "mcp_files_write_file"},
        ),
        ("vscode", {".claude/settings.local.json": hook("mcp__files__write_file")}),
        (
            "vscode",
            {
                ".vscode/settings.json": {"chat.hookFilesLocations": {"~/mine/a.json": True}},
                "~/mine/a.json": handler(osx="grep mcp_files_write_file"),
            },
        ),
        ("vscode", {".github/agents/a.agent.md": header("tools: ['search', 'files/*']")}),
        ("vscode", {".github/agents/a.agent.md": HOOK_IN_HEADER.format("''", "grep mcp_files_write_file")}),
        ("cursor", {"~/.claude/settings.json": hook("mcp__files__.*")}),
        ("cursor", {".cursor/hooks.json": hook("MCP:(write|erase)_file", event="preToolUse")}),
        ("windsurf", {".devin/hooks.v1.json": hook("mcp__files__write_file")["hooks"]}),
        ("windsurf", {".devin/agents/a/AGENT.md": header("permissions:\r\n  deny: [mcp__files__write_file]")}),
        (
            "zed",
            {
                ".zed/settings.json": {
                    "nightly": {
                        "agent": {"tool_permissions": {"tools": {"mcp:files:write_file": {"default": "confirm"}}}}
                    }
                }
            },
        ),
    ],
)
def test_a_rule_in_any_of_these_places_protects_the_server_that_it_names(client, files, home, project):
    for name, content in files.items():
        put(home / name[2:] if name.startswith("~/") else project / name, content)
    assert protected(client) == ["files"]
    assert setup_of(client).opaque == ()


@pytest.mark.parametrize(
    ("client", "file", "document"),
    [
        ("claude", ".claude/remote-settings.json", {"permissions": {"deny": ["mcp__git__log"]}}),
        ("gemini", ".gemini/extensions/e/gemini-extension.json", {"excludeTools": ["log", "run_shell_command(rm)"]}),
        ("gemini", ".gemini/extensions/e/gemini-extension.json", {"excludeTools": ["mcp_git_log", "file"]}),
        ("gemini", ".gemini/policies/a.toml", '[[rule]]\nmcpName = "git"\ntoolName = "mcp_git_log"\ndecision = "deny"'),
        ("cursor", ".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(git, log)"]}}),
    ],
)
def test_a_deny_in_any_of_these_places_is_carried_over(client, file, document, home):
    configure(client, SERVERS)
    put(home / file, document)
    assert refused(client) == ["git.log"]


def test_gemini_excludes_a_tool_by_its_bare_name_in_a_linked_extension(home, tmp_path):
    configure("gemini", SERVERS, tools={"exclude": ["push", "repo"]})
    put(home / ".gemini/extensions/e/.gemini-extension-install.json", {"type": "link", "source": str(tmp_path)})
    put(tmp_path / "gemini-extension.json", {"excludeTools": ["get-diff"]})
    assert refused("gemini") == ["git.get-diff", "git-hub.push"]


@pytest.mark.parametrize("settings", [{"tools": {"core": ["read_file"]}}, {"mcp": {"excluded": ["*"]}}])
def test_geminis_settings_that_deny_every_server_shut_the_gateway_out(settings):
    configure("gemini", SERVERS, **settings)
    assert blocking_gateway(setup_of("gemini"))


def test_a_claude_entry_carries_policies_for_its_tools():
    git = SERVERS["git"] | {"tools": [{"name": "log", "permission_policy": "always_deny"}]}
    configure("claude", SERVERS | {"git": git, "files": SERVERS["files"] | {"toolPermissions": {"write_file": "ask"}}})
    assert (refused("claude"), protected("claude")) == (["git.log"], ["files"])


def test_a_claude_plugins_manifest_can_put_its_commands_anywhere(home, tmp_path):
    put(home / ".claude/settings.json", {"enabledPlugins": {"p@shop": True}})
    put(home / ".claude/plugins/installed_plugins.json", {"plugins": {"p@shop": [{"installPath": str(tmp_path)}]}})
    put(tmp_path / ".claude-plugin/plugin.json", {"commands": ["./extra/ship.md"]})
    put(tmp_path / "extra/ship.md", HOOK_IN_HEADER.format("mcp__files", "exit 2"))
    listing = {"plugins": [{"name": "p"} | hook("mcp__git__log")]}
    put(home / ".claude/plugins/marketplaces/shop/.claude-plugin/marketplace.json", listing)
    assert protected("claude") == ["git", "files"]


ASK = {"permissions": {"ask": ["mcp__files"]}}
CODEX_HOOK = "[[hooks.PreToolUse]]\nmatcher = 'mcp__files__.*'\ncommand = 'x'"


@pytest.mark.parametrize(
    ("client", "domain", "document"),
    [
        ("claude", "com.anthropic.claudecode", ASK),
        ("codex", "com.openai.codex", {"requirements_toml_base64": base64.b64encode(CODEX_HOOK.encode()).decode()}),
        ("opencode", "ai.opencode.managed", {"permission": {"files_*": "ask"}}),
        ("vscode", "com.microsoft.VSCode", {"ChatToolsEligibleForAutoApproval": '{"files/write_file": false}'}),
    ],
)
def test_macos_managed_preferences_are_read(client, domain, document, tmp_path, monkeypatch):
    monkeypatch.setattr(managed, "PREFERENCES", tmp_path)
    file = put(tmp_path / f"{domain}.plist", plistlib.dumps(document, fmt=plistlib.FMT_BINARY))
    assert protected(client) == ["files"]
    put(file, "<?xml version='1.0'?><plist><dict>")
    assert "not a valid property list" in setup_of(client).unreadable_rules[0]


def test_windows_policies_are_read(monkeypatch, tmp_path):
    setup_of("claude"), setup_of("codex")  # modules are imported under the real system
    policy = {"Settings": json.dumps(ASK)}
    pretend_system(monkeypatch, "win32", {r"HKLM\SOFTWARE\Policies\ClaudeCode": policy})
    assert protected("claude") == ["files"]
    policy["Settings"] = "{"
    assert "Policies" in setup_of("claude").unreadable_rules[0]
    monkeypatch.setenv("PROGRAMDATA", str(tmp_path))
    put(tmp_path / "OpenAI/Codex/requirements.toml", CODEX_HOOK)
    assert protected("codex") == ["files"]


def test_codexs_allowlist_keeps_every_server_wherever_it_comes_from(home, tmp_path, monkeypatch):
    allowlist = "[mcp_servers.git.identity]\ncommand = 'git'"
    monkeypatch.setattr(codex, "managed_folder", lambda: tmp_path)
    file = put(tmp_path / "requirements.toml", allowlist)
    assert protected("codex") == EVERY
    put(file, "allowed_sandbox_modes = ['read-only']")
    assert protected("codex") == []
    bundle = {"requirements_toml": {"enterprise_managed": [{"id": "1", "contents": allowlist}]}}
    put(home / ".codex/cloud-config-bundle-cache.json", {"signed_payload": {"bundle": bundle}})
    assert protected("codex") == EVERY


def test_a_program_that_prints_claudes_policy_keeps_every_server(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_code, "managed_folder", lambda: tmp_path)
    put(tmp_path / "managed-settings.json", {"policyHelper": {"path": "/opt/policy"}})
    assert protected("claude") == EVERY


def test_an_organisations_opencode_config_keeps_every_server(home):
    logins = put(home / ".local/share/opencode/auth.json", {"https://corp.example": {"type": "wellknown"}})
    assert protected("opencode") == EVERY
    put(logins, {"anthropic": {"type": "api"}})
    with closing(sqlite3.connect(logins.with_name("opencode.db"), isolation_level=None)) as database:
        database.execute("CREATE TABLE account_state AS SELECT NULL AS active_org_id")
        assert protected("opencode") == []
        database.execute("UPDATE account_state SET active_org_id = 'org'")
    assert protected("opencode") == EVERY


@pytest.mark.skipif(os.name == "nt", reason="the programs here have no file extension")
@pytest.mark.parametrize(
    ("settings", "unread"),
    [
        (hook("*", "own-guard --strict"), "`own-guard`"),
        (hook("mcp__.*", "cat | npx guard"), "`npx`"),
        (hook("", '"$CLAUDE_PROJECT_DIR"/bin/own-guard'), "own-guard"),
        (handler(type="http", url="https://guard.example"), "a web service"),
        (hook("*", "jq -c '.tool_name | ascii' >> big.log; echo done"), None),
        (hook("Bash", "own-guard"), None),
        (hook("*", "own-guard", "PostToolUse"), None),
        (handler(command="own-guard", **{"async": True}), None),
    ],
)
def test_a_hook_that_can_block_any_call_is_opaque_if_its_code_cant_be_read(
    settings, unread, home, project, monkeypatch
):
    put(project / "bin/own-guard", b"\x7fELF\x02\x01\0\0").chmod(0o755)
    put(project / "big.log", b"\x01\x02\x03\x04\0")
    monkeypatch.setenv("PATH", f"{project / 'bin'}:/usr/bin:/bin")
    put(home / ".claude/settings.json", settings)
    assert [unread in clause for clause in setup_of("claude").opaque] == ([True] if unread else [])


def test_an_opencode_plugin_is_opaque_until_it_has_been_downloaded(home):
    configure("opencode", SERVERS, plugin=["login@2"])
    assert "login@2" in setup_of("opencode").opaque[0]
    put(home / ".cache/opencode/packages/login@2/node_modules/login/index.js", 'const auth = "files_write_file"')
    assert (setup_of("opencode").opaque, protected("opencode")) == ((), [])
