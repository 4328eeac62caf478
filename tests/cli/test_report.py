import json
import os
from pathlib import Path

import pytest

from tests.history.past import BASE, START, Session
from tests.history.transcripts import Step, claude
from tooltare.cli.main import main
from tooltare.store.turns import FitFigures


def report(capsys, *words):
    assert main(["report", *words]) == 0
    return capsys.readouterr().out


def test_an_empty_past_says_how_to_make_one(capsys):
    assert "tooltare record" in report(capsys)
    assert json.loads(report(capsys, "--json"))["totals"]["sessions"] == 0


def test_json_holds_a_bill_that_adds_up_and_a_page_is_written_beside_it(capsys, project):
    Session(lane="coding").turn(2000)
    data = json.loads(report(capsys, "--json", "--html", "page.html", "--compare", "none", "coding"))
    assert sum(item["tokens"] for item in data["latest"]["items"]) == data["totals"]["input_tokens"] == 2000
    assert [side["totals"]["sessions"] for side in data["comparison"]] == [0, 1]
    assert "Side by side" in (project / "page.html").read_text("utf-8")


@pytest.mark.parametrize("columns", [80, 120])
def test_the_terminal_view_fits_and_a_servers_words_cannot_steer_it(capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    session = Session(lane="\x1b[2J", base=(*BASE, ("mcp_tools", "[red]x", "\x1b]0;t\x07" + "long" * 40, 900)))
    session.gateway().turn(4000).logged("search").turn(4200)
    text = report(capsys, "--compare", "none", "\x1b[2J")
    assert max(map(len, text.splitlines())) <= columns
    assert ("\x1b" in text, "[red]x" in text, "Net saving" in text) == (False, True, True)


def test_what_is_past_the_retention_limit_is_deleted_before_reporting(capsys):
    Session("old", start=START - 10 * 86_400).gateway().turn(9000).logged()
    Session("new").turn(2000)
    (Path(os.environ["TOOLTARE_HOME"]) / "tooltare.toml").write_text("[history]\nkeep_days = 7\n")
    assert json.loads(report(capsys, "--json"))["totals"]["sources"] == {"recording": 1}


def busy_past():
    """Every section has something to say, every kind has a share, and a lane has left out a tool that was needed."""
    heavy = (*BASE, ("mcp_tools", "wiki", "edit_page", 20_000))
    results = [("tool_results", "opencode", tool, 300) for tool in ("read", "grep", "bash", "webfetch", "task")]
    rest = (
        *results,
        ("tool_results", "crm", "find", 9),
        ("messages", "user", "text", 9),
        ("messages", "assistant", "tool calls", 9),
    )
    for number in range(12):
        session = Session(f"s{number}", base=heavy, start=START - number * 86_400).gateway().turn(30_000, rest=rest)
        session.logged(outcome="refused").call("", "read", None).turn(31_000, failure="call_as_text")
    Session("fitted", lane="other").turn(2000, fit=FitFigures(9000, 8000, 2000), failure="cut")
    claude([Step("Read", {"file_path": "a.py"}, "x" * 99)] * 4, START).open("a").write("damaged\n")
    (Path(os.environ["TOOLTARE_HOME"]) / "tooltare.toml").write_text('[lanes.coding]\ntools = ["crm.*"]\n')


@pytest.mark.parametrize(
    "words",
    [
        (),
        ("--compare", "none", "other"),
        ("--compare", "..2020-01-31T14:00", "2020-01-31T14:00.."),
        ("--session", "s3"),
    ],
)
@pytest.mark.parametrize("missed", [False, True])
def test_the_default_view_fits_one_screen_and_ends_with_the_next_steps(capsys, monkeypatch, words, missed):
    monkeypatch.setenv("COLUMNS", "100")
    busy_past()
    if missed:
        Session("s3-in-lane", lane="coding").turn(2000).call("wiki", "edit_page", "unknown_tool")
    lines = report(capsys, *words).splitlines()
    assert (len(lines) <= 40, max(map(len, lines)) <= 100) == (True, True), "\n".join(lines)
    assert any(line.startswith("Next steps") for line in lines[-7:])
    assert ("reached for wiki.edit_page" in " ".join(lines)) == missed


def test_where_lines_wrap_the_view_gives_up_sections_but_not_what_was_not_understood(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    busy_past()
    Session("s3-in-lane", lane="coding").turn(2000).call("wiki", "edit_page", "unknown_tool")
    text = report(capsys, "--compare", "none", "other")
    assert (text.count("\n") <= 40, "Not understood" in text, "What changed" in text) == (True, True, False)
