import json
import os
from pathlib import Path

import pytest

from tests.history.past import BASE, START, Session
from tooltare.cli.main import main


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
