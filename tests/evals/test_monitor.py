import json
import re

from benchmarks.programs.scripted_model import chat
from tooltare.clients.markers import Markers
from tooltare.clients.registry import client_named
from tooltare.evals.monitor import MAX_TOO_LONG, Monitor
from tooltare.evals.page import evaluation_page
from tooltare.evals.results import Evaluation, Trial, variant_results
from tooltare.evals.tasks import Task, by_key
from tooltare.proxy.record.exchange import Body, CapturedExchange
from tooltare.report.terminal import print_page

TOO_LONG = {"error": {"message": "request (68491 tokens) exceeds the available context size (32768 tokens)"}}
ANSWER = chat("a", None, "Python.", {"input": 900, "cached": 0, "output": 5}).whole


def request(*, with_tools=True):
    tools = [{"type": "function", "function": {"name": "read"}}] * with_tools
    return Body(json.dumps({"model": "own", "tools": tools, "messages": [{"role": "user", "content": "Hi"}]}).encode())


def goes_on(monitor, sent, reply):
    facts = {"path": "/v1/chat/completions", "status": 400 if "error" in reply else 200, "time": 0, "keys": ()}
    return monitor.inspect(sent, CapturedExchange(request=sent, reply=Body(json.dumps(reply).encode()), **facts))


def test_a_client_that_compacts_and_overflows_in_a_loop_is_stopped_with_the_sizes():
    monitor = Monitor(Markers(), (), 20, lambda *_: None)
    for _ in range(MAX_TOO_LONG - 1):
        assert goes_on(monitor, request(), TOO_LONG)
        assert goes_on(monitor, request(with_tools=False), ANSWER)
    assert not goes_on(monitor, request(), TOO_LONG)
    assert monitor.end_reason == "its first request (68,491 tokens) does not fit the window of 32,768"


def test_overflows_that_fit_or_the_client_recovers_from_end_no_trial():
    monitor = Monitor(Markers(), (), 20, lambda *_: None)
    for sent in (request() for _ in range(2 * MAX_TOO_LONG)):
        assert all(goes_on(monitor, sent, reply) for reply in (*[TOO_LONG] * MAX_TOO_LONG, ANSWER))


def test_a_cut_is_recommended_over_a_baseline_that_spent_tokens_and_never_had_a_turn(capsys):
    tasks = by_key([Task("Which language?", answer="Python")])
    same = dict.fromkeys(("tool_errors", "overflows", "seconds", "usd"), 0) | {"calls": (), "basis": "reported"}
    same |= {"task": next(iter(tasks)), "repeat": 1, "conditions": "", "reason": ""}
    trials = (
        Trial(variant="none", outcome="failed", turns=0, input_tokens=50_000, **same),
        Trial(variant="fit", outcome="passed", turns=1, input_tokens=14_000, **same),
    )
    results = variant_results(tasks, ["none", "fit"], trials)
    evaluation = Evaluation("OpenCode", False, tasks, results, trials, "", False, client_named("opencode"))
    print_page(evaluation_page(evaluation))
    printed = capsys.readouterr().out
    assert evaluation.exit_code == 0
    assert re.search(r"Next steps\n +tooltare fit -- opencode +broke none of 1 task, and fixed 1", printed)
    assert re.search(r"none +0/1 +0 +- ", printed)
    assert "50,000" not in printed
    assert "Under none the model never answered in 1 trial" in printed
