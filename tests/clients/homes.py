"""Each client's files in a throwaway home. Run as a script, this is a server of the tools that it is given."""

import json
import os
import sys
from pathlib import Path


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def server(*tools, **more):
    return {"command": sys.executable, "args": ["-IS", __file__, *tools], **more}


def user_file(client):
    from tooltare.clients.registry import client_named

    return client_named(client).user_file()


def setup_of(client, folder=None):
    from tooltare.clients.config.reader import read_config
    from tooltare.clients.registry import client_named

    return read_config(client_named(client), folder)


def served_to(client):
    """The settings of a gateway that is installed in a client."""
    from tooltare.clients.registry import client_named
    from tooltare.config.guard import guarded
    from tooltare.config.load import load_settings

    return guarded(load_settings(), client_named(client), Path.cwd())


def pretend_system(monkeypatch, system, registry=None):
    """`registry` maps a hive and a key, joined by a backslash, to that key's values."""
    from contextlib import nullcontext
    from types import SimpleNamespace

    def open_key(hive, key):
        if (values := (registry or {}).get(f"{hive}\\{key}")) is None:
            raise FileNotFoundError
        return nullcontext([(name, value, 1) for name, value in values.items()])

    winreg = SimpleNamespace(HKEY_CURRENT_USER="HKCU", HKEY_LOCAL_MACHINE="HKLM", OpenKey=open_key)
    winreg.QueryInfoKey, winreg.EnumValue = lambda key: (0, len(key), 0), lambda key, index: key[index]
    monkeypatch.setitem(sys.modules, "winreg", winreg)
    monkeypatch.setattr(sys, "platform", system)


def worktree(main, folder):
    """Make `folder` a linked worktree of the repository `main`, as Git lays it out."""
    record = put(main / ".git/worktrees/linked/gitdir", f"{folder / '.git'}\n").parent
    put(folder / ".git", f"gitdir: {record}\n")
    return folder


def native(client, servers, **rest):
    """The text of a client's file, from entries in the common `command`, `args` and `env` form."""
    if client == "codex":
        import tomlkit

        return "# Réglages\n" + tomlkit.dumps({**rest, "mcp_servers": servers})
    if client == "opencode":
        servers = {
            name: {"type": "local", "command": [entry["command"], *entry["args"]], "environment": entry.get("env", {})}
            for name, entry in servers.items()
        }
    if client == "mcpproxy":
        servers = [{"name": name, "protocol": "stdio", "enabled": True, **entry} for name, entry in servers.items()]
    key = {"opencode": "mcp", "vscode": "servers", "zed": "context_servers"}.get(client, "mcpServers")
    return json.dumps({key: servers, **rest}, indent=2, ensure_ascii=False) + "\n"


def configure(client, servers, **rest):
    return put(user_file(client), native(client, servers, **rest))


def hook(matcher, command="true", event="PreToolUse"):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}


def run(*words):
    """The command, in this process."""
    from tooltare.cli.main import main

    return main([str(word) for word in words])


def is_denied(settings, name):
    from tooltare.tools.rules import Rules

    return Rules(settings.deny).matches(*name.split(".", 1))


def _answer(method, params):
    if method == "initialize":
        info = {"name": "sample", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        tools = [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in sys.argv[1:]]
        asks = {"_meta": {"anthropic/requiresUserInteraction": True}}
        tools = [tool | asks if tool["name"].startswith("confirm") else tool for tool in tools]
        return {"tools": [tool | {"annotations": {"readOnlyHint": tool["name"].startswith("get")}} for tool in tools]}
    if method == "tools/call":
        with Path(os.environ["CALLS"]).open("a", encoding="utf-8") as calls:
            print(params["name"], os.environ.get("API_TOKEN", ""), file=calls)
        return {"content": [{"type": "text", "text": "done"}]}
    return None


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = _answer(request.get("method"), request.get("params"))
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
