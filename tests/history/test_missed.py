import time

import pytest

from tests.history.transcripts import Step, ago, claude
from tooltare.edits import journal
from tooltare.edits.change import Change
from tooltare.edits.steps import FixRecord, RemovedName
from tooltare.history.missed import missed_cuts
from tooltare.history.sessions import read_sessions
from tooltare.settings import Lane, Settings

REMOVED = {
    "my-wiki": (RemovedName("server", "my-wiki"), RemovedName("tool", "my-wiki.read_page")),
    "deck": (RemovedName("skill", "deck"),),
    "Workflow": (RemovedName("builtin", "Workflow"),),
}


def missing(tool, **args):
    return Step(tool, args, f"Error: No such tool available: {tool}", True)


def missed(**lanes):
    return {cut.subject: cut for cut in missed_cuts(read_sessions(), Settings(lanes=lanes))}


@pytest.fixture
def fixed(home):
    for subject, removed in REMOVED.items():
        record = FixRecord("run", "claude", "unused", subject, removed)
        journal.apply("doctor --fix", [Change.of(home / "settings.txt", lambda text: f"{text}x")], fix=record)


@pytest.mark.parametrize(
    ("step", "subject"),
    [
        (missing("mcp__my-wiki__read_page"), "my-wiki"),
        (Step("ToolSearch", {"query": "select:mcp__my-wiki__read_page"}), "my-wiki"),
        (Step("ToolSearch", {"query": "my-wiki pages"}), "my-wiki"),
        (Step("ToolSearch", {"query": "read a page of a workflow"}), None),
        (missing("Workflow"), "Workflow"),
        (Step("Skill", {"skill": "deck"}, "Skill deck is disabled", True), "deck"),
        (Step("Read", {"file_path": "/home/me/.claude/skills/deck/SKILL.md"}), "deck"),
        (missing("mcp__crm__read_page"), None),
    ],
)
def test_reaching_for_what_a_fix_removed_names_that_fix(fixed, step, subject):
    claude([step], time.time() + 5)
    assert {name: cut.command for name, cut in missed().items()} == (
        {subject: f"tooltare undo --fix {subject}"} if subject else {}
    )


def test_a_failure_before_the_fix_or_before_the_user_restored_it_is_no_miss(fixed):
    claude([missing("Workflow")], ago(1))
    assert missed() == {}
    claude([missing("Workflow")], time.time() + 5)
    assert missed()["Workflow"].sessions == 1
    claude([("Workflow", {})], time.time() + 500)
    assert missed() == {}


def test_a_call_outside_the_lane_that_a_session_fits_names_that_lane():
    lanes = {"triage": Lane(tools=("tracker",), builtins=("files",)), "sales": Lane(tools=("crm",))}
    steps = [("mcp__tracker__get_issue", {}), missing("mcp__chat__post"), missing("Bash")]
    claude(steps, ago(1), offered={"tools": ["mcp__tracker__get_issue"]})
    assert {subject: cut.names for subject, cut in missed(**lanes).items()} == {"lane triage": ("chat.post", "Bash")}
