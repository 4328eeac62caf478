from pathlib import Path

import pytest

from tooltare.errors import TooltareError
from tooltare.evals.results import Trial, compare
from tooltare.evals.tasks import ExpectedCall, Task, by_key, read_tasks
from tooltare.gateway.trial import TrialCall

GOOD = '[[task]]\nprompt = "One"\nanswer = "x"\n\n'


def tasks_of(text):
    Path("tasks.toml").write_text(text, "utf-8")
    return read_tasks(Path("tasks.toml"))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('prompt = "Two"\nanwser = "x"', ":7: task 2: unknown key 'anwser'. Did you mean 'answer'?"),
        ('answer = "x"', ":5: task 2: .* field `prompt`"),
        ('prompt = "Two"', ":5: task 2: nothing says when it passes"),
        ('prompt = " "\nanswer = "x"', ":6: task 2: `prompt` is empty"),
        ('prompt = "Two"\nanswer = "(open"', ":7: task 2: `answer` is not a regular expression"),
        ('prompt = "Two"\nanswer = "\\bopen"', ":7: task 2: .* single quotes"),
        ('prompt = "Two"\nanswer = 42', ":7: task 2: .* Put it in quotes"),
        ('prompt = "Two"\ncalls = "a.b"', ":7: task 2: calls: Expected `array`"),
        ('prompt = "Two"\ncalls = [\n{ tool = "a.b" },\n{ tool = "a.c", arg = {} }]', ":9: .* Did you mean 'args'?"),
        ('prompt = "Two"\ncalls = [\n{ tool = "a.b" },\n{ tool = "" }]', ":9: task 2: `tool` must name a tool"),
        ('prompt = "Two\nanswer = "x"', "tasks.toml:6: "),
    ],
)
def test_a_faulty_task_is_refused_with_its_line(second, message):
    with pytest.raises(TooltareError, match=message):
        tasks_of(f"{GOOD}[[task]]\n{second}\n")


@pytest.mark.parametrize("text", ["", GOOD.replace("[[task]]", "[task]"), GOOD.replace("task", "tasks")])
def test_a_file_without_tasks_says_how_to_write_one(text):
    with pytest.raises(TooltareError, match=r"tasks.toml:1: .*(\[\[task\]\]|Did you mean 'task')"):
        tasks_of(text)


@pytest.mark.parametrize(
    ("expected", "arguments", "met"),
    [
        ("args = { id = 7 }", {"id": 7, "more": 1}, True),
        ("args = { id = 7 }", {"id": "7"}, False),
        ("args = { id = 1 }", {"id": True}, False),
        ("args = { fields = { state = 'done' } }", {"fields": {"state": "done", "by": "me"}}, True),
        ("args = { labels = ['a'] }", {"labels": ["a", "b"]}, False),
        ("args = { day = 2027-01-31 }", {"day": "2027-01-31"}, True),
        ("matches = { text = '(?i)back' }", {"text": "It is Back up"}, True),
        ("matches = { text = 'back' }", {}, False),
    ],
)
def test_a_call_needs_at_least_the_stated_arguments(expected, arguments, met):
    (task,) = tasks_of(f'[[task]]\nprompt = "Go"\ncalls = [{{ tool = "my-server.get-it", {expected} }}]')
    assert (not task.missing_calls([TrialCall("my-server", "get-it", arguments, "ok")])) == met


def test_one_call_meets_only_one_expectation_whatever_their_order():
    loose, exact = ExpectedCall("a.get"), ExpectedCall("a.get", {"id": 1})
    first, second = (TrialCall("a", "get", {"id": number}, "ok") for number in (1, 2))
    task = Task("Go", (loose, exact))
    assert task.missing_calls([first, second]) == []
    assert len(task.missing_calls([first])) == 1


def trials_of(keys, marks):
    """Each task has a word, with `+` for each repeat that passed and `-` for each that failed."""
    figures = dict.fromkeys(("repeat", "turns", "input_tokens", "tool_errors", "overflows", "seconds", "usd"), 0)
    rest = figures | {"variant": "", "conditions": "", "reason": "", "basis": "reported", "calls": ()}
    pairs = zip(keys, marks.split(), strict=False)
    return [Trial(task=k, outcome="passed" if m == "+" else "failed", **rest) for k, word in pairs for m in word]


@pytest.mark.parametrize(
    ("before", "after", "verdict", "p_value"),
    [
        ("+ " * 5, "- " * 5, "worse", 1 / 32),
        ("- " * 5, "+ " * 5, "better", 1 / 32),
        ("+ " * 20, "- " * 4 + "+ " * 16, "too few tasks to tell", 1 / 16),
        ("+ " * 7 + "-", "- " * 7 + "+", "worse", 9 / 256),
        ("+ " * 5 + "- " * 5, "- " * 5 + "+ " * 5, "too few tasks to tell", 638 / 1024),
        ("+" * 20, "-" * 20, "too few tasks to tell", 1 / 2),
        ("++ " * 5, "+- " * 5, "worse", 1 / 32),
        ("+ " * 9, "- " * 2, "too few tasks to tell", 1 / 4),
    ],
)
def test_variants_are_compared_task_by_task(before, after, verdict, p_value):
    tasks = by_key([Task("The same words")] * 20)
    found = compare(tasks, trials_of(tasks, before), trials_of(tasks, after))
    assert (found.verdict, found.p_value) == (verdict, p_value)


def test_the_benchmarks_tasks_can_be_read():
    files = Path(__file__).parents[2].glob("benchmarks/tasks/*.toml")
    counts = [len(read_tasks(file)) for file in files]
    assert len(counts) == 3 and min(counts) >= 40
