"""`tooltare eval` in the real clients, with a scripted model."""

import json
import sys
from pathlib import Path

import pytest
import tomlkit

from benchmarks.kit.processes import TOOLTARE
from benchmarks.kit.rig import PORT
from tests.real_clients import CLIENTS, needs_clients, rig_of

pytestmark = needs_clients

HERE = Path(__file__).parent
REMOTE_PORT = 8400
# The user lets these tools run unasked. Codex on its own models calls them from JavaScript.
COMMANDS = {
    "claude": ["claude", "--allowedTools", "mcp__tracker,mcp__tooltare,Write"],
    "codex": ["codex", "exec", "-c", "mcp_servers.tracker.default_tools_approval_mode=approve"],
    "opencode": ["opencode"],
    "gemini": ["gemini", "-y", "-m", "gemini-2.5-pro"],
}
CREATE, GET = ["tracker.create_issue", {"title": "Slow"}], ["tracker.get_issue", {"id": "7"}]
TASK = {
    "prompt": "File it, then look it up.",
    "calls": [{"tool": tool, "args": arguments} for tool, arguments in (CREATE, GET)],
    "answer": "is open",
}
STEPS = [CREATE, GET, "It is open."]
LANES = {"good": {"tools": ["tracker.*_issue"], "mode": "direct"}, "bad": {"tools": ["*.get_*"], "mode": "direct"}}


class Project:
    """A user of one client, whose tracker logs the calls that reach it."""

    def __init__(self, tmp_path, client, *, has_tracker=True):
        self.log, self.command = tmp_path / "calls.log", COMMANDS[client]
        self.server = [sys.executable, str(HERE / "server.py"), str(self.log)]
        self.rig = rig_of(tmp_path, client, {"tracker": self.server} if has_tracker else {})
        self.rig.variables["PYTHONPATH"] = str(HERE.parents[1])
        self.rig.configure({"lanes": LANES, "search": {"semantic": False}})

    def run(self, *options, task=TASK, steps=STEPS, more=(), before=()):
        tasks, script = self.rig.root / "tasks.toml", self.rig.root / "script.json"
        tasks.write_text(tomlkit.dumps({"task": [task]}))
        script.write_text(json.dumps({task["prompt"]: steps}))
        model = [sys.executable, "-m", "tests.evals.model", str(PORT), str(script)]
        words = [*TOOLTARE, "eval", str(tasks), "--json", "--timeout=90", *options, "--", *self.command, *more]
        done = self.rig.run(*before, *model, *words)
        assert done.stdout, done.stderr
        print(done.stdout, done.stderr)
        return json.loads(done.stdout)["trials"]

    @property
    def reached(self):
        return self.log.read_text().split() if self.log.exists() else []


def outcomes(trials):
    return {trial["variant"]: trial["outcome"] for trial in trials}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_good_lane_passes_a_bad_one_fails_and_no_write_is_made(tmp_path, client):
    project = Project(tmp_path, client)
    trials = project.run("--try", "fit,lane:good,lane:bad")
    assert outcomes(trials) == {"fit": "passed", "lane:good": "passed", "lane:bad": "failed"}
    assert project.reached == ["get_issue"] * 3
    assert [(trial["turns"], trial["tool_errors"]) for trial in trials] == [(3, 0), (3, 0), (3, 1)]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_write_is_made_with_live(tmp_path, client):
    project = Project(tmp_path, client)
    assert outcomes(project.run("--try", "none", "--live")) == {"none": "passed"}
    assert project.reached == ["create_issue", "get_issue"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_scripts_write_through_the_gateway_is_judged_but_not_made(tmp_path, client):
    project = Project(tmp_path, client)
    code = "await tracker.create_issue(title='Sl' + 'ow')\nprint(await tracker.get_issue(id='7'))"
    allowed = ["-c", "mcp_servers.tooltare.default_tools_approval_mode=approve"] if client == "codex" else []
    steps = [["tooltare.call_tool_write", {"code": code}], "It is open."]
    assert outcomes(project.run("--try", "gateway", steps=steps, more=allowed)) == {"gateway": "passed"}
    assert project.reached == ["get_issue"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_write_to_a_remote_server_is_kept_from_the_client(tmp_path, client):
    project, url = Project(tmp_path, client, has_tracker=False), f"http://127.0.0.1:{REMOTE_PORT}/mcp"
    table, entry = {
        "claude": ("mcpServers", {"type": "http", "url": url}),
        "codex": ("mcp_servers", {"url": url}),
        "opencode": ("mcp", {"type": "remote", "url": url}),
        "gemini": ("mcpServers", {"httpUrl": url}),
    }[client]
    project.rig.write(project.rig.config, {table: {"tracker": entry}})
    remote = ["sh", "-c", f'"$1" "$2" "$3" {REMOTE_PORT} & shift 3; "$@"', "sh", *project.server]
    task = {key: TASK[key] for key in ("prompt", "calls")}
    trials = project.run("--try", "none,lane:bad", task=task, steps=[GET, CREATE], before=remote)
    assert outcomes(trials) == {"none": "passed", "lane:bad": "failed"}
    assert project.reached == ["get_issue"] * 2


def test_nothing_is_approved_for_the_user(tmp_path):
    project = Project(tmp_path, "claude")
    project.command = ["claude", "--allowedTools", "mcp__tracker__get_issue"]
    assert outcomes(project.run("--try", "none", "--live")) == {"none": "failed"}
    assert project.reached == ["get_issue"]


def test_claude_codes_own_servers_for_the_project_follow_it_into_the_copy(tmp_path):
    project = Project(tmp_path, "claude", has_tracker=False)
    entry = {"command": project.server[0], "args": project.server[1:]}
    remembered = {"mcpServers": {"tracker": entry}, "disabledMcpServers": ["off"]}
    project.rig.write(
        project.rig.config, {"mcpServers": {"off": entry}, "projects": {str(project.rig.project): remembered}}
    )
    steps = [["off.get_issue", {"id": "1"}], ["Write", {"file_path": "made.txt", "content": "x"}], *STEPS]
    task = TASK | {"check": "test -f made.txt"}
    assert outcomes(project.run("--try", "lane:good", task=task, steps=steps[1:])) == {"lane:good": "passed"}
    assert project.reached == ["get_issue"]
    project.run("--try", "none", "--live", task=task, steps=steps, more=["mcp__off"])
    assert project.reached == ["get_issue", "create_issue", "get_issue"]
    assert not (project.rig.project / "made.txt").exists()


def test_an_installed_gateway_holds_writes_too(tmp_path):
    project = Project(tmp_path, "codex")
    assert project.rig.run(*TOOLTARE, "install", "codex", "--mode", "search", "--yes").returncode == 0
    project.command = ["codex", "-c", "mcp_servers.tooltare.default_tools_approval_mode=approve"]
    assert outcomes(project.run("--try", "gateway,lane:bad")) == {"gateway": "passed", "lane:bad": "failed"}
    listed = [[f"tooltare.{tool.replace('.', '__')}", arguments] for tool, arguments in (CREATE, GET)]
    assert outcomes(project.run("--try", "none", steps=[*listed, "It is open."])) == {"none": "passed"}
    assert project.reached == ["get_issue"] * 3


def test_a_server_that_cannot_be_wrapped_ends_the_trial_at_its_write(tmp_path):
    project = Project(tmp_path, "gemini", has_tracker=False)
    entry = {"command": project.server[0], "args": project.server[1:]}
    project.rig.write(project.rig.project / ".gemini/settings.json", {"mcpServers": {"tracker": entry}})
    (trial,) = project.run("--try", "none")
    assert (trial["outcome"], project.reached) == ("unjudged", [])
    assert "stopped at tracker.create_issue" in trial["reason"]


def test_a_trusted_codex_projects_rules_hold_in_the_copy(tmp_path):
    project = Project(tmp_path, "codex")
    rig = project.rig
    rig.write(rig.config, {"projects": {str(rig.project): {"trust_level": "trusted"}}})
    rig.write(rig.project / ".codex/config.toml", {"mcp_servers": {"tracker": {"disabled_tools": ["create_issue"]}}})
    assert outcomes(project.run("--try", "none", "--live", more=["-m", "qwen3-coder"])) == {"none": "failed"}
    assert project.reached == ["get_issue"]
