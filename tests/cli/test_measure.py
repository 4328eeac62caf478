import json
import re
import sys

import pytest

from tests.clients import sent
from tooltare.cli.main import main
from tooltare.measure.advisor import FIT_KEEPS
from tooltare.tools.search.finder import Finder


@pytest.fixture
def measure(project, capsys):
    bodies = {"full": sent.claude(), "lean": sent.claude(notices=sent.CLAUDE_NOTICES[:3]), "local": sent.opencode()}
    for name, body in bodies.items():
        (project / name).write_text(json.dumps(body), encoding="utf-8")

    def run(*words):
        return main(["measure", *map(str, words)]), *capsys.readouterr()

    return run


def test_the_view_fits_one_screen_and_writes_out_the_subtraction(measure):
    budget = json.loads(measure("full", "--json")[1])["budget"]
    code, out, _ = measure("full")
    assert code == 0
    assert len(out.splitlines()) <= 25
    assert max(map(len, out.splitlines())) <= 80
    assert f"200,000 ceiling - 32,000 reserved - {budget['base']:,} base = {budget['left']:,}" in out
    assert "(counted)" in out


def test_all_lists_every_item(measure):
    assert "kit:lint" in measure("full", "--all")[1].partition("Item ")[2]


def test_an_unknown_model_asks_for_its_ceiling(measure):
    assert "--ceiling" in measure("local")[1]
    budget = json.loads(measure("local", "--ceiling", "32k", "--reserve", "4,000", "--json")[1])["budget"]
    assert (budget["ceiling"], budget["reserved"]) == (32_000, 4000)


def test_another_model_is_counted_with_its_own_tokenizer(measure):
    old, new = (
        json.loads(measure("full", "--model", name, "--json")[1]) for name in ("claude-opus-4-6", "claude-opus-4-7")
    )
    assert (new["model"], new["total_tokens"] > old["total_tokens"] * 1.2) == ("claude-opus-4-7", True)


def test_max_tokens_fails_one_token_past_the_limit(measure):
    total = json.loads(measure("full", "--json")[1])["total_tokens"]
    assert measure("full", "--max-tokens", total)[0] == 0
    code, out, err = measure("full", "--max-tokens", total - 1, "--json")
    assert (code, json.loads(out)["total_tokens"], "1 over the limit" in err) == (1, total, True)


def test_a_comparison_names_what_went_and_says_when_nothing_was_saved(measure):
    document = json.loads(measure("--compare", "full", "lean", "--json")[1])
    assert document["total_tokens"] < document["before"]["total_tokens"]
    assert [change["after"] for change in document["changes"] if change["name"] == "deploy"] == [0]
    assert "fewer" in measure("--compare", "full", "lean")[1]
    assert "no saving" in measure("--compare", "lean", "full")[1]


def test_html_is_written_beside_the_view(measure, project):
    assert measure("full", "--html", "bill.html")[0] == 0
    assert "kit:lint" in (project / "bill.html").read_text(encoding="utf-8")


def test_the_users_own_config_tells_where_a_servers_name_ends(measure, project):
    (project / "opencode.json").write_text('{"mcp": {"my": {"type": "local", "command": ["x"]}}}', encoding="utf-8")
    items = json.loads(measure("local", "--json")[1])["items"]
    assert {item["source"] for item in items if item["category"] == "mcp_tools"} == {"my", "web_docs"}


def test_a_name_from_a_request_cannot_steer_the_terminal(measure, project):
    body = {"model": "m\x1b[2J", "messages": [], "tools": [{"name": "[red]\x1b]0;x\x07", "input_schema": {}}]}
    (project / "odd").write_text(json.dumps(body), encoding="utf-8")
    out = measure("odd")[1]
    assert "\x1b" not in out
    assert "[red]" in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.json"], "Can't read missing.json"),
        (["claude"], "measure -- claude"),
        (["--compare", "full"], "two files"),
        (["full", "--", "claude"], "not both"),
        (["full", "--lane", "coding"], "--lane coding -- claude"),
        (["full", "--ceiling", "lots"], "not a whole number"),
        (["full", "--ceiling", "0"], "at least 1"),
        (["full", "--tokenizer", "full"], "not a tokenizer.json"),
    ],
)
def test_a_mistake_gets_one_line(measure, words, message):
    code, out, err = measure(*words)
    assert (code, out, err.count("\n"), message in err) == (2, "", 1, True)


def test_a_log_on_stdin_is_read_past_a_bad_line(cli):
    done = cli("measure", "--json", stdin=f"{{broken\n{json.dumps({'body': sent.codex()})}\n")
    assert (done.returncode, json.loads(done.stdout)["client"], "line 1" in done.stderr) == (0, "codex", True)


AGENT = """
import json, os, urllib.request
body = {"model": "gpt-4o", "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]}
address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
urllib.request.urlopen(urllib.request.Request(address, json.dumps(body).encode(), {"content-type": "application/json"}))
"""


def test_a_command_is_measured_by_what_it_sends_and_labelled_headless(cli):
    done = cli("measure", "--json", "--", sys.executable, "-c", AGENT)
    document = json.loads(done.stdout)
    assert (document["model"], document["origin"].endswith("headless")) == ("gpt-4o", True)
    assert [item["tokens"] for item in document["items"] if item["category"] == "system"] == [3]


def test_a_reported_total_is_not_compared_with_a_count(measure, project):
    row = {"request": sent.claude(), "usage": {"input_tokens": 90_000}}
    (project / "logged").write_text(json.dumps(row), encoding="utf-8")
    assert "The items and the base are counted" in measure("logged")[1]
    document = json.loads(measure("--compare", "logged", "full", "--json")[1])
    assert (document["before"]["basis"], document["changes"]) == ("counted", [])


def test_the_words_around_a_list_are_named_as_such(measure):
    out = measure("full", "--all")[1]
    assert ("text that introduces the list" in out, "(listing)" in out) == (True, False)


def heavy_request(project, tools=120, result=""):
    listed = [
        {"type": "function", "function": {"name": f"shop__tool{n}", "description": f"Does job {n}. " * 30}}
        for n in range(tools)
    ]
    call = {"id": "1", "type": "function", "function": {"name": "shop__tool1", "arguments": "{}"}}
    messages = [{"role": "user", "content": "Hello."}]
    if result:
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ]
    body = {"model": "qwen3-coder", "max_tokens": 1000, "tools": listed, "messages": messages}
    (project / "heavy").write_text(json.dumps(body), encoding="utf-8")
    return "heavy"


def test_the_fit_step_searches_no_tools_and_promises_about_the_cut_that_fit_shows(measure, project, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(Finder, "rank")
        (step, *_) = json.loads(measure(heavy_request(project), "--json")[1])["next_steps"]
    fitted = json.loads(measure("heavy", "--fit", "--json")[1])
    assert step["command"].startswith("tooltare fit --upstream")
    cut = fitted["before"]["total_tokens"] - fitted["total_tokens"]
    assert 15_000 < cut - FIT_KEEPS <= step["tokens"] <= cut == fitted["next_steps"][0]["tokens"]


@pytest.mark.parametrize(
    ("tools", "result", "subject"), [(120, "", "The base alone"), (3, "row " * 9000, "This request")]
)
def test_a_request_over_its_ceiling_is_called_that_and_fit_is_offered(measure, project, tools, result, subject):
    words = (heavy_request(project, tools, result), "--ceiling", 8000)
    document, out = json.loads(measure(*words, "--json")[1]), measure(*words)[1]
    assert document["over_ceiling"] == document["total_tokens"] + 1000 - 8000 > 0
    assert re.search(
        f"{subject} is [\\d,]+ tokens over the ceiling. To fit, it needs {document['over_ceiling']:,} fewer", out
    )
    assert "= -" not in out and "tooltare fit --ceiling 8000 --upstream" in out and "then it fits" in out
    assert json.loads(measure(*words, "--fit", "--json")[1])["over_ceiling"] == 0
    assert f"{document['over_ceiling']:,} tokens over the ceiling of 8,000. Now it fits." in measure(*words, "--fit")[1]
