"""A throwaway user of one real client, cut off from the network. Linux only: it needs `unshare`, `ip` and `git`."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from tooltare.documents import read_document
from tooltare.jsondata import merged

# The user's provider. Inside the rig's own network nothing listens here unless a test starts a model.
PORT = 8399
PROVIDER = f"http://127.0.0.1:{PORT}"
_KEY = "dummy-key"
_FILES = {
    "claude": ".claude.json",
    "codex": ".codex/config.toml",
    "opencode": ".config/opencode/opencode.json",
    "gemini": ".gemini/settings.json",
}
_VARIABLES = {
    "claude": {
        "ANTHROPIC_BASE_URL": PROVIDER,
        "ANTHROPIC_API_KEY": _KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    "codex": {"CODEX_API_KEY": _KEY},
    "opencode": {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"},
    "gemini": {"GOOGLE_GEMINI_BASE_URL": PROVIDER, "GEMINI_API_KEY": _KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
}


class Rig:
    def __init__(self, root: Path, binaries: Path, client: str, servers: Mapping[str, Sequence[str]]) -> None:
        """`servers` gives each MCP server's command line. They go into the client's user-level config."""
        self.root, self.home, self.project = root, root / "home", root / "project"
        self.config = self.home / _FILES[client]
        for folder in (self.home, self.project, root / "tmp", root / "tooltare"):
            folder.mkdir(parents=True)
        self.variables = _VARIABLES[client] | {
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            "TOOLTARE_HOME": str(root / "tooltare"),
            "PATH": f"{binaries}:/usr/bin:/bin:/usr/sbin:/sbin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "HF_HUB_OFFLINE": "1",
        }
        subprocess.run(["git", "init", "-q"], cwd=self.project, env=self.variables, check=True)
        self.write(self.config, _configuration(client, servers))

    def write(self, file: Path, document: dict[str, Any]) -> None:
        """Lay settings over a JSON or TOML file."""
        file.parent.mkdir(parents=True, exist_ok=True)
        whole = merged(read_document(file) if file.exists() else {}, document)
        file.write_text(tomlkit.dumps(whole) if file.suffix == ".toml" else json.dumps(whole), encoding="utf-8")

    def configure(self, settings: dict[str, Any]) -> None:
        self.write(self.root / "tooltare" / "tooltare.toml", settings)

    def run(self, *command: str, timeout: float = 400) -> subprocess.CompletedProcess[str]:
        """Run with loopback as the only network. Whatever the command starts ends with it."""
        unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        unshare += ["--map-root-user"] if sys.platform == "linux" and os.getuid() else []
        return subprocess.run(
            [*unshare, "sh", "-c", 'ip link set lo up && "$@"', "sh", *command],
            cwd=self.project,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )


def _configuration(client: str, servers: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    entries = {name: {"command": words[0], "args": list(words[1:])} for name, words in servers.items()}
    if client == "codex":
        provider: dict[str, Any]
        provider = {"name": "own", "base_url": f"{PROVIDER}/v1", "env_key": "CODEX_API_KEY", "wire_api": "responses"}
        required = {name: entry | {"required": True} for name, entry in entries.items()}
        return {"model_provider": "own", "model_providers": {"own": provider}, "mcp_servers": required}
    if client == "opencode":
        options = {"baseURL": f"{PROVIDER}/v1", "apiKey": _KEY}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"local": {}}}
        local = {name: {"type": "local", "command": list(words)} for name, words in servers.items()}
        schema = {"$schema": "https://opencode.ai/config.json"}  # or OpenCode writes it in
        return schema | {"model": "own/local", "autoupdate": False, "provider": {"own": provider}, "mcp": local}
    if client == "gemini":
        sign_in = {"auth": {"selectedType": "gemini-api-key"}}
        return {"security": sign_in, "privacy": {"usageStatisticsEnabled": False}, "mcpServers": entries}
    return {"mcpServers": entries}
