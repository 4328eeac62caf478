"""`tooltare eval` in our own loop, with a scripted model."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit

from tests.evals.model import INPUT_TOKENS, serving
from tooltare.cli.main import main
from tooltare.evals import loop_agent

CREATE, GET = ["tracker.create_issue", {"title": "Slow"}], ["tracker.get_issue", {"id": "7"}]
LANES = {"good": {"tools": ["tracker.*_issue"], "mode": "direct"}, "bad": {"tools": ["*.get_*"], "mode": "direct"}}


class User:
    """A user with one server, which logs the calls that reach it."""

    def __init__(self, model, folder, capsys):
        self.model, self.log, self.capsys = model, folder / "calls.log", capsys
        self.config, self.file = folder / "tooltare.toml", folder / "tasks.toml"
        server = {"command": sys.executable, "args": [str(Path(__file__).with_name("server.py")), str(self.log)]}
        self.settings = {"servers": {"tracker": server}, "lanes": LANES, "search": {"semantic": False}}
        self.tasks = []

    def add(self, *steps, **stated):
        """A task, and what the model does at its prompt. By default it asks for the calls among those steps."""
        prompt = f"Do task {len(self.tasks) + 1}."
        calls = [{"tool": step[0], "args": step[1]} for step in steps if step in (CREATE, GET)]
        self.tasks.append({"prompt": prompt} | (stated or {"calls": calls}))
        self.model.script[prompt] = list(steps)

    def words(self, *options):
        self.config.write_text(tomlkit.dumps(self.settings))
        self.file.write_text(tomlkit.dumps({"task": self.tasks}))
        model = ["--upstream", self.model.url, "--model", "gpt-4o", "--config", str(self.config)]
        return ["eval", str(self.file), *model, *map(str, options)]

    def run(self, *options):
        self.code = main(self.words(*options))
        self.out, self.err = self.capsys.readouterr()
        return json.loads(self.out) if "--json" in options and self.out else None

    def trials(self, *options):
        return self.run("--try", "none", "--json", *options)["trials"]

    @property
    def reached(self):
        return self.log.read_text().split() if self.log.exists() else []


@pytest.fixture
def user(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(loop_agent, "RETRY_SECONDS", (0,))
    with serving({}) as model:
        yield User(model, tmp_path, capsys)


def outcomes(trials):
    return [trial["outcome"] for trial in trials]


def test_a_lane_that_lacks_a_needed_tool_is_worse_and_no_write_is_made(user, tmp_path):
    for _ in range(5):
        user.add(CREATE)
    user.run("--try", "none,lane:good,lane:bad", "--html", tmp_path / "page.html")
    assert (user.code, user.reached) == (1, [])
    assert "15 runs of gpt-4o" in user.err
    assert "[2/15] task 1, lane:good: passed" in user.err
    for shown in (user.out, (tmp_path / "page.html").read_text("utf-8")):
        assert "lane:bad is worse than none: it broke 5 and fixed 0 of 5 tasks" in shown
        assert "lane:good against none: too few tasks to tell" in shown
        assert "lane:bad broke task 5" in shown
    assert 'called tracker.create_issue {"title":"Slow"} (failed)' in user.out


@pytest.mark.parametrize("api", ["openai", "openai-responses", "anthropic"])
def test_each_api_carries_a_conversation_and_its_figures(user, api):
    user.add(CREATE, GET, "It is open.", calls=[{"tool": "tracker.create_issue"}], answer="(?i)OPEN")
    figures = {"passed": 1, "total": 1, "turns": 3, "input_tokens": 3 * INPUT_TOKENS, "tool_errors": 0, "overflows": 0}
    found = user.run("--api", api, "--json")
    assert [variant["name"] for variant in found["variants"]] == ["none", "fit"]
    assert all(figures.items() <= variant.items() and variant["usd"] > 0 for variant in found["variants"])
    assert [call["status"] for call in found["trials"][0]["calls"]] == ["held", "ok"]
    assert (user.code, user.reached) == (0, ["get_issue"] * 2)


def test_a_scripts_writes_are_held_too_until_live_is_given(user):
    code = "made = await tracker.create_issue(title='Slow')\nawait tracker.wipe(why=str(made['id']))"
    user.add(["call_tool_destructive", {"code": code}], calls=[{"tool": "*.create_issue"}, {"tool": "tracker.wipe"}])
    assert (outcomes(user.trials("--try", "gateway")), user.reached) == (["passed"], [])
    assert outcomes(user.trials("--try", "gateway", "--live")) == ["passed"]
    assert user.reached == ["create_issue", "wipe"]


def test_the_users_deny_and_risk_rules_hold(user):
    user.settings |= {"deny": ["tracker.create_issue"], "risk": {"write": ["tracker.get_issue"]}}
    user.add(CREATE)
    user.add(GET)
    assert (outcomes(user.trials()), user.reached) == (["failed", "passed"], [])


def test_a_call_that_fails_or_is_garbled_does_not_count(user):
    user.add(["tracker.get_issue", {"id": "missing"}], calls=[{"tool": "tracker.get_issue"}])
    user.add(["tracker.create_issue", {}], calls=[{"tool": "tracker.create_issue"}])
    user.add(["tracker.get_issue", '{"id": "7'], calls=[{"tool": "tracker.get_issue"}])
    assert [(trial["outcome"], trial["tool_errors"]) for trial in user.trials()] == [("failed", 1)] * 3
    assert user.model.requests[-1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.skipif(sys.platform == "win32", reason="the check is a POSIX command")
def test_each_check_runs_in_a_fresh_copy_of_the_project(user, project):
    (project / "kept.txt").write_text("x")
    user.add("done", check="rm kept.txt")
    user.add("done", check="echo 2 failed; exit 3")
    trials = user.trials("--repeat", 2)
    assert outcomes(trials) == ["passed", "failed"] * 2
    assert trials[1]["reason"] == "`echo 2 failed; exit 3` exited with code 3 (2 failed)"
    assert (project / "kept.txt").exists()


def test_an_outage_is_no_failed_task_and_an_overflow_is_one(user):
    user.add([429, "Slow down."], answer="done")
    user.add(GET, [529, "Overloaded."], answer="done")
    user.add([400, "This model's maximum context length is 4096 tokens."], answer="done")
    found = user.run("--try", "none", "--json")
    assert outcomes(found["trials"]) == ["unjudged", "unjudged", "failed"]
    assert {"passed": 0, "total": 1, "unjudged": 2, "overflows": 1}.items() <= found["variants"][0].items()


def test_a_prompt_that_the_server_cut_in_silence_is_an_overflow(user, monkeypatch, tmp_path):
    monkeypatch.setattr("tests.evals.model.INPUT_TOKENS", 4096)
    (tmp_path / "system.md").write_text("Be brief and exact. " * 2000)
    user.add("done", answer="done")
    assert [trial["overflows"] for trial in user.trials() + user.trials("--system", tmp_path / "system.md")] == [0, 1]


def test_a_model_that_is_down_ends_the_run_and_is_never_taken_for_a_pass(user):
    for _ in range(4):
        user.add([503, "Down."], answer="done")
    assert outcomes(user.run("--json")["trials"]) == ["unjudged"] * 3
    assert user.code == 2


def test_a_wrong_key_ends_the_run_at_once_and_is_not_printed(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-the-right-key")
    user.add([401, "Wrong key not-the-right-key."], answer="done")
    user.run()
    assert (user.code, len(user.model.requests)) == (2, 1)
    assert "answered 401" in user.err
    assert "not-the-right-key" not in user.err


def test_a_trial_ends_at_its_limit_of_turns_or_of_time(user):
    user.add(*[GET] * 9, answer="done")
    user.add(GET, {"sleep": 30}, answer="done")
    turns, seconds = user.trials("--max-turns", 2, "--only", 1) + user.trials("--timeout", 2, "--only", 2)
    assert (turns["turns"], turns["outcome"]) == (2, "failed")
    assert turns["reason"].endswith("it reached the limit of 2 turns")
    assert "it reached the limit of 2 s" in seconds["reason"]


def test_slices_are_joined_and_only_what_changed_is_run_again(user, tmp_path):
    user.add(GET)
    user.add(CREATE)
    kept = ["--results", tmp_path / "trials.jsonl", "--stop-early", "--json"]
    user.run("--try", "none", *kept)
    user.run("--try", "lane:bad", "--only", 2, *kept)
    asked = len(user.model.requests)
    joined = user.run("--try", "none,lane:bad", *kept)["variants"]
    assert [(variant["passed"], variant["total"]) for variant in joined] == [(2, 2), (1, 2)]
    assert len(user.model.requests) == asked + 1
    user.tasks[0]["answer"] = "never"
    assert outcomes(user.trials(*kept)) == ["passed", "failed"]
    assert os.name == "nt" or stat.S_IMODE(kept[1].stat().st_mode) == 0o600


def test_in_a_terminal_it_asks_before_it_spends_anything(user, monkeypatch):
    user.add(GET)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(sys.stdin, "readline", lambda: "n\n")
    user.run("--repeat", 3)
    assert "6 runs" in user.err
    assert (user.code, user.model.requests) == (2, [])


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_prints_the_finished_trials(user, name):
    user.add(GET)
    user.add({"sleep": 60}, answer="done")
    command = [sys.executable, "-m", "tooltare", *user.words("--try", "none", "--json")]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        next(line for line in process.stderr if line.startswith("[1/2]"))
        process.send_signal(getattr(signal, name))
        out, err = process.communicate()
    assert (process.returncode, outcomes(json.loads(out)["trials"]), err) == (130, ["passed"], "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--try", "none,good"], "Did you mean 'lane:good'?"),
        (["--try", "fit,fit"], "use --repeat"),
        (["--only", "3"], "there are only 1"),
        (["--ceiling", "4096", "--reserve", "4096"], "leaves no room"),
        (["--html", "no/page.html"], "a folder that exists"),
    ],
)
def test_bad_options_are_refused_before_the_model_is_asked(user, options, message):
    user.add(GET)
    user.run(*options)
    assert (user.code, user.model.requests) == (2, [])
    assert message in user.err


def test_a_cut_that_breaks_too_few_tasks_for_a_verdict_is_no_pass(user):
    for _ in range(4):
        user.add(CREATE)
    user.run("--try", "none,lane:bad")
    assert user.code == 3
    assert "lane:bad may be worse than none: it broke 4 and fixed 0 of 4 tasks, too few tasks to tell" in user.out


def test_tasks_that_fail_with_and_without_the_cut_are_no_pass(user):
    user.add("done", answer="never")
    user.run("--try", "none,lane:good")
    assert user.code == 2
    assert "No task passed under either." in user.out


def test_the_kept_trials_of_a_lane_are_run_again_once_it_is_edited(user, tmp_path):
    user.add(CREATE)
    options = ["--try", "none,lane:good", "--results", tmp_path / "trials.jsonl"]
    assert outcomes(user.trials(*options)) == ["passed", "passed"]
    user.settings["lanes"] = {"good": LANES["bad"]}
    assert outcomes(user.trials(*options)) == ["passed", "failed"]
    assert "1 run of" in user.err


def test_a_secret_that_a_failed_trial_quotes_is_not_printed_or_kept(user, tmp_path):
    token = "ghp_" + "a1B2" * 9
    user.add(f"The token is {token}", answer="never")
    (trial,) = user.trials("--results", tmp_path / "trials.jsonl")
    assert "The token is" in trial["reason"]
    assert token not in user.out + user.err + (tmp_path / "trials.jsonl").read_text()


def test_a_secret_in_a_calls_arguments_is_judged_but_not_printed_or_kept(user, tmp_path):
    token, password = "ghp_" + "a1B2" * 9, "correct horse"
    settings = [
        {"password": password},
        {"name": "DB_PASSWORD", "value": password},
        {token: 7, "page_token": "abcd1234"},
    ]
    arguments = {"title": f"Revoke {token}", "settings": settings}
    user.add(["tracker.create_issue", arguments], calls=[{"tool": "*.create_issue", "matches": {"title": token}}])
    kept = tmp_path / "trials.jsonl"
    (trial,) = user.trials("--results", kept)
    assert [secret for secret in (token, password) if secret in user.out + user.err + kept.read_text()] == []
    assert (trial["outcome"], trial["calls"][0]["arguments"]["title"]) == ("passed", "Revoke <hidden>")
    assert trial["calls"][0]["arguments"]["settings"][2] == {"<hidden>": 7, "page_token": "abcd1234"}
    asked = len(user.model.requests)
    assert user.trials("--results", kept) == [trial]
    assert len(user.model.requests) == asked


@pytest.mark.parametrize("options", [["--try", "none"], ["--try", "none,lane:good"], ["--json"]])
def test_a_run_in_which_most_tasks_could_not_be_judged_is_no_pass(user, options):
    user.add("done", answer="done")
    for _ in range(2):
        user.add(GET, [429, "Slow down."], answer="done")
    user.run(*options)
    assert user.code == 2
    assert "2 of 3 tasks could not be judged" in user.err.splitlines()[-1]
    assert "429" in user.err.splitlines()[-1]


def test_a_few_tasks_that_were_not_judged_or_not_run_do_not_fail_the_run(user):
    user.add(GET, [429, "Slow down."], answer="done")
    for _ in range(6):
        user.add("done", answer="done")
    user.run("--try", "none", "--only", "1-3")
    assert user.code == 0
