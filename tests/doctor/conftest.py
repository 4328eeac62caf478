import io
import json
import sys

import pytest

from tests.doctor import planted
from tests.history.transcripts import Step, ago, claude
from tooltare.cli.main import main
from tooltare.doctor import fixing
from tooltare.doctor.run import DoctorRun

WORKFLOW = {"name": "Workflow", "description": "Run a script that directs many agents. " * 40, "input_schema": {}}
OFFERED = {
    "tools": [
        *(f"mcp__tracker__{name}" for name in planted.TRACKER),
        *(f"mcp__{name}__any" for name in ("orders", "shop-db", "wiki")),
    ],
    "skills": [*planted.SKILLS, "charts:bar-chart", "charts:heat-map"],
    "agents": list(planted.AGENTS),
}


@pytest.fixture
def wasteful(home, project):
    """The planted home, with sessions in Claude Code's format."""
    planted.plant(home, project)
    results = {"Read": "x" * 2400, "mcp__orders__export_orders": "x" * 30_000}
    steps = [Step(t, args, results.get(t, "ok"), t.endswith("sync_issue")) for t, args in planted.work(project)]
    details = {"offered": OFFERED, "hooks": [("PreToolUse", planted.SLOW_HOOK, 1200)], "tools": [WORKFLOW]}
    for number in range(planted.SESSIONS):
        claude(steps, ago(2 * number + 1), typed=["ship"] if number % 4 == 0 else [], changing=number < 2, **details)


@pytest.fixture
def doctor(capsys, monkeypatch):
    """Run the command where no client is installed."""
    monkeypatch.setattr(fixing, "find_program", lambda _: None)

    def run(*words, answers=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answers))
        capsys.readouterr()
        assert main(["doctor", "--json", *words]) == 0
        printed = capsys.readouterr()
        return json.loads(printed.out) | {"stderr": printed.err}

    return run


@pytest.fixture
def findings():
    """Run the checks, and give the findings of one of them by subject, or of all by check and subject."""

    def run(check=None):
        found = DoctorRun(90).findings()
        return {f.subject if check else (f.check, f.subject): f for f in found if check in (None, f.check)}

    return run
