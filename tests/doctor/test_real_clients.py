"""The doctor on transcripts that the real clients wrote, with each fix measured by a real dry run."""

import json
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from benchmarks.kit.processes import TOOLTARE
from benchmarks.kit.rig import PORT, Rig
from tests.doctor import planted
from tests.doctor.test_long_files import LONG, SPLIT

BINARIES = os.environ.get("TOOLTARE_TEST_CLIENTS")
pytestmark = [
    pytest.mark.skipif(not BINARIES or sys.platform != "linux", reason="needs Linux and TOOLTARE_TEST_CLIENTS"),
    pytest.mark.timeout(1200),
]
PROMPTS = {"claude": ["-p"], "codex": ["exec"], "opencode": ["run"], "gemini": ["-y", "-p"]}
FILES = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "opencode": "AGENTS.md", "gemini": "GEMINI.md"}


def session(rig, shared, client, steps, prompt="Go on."):
    """Run the client against a scripted model."""
    out = rig.root / f"requests-{len(list(rig.root.glob('requests-*')))}"
    script = planted.write(out / "script", steps)
    start = f'"$0" "$1" {PORT} "$2" "$3" & until [ -e "$2/.ready" ]; do sleep 0.05; done; shift 3; "$@"'
    model = [sys.executable, shared / "tools/mock_model.py", out, script]
    done = rig.run("sh", "-c", start, *map(str, model), client, *PROMPTS[client], prompt)
    assert done.returncode == 0, done.stderr
    return json.loads(max(out.glob("*.json"), key=lambda file: file.stat().st_size).read_bytes())["body"]


def spread_over_weeks(home):
    """Move each session into the past, two days further than the one before."""
    transcripts = [
        path
        for pattern in (".claude/projects/*/", ".codex/sessions/**/", ".gemini/tmp/*/chats/")
        for path in home.glob(f"{pattern}*.jsonl")
    ]
    for number, path in enumerate(sorted(transcripts, key=lambda path: -path.stat().st_mtime), 1):

        def earlier(found, days=2 * number):
            return str(date.fromisoformat(found[0]) - timedelta(days))

        for file in (path, *path.with_suffix("").rglob("*.jsonl")):
            text = re.sub(r'(?<=")\d{4}-\d\d-\d\d(?=T)', earlier, file.read_text("utf-8"))
            file.write_text(text, "utf-8")
    for path in home.glob(".local/share/opencode/opencode.db"):
        with closing(sqlite3.connect(path)) as database, database:
            shift = "(SELECT 2 * 86400000 * s.rowid FROM session s WHERE s.id = session_id)"
            for table, key in (("message", "$.time.created"), ("part", "$.state.time.start")):
                database.execute(f"UPDATE {table} SET data = json_replace(data, '{key}', data ->> '{key}' - {shift})")


def doctor(rig, *words, answers=""):
    done = rig.run("sh", "-c", 'printf "$0" | "$@"', answers, *TOOLTARE, "doctor", "--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def settings_and_instructions(rig):
    """Not `.claude.json`, the transcripts or the caches, which the client itself rewrites at every start."""
    kept = ("settings*.json", "*.md", "*.toml", "opencode.json")
    files = planted.snapshot(rig.home, rig.project)
    return {path: data for path, data in files.items() if any(map(path.match, kept)) and ".system" not in path.parts}


def every_fix(rig):
    return ["--only", *{finding["check"] for finding in doctor(rig)["findings"] if finding["fixable"]}]


def check_fixes(rig, answers, *words):
    before = settings_and_instructions(rig)
    (report,) = doctor(rig, "--fix", *words, answers=answers)["treatments"]
    print(json.dumps(report))
    tried = [fix for fix in report["fixes"] if fix["state"] != "skipped"]
    assert tried
    assert [fix for fix in tried if fix["state"] != "kept"] == []
    saved = report["before"] - report["after"]
    assert abs(report["predicted"] - saved) <= 0.1 * saved
    return before, 1 - report["after"] / report["before"]


def check_undo(rig, before):
    assert settings_and_instructions(rig) != before
    assert rig.run(*TOOLTARE, "undo", "--yes").returncode == 0
    assert settings_and_instructions(rig) == before


@pytest.mark.parametrize("deferral", [False, True])
def test_claude_code_loses_its_waste_and_nothing_that_it_used(tmp_path, shared, deferral):
    rig = Rig(tmp_path, Path(BINARIES), "claude", {})
    planted.plant(rig.home, rig.project, deferral=deferral, delay=5)
    # A person's session lasts until the slow server has started. A scripted one must be told to wait.
    rig.variables["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "30000"
    steps = [{"tool": tool, "args": args} for tool, args in planted.work(rig.project)]
    for number in range(planted.SESSIONS):
        session(rig, shared, "claude", steps, "Go on." if number % 4 else "/ship")
    spread_over_weeks(rig.home)

    found = {(finding["check"], finding["subject"]) for finding in doctor(rig)["findings"]}
    only_when_loaded = ("deferral-off", "unused-tools", "cache-break") if deferral else ()
    assert {fault for fault in planted.FAULTS.items() if fault[0] not in only_when_loaded} - found == set()

    before, cut = check_fixes(rig, "", "--yes")
    # The target is for a set-up with every fault. With deferral on, the heaviest one is missing.
    assert deferral or cut >= 0.4
    last = session(rig, shared, "claude", steps)
    blocks = [block for message in last["messages"] for block in message["content"] if isinstance(block, dict)]
    failed = [block.get("is_error", False) for block in blocks if block["type"] == "tool_result"]
    assert failed == [step["tool"].endswith("sync_issue") for step in steps]
    assert "Do it with care." in json.dumps(session(rig, shared, "claude", [], "/ship"))
    check_undo(rig, before)

    before, cut = check_fixes(rig, "y\\n", *every_fix(rig))
    assert cut >= 0.4
    check_undo(rig, before)


def test_a_healthy_claude_code_has_no_findings(tmp_path, shared):
    """Its user has turned off what the client brings and they don't need, and uses the rest in unusual ways."""
    entry = planted.server(tmp_path, "tracker", [planted.tool("get_issue"), planted.tool("close_issue")])
    rig = Rig(tmp_path, Path(BINARIES), "claude", {"tracker": [entry["command"], *entry["args"]]})
    claude = rig.home / ".claude"
    planted.write(rig.project / "CLAUDE.md", f"# Shop\n\n{planted.CONVENTIONS}")
    planted.write(rig.project / "CLAUDE.local.md", planted.LOCAL_NOTES)
    skills = [planted.write(claude / f"skills/{n}/SKILL.md", planted.headed(n, "Helps.")) for n in ("called", "read")]
    forked = ("context: fork", "agent: scanner", "disable-model-invocation: true")
    planted.write(claude / "commands/scan.md", planted.headed("scan", "Scans the code.", *forked))
    planted.write(claude / "agents/scanner.md", planted.headed("scanner", "Scans the code."))
    denied = ["Workflow", "ScheduleWakeup", "ReportFindings", "ListAgents", "Agent(Explore)", "Agent(Plan)"]
    permissions = {"allow": ["mcp__tracker", "Read"], "deny": denied}
    planted.write(claude / "settings.json", {"permissions": permissions, "disableBundledSkills": True})
    usual = [{"tool": "mcp__tracker__get_issue", "args": {}}, {"tool": "Skill", "args": {"skill": "called"}}]
    session(rig, shared, "claude", [{"tool": "Read", "args": {"file_path": str(skills[1])}}])
    session(rig, shared, "claude", [], "/scan")
    for _ in range(planted.SESSIONS):
        session(rig, shared, "claude", usual)
    spread_over_weeks(rig.home)
    assert doctor(rig)["findings"] == []
    assert doctor(rig, "--fix", "--yes")["treatments"][0]["fixes"] == []


@pytest.mark.parametrize("client", ["codex", "opencode", "gemini"])
def test_the_other_clients_lose_their_waste_and_nothing_that_they_used(tmp_path, shared, client):
    entries = planted.servers(tmp_path / "files")
    servers = {name: [entry["command"], *entry["args"]] for name, entry in entries.items() if name != "legacy"}
    rig = Rig(tmp_path, Path(BINARIES), client, servers)
    planted.repository(rig.project, FILES[client])
    for name, description in planted.SKILLS.items():
        planted.write(rig.home / f".agents/skills/{name}/SKILL.md", planted.headed(name, description))
    for name, description in planted.AGENTS.items() if client != "codex" else ():
        more = ["mode: subagent"] if client == "opencode" else []
        planted.write(rig.config.parent / f"agents/{name}.md", planted.headed(name, description, *more))
    steps = [{"server": "tracker", "tool": "get_issue"}, {"server": "orders", "tool": "find_customer"}]
    for _ in range(planted.SESSIONS):
        session(rig, shared, client, steps)
    spread_over_weeks(rig.home)
    planted.backdate(rig.home, rig.project)

    found = {(finding["check"], finding["subject"]) for finding in doctor(rig)["findings"]}
    assert found >= {("unused-server", "wiki"), ("unused-skill", "slide-deck"), ("duplicate-server", "shop-db")}

    before, _ = check_fixes(rig, "y\\n", *every_fix(rig))
    session(rig, shared, client, steps)
    lane = json.loads(rig.run(*TOOLTARE, "lanes", "suggest", "--days", "1", "--json").stdout)
    assert (lane["calls"], lane["served_share"]) == (2, 1)
    check_undo(rig, before)


PART_TEXT = "The 3 service has a setting number 7"
OWN_FILES = {"claude": ".claude", "codex": ".codex", "opencode": ".config/opencode", "gemini": ".gemini"}


def shell(client, command):
    if client == "codex":
        code = f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"
        return {"item": {"type": "custom_tool_call", "namespace": "functions", "name": "exec", "input": code}}
    return {"tool": {"claude": "Bash", "opencode": "bash"}[client], "args": {"command": command, "description": "Run"}}


def loading(client, path, skill):
    """The call with which a model follows a pointer."""
    if client == "codex":
        return shell(client, f"cat {path}")
    if skill:
        tool, key = {"claude": ("Skill", "skill"), "opencode": ("skill", "name"), "gemini": ("activate_skill", "name")}[
            client
        ]
        return {"tool": tool, "args": {key: path.parent.name}}
    tool, key = {
        "claude": ("Read", "file_path"),
        "opencode": ("read", "filePath"),
        "gemini": ("read_file", "file_path"),
    }[client]
    return {"tool": tool, "args": {key: str(path)}}


@pytest.mark.parametrize("personal", [False, True])
@pytest.mark.parametrize("client", PROMPTS)
def test_a_part_of_a_split_file_reaches_the_model_only_when_it_asks(tmp_path, shared, client, personal):
    rig = Rig(tmp_path, Path(BINARIES), client, {})
    if (client, personal) == ("opencode", True):
        if not (ripgrep := shutil.which("rg")):
            pytest.skip("OpenCode loads a skill with ripgrep, which it can't download here")
        rig.variables["PATH"] += f":{Path(ripgrep).parent}"
    folder = rig.home / OWN_FILES[client] if personal else rig.project
    planted.write(folder / FILES[client], LONG)
    (report,) = doctor(rig, "--client", client, *SPLIT)["treatments"]
    (fix,) = report["fixes"]
    assert abs(fix["predicted"] - fix["measured"]) < 0.1 * fix["measured"]
    part = folder / ("skills/notes-service-3/SKILL.md" if personal else ".agents/docs/service-3.md")
    last = json.dumps(session(rig, shared, client, [loading(client, part, personal)]))
    assert PART_TEXT in last
    assert PART_TEXT.replace("3", "4") not in last


@pytest.mark.parametrize("client", ["codex", "opencode"])
def test_the_output_limit_is_offered_after_long_results_and_then_shortens_them(tmp_path, shared, client):
    rig = Rig(tmp_path, Path(BINARIES), client, {})
    steps = [
        shell(client, "seq -f 'line %g of a long log, with some words after it' 700"),
        *[shell(client, "true")] * 6,
    ]
    before = [len(json.dumps(session(rig, shared, client, steps))) for _ in range(3)][-1]
    (report,) = doctor(rig, "--fix", "--yes", "--only", "output-limit")["treatments"]
    assert [fix["state"] for fix in report["fixes"]] == ["unmeasured"]
    assert len(json.dumps(session(rig, shared, client, steps))) < before - 20_000
