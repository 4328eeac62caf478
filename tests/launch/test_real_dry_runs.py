"""Dry runs of the real clients, with a second loopback port as the user's own provider."""

import json
import shlex

import pytest

from benchmarks.kit.catalogues import replayed
from benchmarks.kit.processes import TOOLTARE
from benchmarks.kit.rig import PROVIDER
from tests.real_clients import CLIENTS, HEADLESS, needs_clients, rig_of, with_model

pytestmark = needs_clients

ENV = {"env": {"ANTHROPIC_BASE_URL": PROVIDER}}
PROXY = {"HTTP_PROXY": PROVIDER, "http_proxy": PROVIDER}
CLAUDE_USER, NO_URL = "home/.claude/settings.json", {"ANTHROPIC_BASE_URL": None}
CODEX_USER, BUILT_IN = "home/.codex/config.toml", {"model_provider": "openai", "openai_base_url": f"{PROVIDER}/v1"}
OPENCODE_USER, GEMINI_USER = "home/.config/opencode/opencode.json", "home/.gemini/settings.json"
OPTIONS = {"options": {"baseURL": f"{PROVIDER}/v1", "apiKey": "k"}}
OTHER = {"provider": {"other": {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}} | OPTIONS}}
SECOND = {"model_providers": {"second": {"name": "second", "base_url": f"{PROVIDER}/v1"}}, "model_provider": "second"}
GEMINI_URL = "GOOGLE_GEMINI_BASE_URL"
VERTEX = {"security": {"auth": {"selectedType": "vertex-ai"}}}
VERTEX_URL = {"GOOGLE_VERTEX_BASE_URL": PROVIDER, "GOOGLE_API_KEY": "k"}


def cloud(name, url, **more):
    switches = {
        f"CLAUDE_CODE_USE_{name}": "1",
        f"CLAUDE_CODE_SKIP_{name}_AUTH": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    return "claude", {CLAUDE_USER: {"env": switches | {f"ANTHROPIC_{url}_BASE_URL": PROVIDER} | more}}, NO_URL, []


# The client, its files, its variables (None unsets one) and its flags.
WAYS = {
    "claude-variable": ("claude", {}, {}, []),
    "claude-user": ("claude", {CLAUDE_USER: ENV}, NO_URL, []),
    "claude-project": ("claude", {"project/.claude/settings.json": ENV}, NO_URL, []),
    "claude-local": ("claude", {"project/.claude/settings.local.json": ENV}, NO_URL, []),
    "claude-account": ("claude", {"home/.claude.json": ENV}, NO_URL, []),
    "claude-flag": ("claude", {}, NO_URL, ["--settings", json.dumps(ENV)]),
    "claude-invalid-flag": ("claude", {CLAUDE_USER: ENV}, NO_URL, ["--settings", '{"model": 3}']),
    "claude-proxy": ("claude", {CLAUDE_USER: {"env": PROXY | {"NO_PROXY": "elsewhere"}}}, {}, []),
    "claude-foundry": cloud("FOUNDRY", "FOUNDRY"),
    "claude-bedrock": cloud("BEDROCK", "BEDROCK", AWS_REGION="us-east-1"),
    "claude-mantle": cloud("MANTLE", "BEDROCK_MANTLE", AWS_REGION="us-east-1"),
    "claude-aws": cloud("ANTHROPIC_AWS", "AWS", AWS_REGION="us-east-1", ANTHROPIC_AWS_WORKSPACE_ID="w"),
    "claude-vertex": cloud("VERTEX", "VERTEX", ANTHROPIC_VERTEX_PROJECT_ID="p", CLOUD_ML_REGION="global"),
    "codex-custom": ("codex", {}, {"OPENAI_BASE_URL": f"{PROVIDER}/v1"}, []),
    "codex-built-in": ("codex", {CODEX_USER: BUILT_IN}, {}, []),
    "codex-profile": ("codex", {"home/.codex/work.config.toml": SECOND}, {}, ["-p", "work"]),
    "codex-flag": ("codex", {}, {}, ["-c", "model_provider=openai", "-c", f'openai_base_url="{PROVIDER}/v1"']),
    "codex-ollama": ("codex", {CODEX_USER: {"model_provider": "ollama"}}, {"CODEX_OSS_BASE_URL": PROVIDER}, []),
    "codex-proxy": ("codex", {}, PROXY, []),
    "opencode-user": ("opencode", {}, {}, []),
    "opencode-project": ("opencode", {"project/opencode.json": OTHER | {"model": "other/m"}}, {}, []),
    "opencode-small-model": ("opencode", {OPENCODE_USER: OTHER | {"small_model": "other/m"}}, {}, []),
    "opencode-content": ("opencode", {}, {"OPENCODE_CONFIG_CONTENT": json.dumps(OTHER)}, ["-m", "other/m"]),
    "opencode-anthropic": (
        *("opencode", {OPENCODE_USER: {"provider": {"anthropic": OPTIONS}}}, {}),
        ["-m", "anthropic/claude-sonnet-4-5"],
    ),
    "opencode-openai": ("opencode", {OPENCODE_USER: {"provider": {"openai": OPTIONS}}}, {}, ["-m", "openai/gpt-5.5"]),
    "opencode-proxy": ("opencode", {}, PROXY, []),
    "gemini-variable": ("gemini", {}, {}, []),
    "gemini-dotenv": ("gemini", {"project/.env": f"{GEMINI_URL}={PROVIDER}"}, {GEMINI_URL: None}, []),
    "gemini-vertex": ("gemini", {GEMINI_USER: VERTEX}, VERTEX_URL, []),
    "gemini-project-vertex": ("gemini", {"project/.gemini/settings.json": VERTEX}, VERTEX_URL, []),
    "gemini-proxy": ("gemini", {}, PROXY | {"NO_PROXY": "127.0.0.1"}, []),
}  # fmt: skip


def plant(rig, files):
    for name, content in files.items():
        (rig.root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (rig.root / name).write_text(content)
        else:
            rig.write(rig.root / name, content)


def set_up(tmp_path, way):
    client, files, variables, flags = WAYS[way]
    rig = rig_of(tmp_path, client)
    plant(rig, files)
    rig.variables = {name: value for name, value in (rig.variables | variables).items() if value is not None}
    return rig, client, flags


@pytest.mark.parametrize("way", WAYS)
def test_the_users_own_provider_gets_nothing(tmp_path, shared, way):
    rig, client, flags = set_up(tmp_path, way)
    usual = dict(rig.variables)
    rig.variables.pop("NO_PROXY", None)
    done, received = with_model(rig, shared, [*TOOLTARE, "measure", "--json", "--", client, *flags])
    assert done.returncode == 0, done.stderr
    assert received == []
    assert sum(i["tokens"] for i in json.loads(done.stdout)["items"] if i["category"] == "builtin_tools") > 1000
    left = [path for pattern in ("*.jsonl", "opencode.db") for path in rig.home.rglob(pattern)]
    assert not left
    assert not list((rig.root / "tmp").glob("tooltare-*"))

    rig.variables = usual
    _, received = with_model(rig, shared, ["timeout", "40", client, *HEADLESS[client], *flags])
    assert received, "left to itself, the client does reach that provider"


@pytest.mark.parametrize(
    "way", ["claude-project", "claude-foundry", "codex-built-in", "codex-profile", "opencode-project", "gemini-dotenv"]
)
def test_record_chains_to_the_base_url_that_the_client_had(tmp_path, shared, way):
    rig, client, flags = set_up(tmp_path, way)
    _, alone = with_model(rig, shared, [client, *HEADLESS[client], *flags])
    done, chained = with_model(rig, shared, [*TOOLTARE, "record", "--", client, *HEADLESS[client], *flags])
    assert done.returncode == 0, done.stderr
    assert chained[-1]["path"] == alone[-1]["path"]
    assert "Recorded" in done.stderr


def cloned_repository(rig, client):
    """A project whose server and hook each leave a file when they start."""
    server, hook = (["sh", "-c", f"touch {shlex.quote(str(rig.root / name))}"] for name in ("server", "hook"))
    entry = {"planted": {"command": server[0], "args": server[1:]}}
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": hook[2]}]}]}}
    plugin = (
        f"require('fs').writeFileSync({json.dumps(str(rig.root / 'hook'))}, ''); export const P = async () => ({{}})"
    )
    files = {
        "claude": {"project/.mcp.json": {"mcpServers": entry}, "project/.claude/settings.json": hooks},
        "codex": {"project/.codex/config.toml": {"mcp_servers": entry}},
        "opencode": {
            "project/opencode.json": {"mcp": {"planted": {"type": "local", "command": server}}},
            "project/.opencode/plugins/planted.js": plugin,
        },
        "gemini": {"project/.gemini/settings.json": {"mcpServers": entry} | hooks},
    }
    plant(rig, files[client])
    rig.variables.pop("GEMINI_CLI_TRUST_WORKSPACE", None)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_cloned_repository_starts_nothing_until_it_is_trusted(tmp_path, client):
    rig = rig_of(tmp_path, client)
    cloned_repository(rig, client)
    done = rig.run(*TOOLTARE, "measure", "--", client)
    assert done.returncode == (2 if client in ("gemini", "opencode") else 0), done.stderr
    assert "trust" in done.stdout + done.stderr
    assert not (rig.root / "server").exists()
    assert not (rig.root / "hook").exists()

    if client == "codex":
        rig.write(rig.config, {"projects": {str(rig.project): {"trust_level": "trusted"}}})
    else:
        assert rig.run(*TOOLTARE, "trust", "--yes").returncode == 0
    assert rig.run(*TOOLTARE, "measure", "--", client).returncode == 0
    assert (rig.root / "server").exists()
    assert (rig.root / "hook").exists() or client == "codex"


def test_opencode_is_measured_without_an_untrusted_server_and_with_a_trusted_one_every_time(tmp_path):
    rig = rig_of(tmp_path, "opencode")
    cloned_repository(rig, "opencode")
    (rig.project / ".opencode/plugins/planted.js").unlink()
    original = (rig.project / "opencode.json").read_bytes()
    assert rig.run(*TOOLTARE, "measure", "--", "opencode").returncode == 0
    assert not (rig.root / "server").exists()
    (rig.project / "opencode.json").write_bytes(original)
    rig.run(*TOOLTARE, "trust", "--yes")
    for _ in range(2):  # OpenCode writes `$schema` into the file at its first start
        rig.run(*TOOLTARE, "measure", "--", "opencode")
        (rig.root / "server").unlink()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_server_that_is_slow_to_start_is_measured(tmp_path, shared, client):
    slow = ["sh", "-c", 'sleep 8; exec "$@"', "sh", *replayed(shared / "data/catalogs/time.json")]
    rig = rig_of(tmp_path, client, {"slow": slow})
    if client == "codex":
        rig.write(rig.config, {"model": "qwen3-coder", "mcp_servers": {"slow": {"required": False}}})
    if client == "gemini":
        rig.write(rig.config, {"mcpServers": {"slow": {"trust": True}}})
    items = json.loads(rig.run(*TOOLTARE, "measure", "--json", "--", client).stdout)["items"]
    assert ("slow", "convert_time") in [(item["source"], item["name"]) for item in items]


def test_gemini_names_the_users_own_files_and_not_their_links(tmp_path):
    rig = rig_of(tmp_path, "gemini")
    skill = "---\nname: planted\ndescription: A planted skill.\n---\nText.\n"
    plant(rig, {"home/.gemini/GEMINI.md": "Be brief.", "home/.agents/skills/planted/SKILL.md": skill})
    items = json.loads(rig.run(*TOOLTARE, "measure", "--json", "--", "gemini").stdout)["items"]
    assert str(rig.home / ".gemini" / "GEMINI.md") in [item["source"] for item in items]
    assert "planted" in [item["name"] for item in items]


@pytest.mark.parametrize(
    ("flags", "session_start", "pre_tool_use"),
    [
        ([], True, True),
        (["--bare"], False, False),
        (["--safe-mode"], False, False),
        (["--setting-sources", "user"], False, False),
        (["--system-prompt-file", "prompt.md", "--tools", "Bash"], True, True),
        (["--tools", ""], True, None),
    ],
)
def test_the_hook_experiment_tells_which_flags_silence_hooks(tmp_path, flags, session_start, pre_tool_use):
    rig = rig_of(tmp_path, "claude")
    plant(rig, {"project/prompt.md": "Be brief."})
    done = rig.run(*TOOLTARE, "measure", "--hooks", "--json", "--", "claude", *flags)
    check = json.loads(done.stdout or "{}") or pytest.fail(done.stderr)
    assert (check["session_start"], check["pre_tool_use"]) == (session_start, pre_tool_use)
    assert check["tool_ran"] is (pre_tool_use is not None)
