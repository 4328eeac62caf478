import json
import re
import signal
import subprocess
import sys
import urllib.request

import pytest

from benchmarks.kit.processes import TOOLTARE
from tests.cli.test_record import model  # noqa: F401
from tests.proxy.record.traffic import request, stored, tool
from tooltare.launch.recording import saving_sentence
from tooltare.store.database import open_store
from tooltare.store.turns import FitFigures

TOOLS = [tool(f"mcp__shop__task_{number}", "Does one of many things. " * 9) for number in range(60)]
BODY = json.dumps(request("hi", tools=[tool("Bash"), *TOOLS]))
AGENT = """
import os, sys, urllib.request
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + sys.argv[1], sys.stdin.buffer.read()).read()
"""


@pytest.fixture
def fit(cli, model):  # noqa: F811
    def run(*options, path="/v1/messages", body=BODY, **variables):
        agent = [sys.executable, "-c", AGENT, path]
        done = cli("fit", *options, "--", *agent, stdin=body, env={"ANTHROPIC_BASE_URL": model.url} | variables)
        assert done.returncode == 0, done.stderr
        return done.stderr, model.seen[-1][1]

    return run


def test_a_clients_turn_is_fitted_and_recorded_and_the_last_line_gives_the_saving(fit, cli, project):
    (config := project / "own.toml").write_text('[fit]\nkeep = ["shop.task_7"]\n')
    said, sent = fit("--config", config)
    assert [entry["name"] for entry in json.loads(sent)["tools"]] == ["Bash", "mcp__shop__task_7", "find_tools"]
    [turn] = stored()
    assert f"fit saved an estimated {turn.fit.saved:,} of {turn.fit.came_tokens:,}" in said.splitlines()[-1]
    with open_store() as store:
        assert store.execute("SELECT * FROM fit_states").fetchall()
        cli("forget", "--yes")
        assert not store.execute("SELECT * FROM fit_states").fetchall()


def test_switched_off_it_only_records(fit):
    said, sent = fit(TOOLTARE="off")
    assert sent == BODY and "Recorded 1 turn" in said


def test_an_api_that_it_does_not_rewrite_is_said_to_be_only_recorded(fit):
    said, sent = fit(path="/model/claude/invoke")
    assert sent == BODY and said.count("only recorded") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_it_serves_any_agent_until_it_is_stopped(model):  # noqa: F811
    command = [*TOOLTARE, "fit", "--upstream", model.url, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
        url = re.search(r"http://[\d.:]+\d", proxy.stderr.readline())[0]
        urllib.request.urlopen(f"{url}/v1/messages", BODY.encode()).read()
        proxy.send_signal(signal.SIGTERM)
        assert "Over 1 turn, fit saved" in proxy.stderr.read()
    assert proxy.returncode == 0 and "find_tools" in model.seen[-1][1]


def test_a_reserve_that_fills_the_window_is_refused(cli):
    done = cli("fit", "--upstream", "http://127.0.0.1:1", "--ceiling", "8k", "--reserve", "8k")
    assert done.returncode == 2 and "leaves no room" in done.stderr


def test_the_saving_is_net_and_a_loss_is_called_one():
    costly = FitFigures(1000, 900, 800, hidden_rounds=1, hidden_tokens=700, lost_cache_tokens=50)
    assert saving_sentence([costly]) == (
        "Over 1 turn, fit saved nothing: it added an estimated 550 to 1,000 input tokens,"
        " net of 1 extra request and 50 tokens of lost cache."
    )
