import pytest

from tooltare.clients.labels import Item
from tooltare.clients.registry import client_named
from tooltare.measure.advisor import Saving, Situation, is_small_or_local, next_steps, over_ceiling
from tooltare.measure.bill import Budget

LARGE = "claude-sonnet-4-6"
TOOLS = [Item("system", "agent", "system prompt", 3000), Item("mcp_tools", "notes", "find", 40_000)]


def commands(client, model=LARGE, items=TOOLS, **more):
    return [step.command for step in next_steps(Situation(client and client_named(client), model, items, **more))]


def test_a_client_with_a_base_url_is_sent_to_fit_and_one_without_to_the_gateway():
    assert commands("opencode") == ["tooltare fit -- opencode"]
    assert commands("claude-desktop") == ["tooltare install claude-desktop --mode search"]


def test_the_gateway_is_offered_for_bulk_data_only_to_a_large_model():
    bulk = [Saving("bulk", 90_000)]
    assert commands("opencode", savings=bulk)[0] == "tooltare install opencode --mode search"
    assert commands("opencode", "qwen3:8b", savings=bulk) == ["tooltare fit -- opencode"]
    assert commands("zed", local=True) == ["tooltare fit --upstream URL"]


def test_steps_come_heaviest_first_but_fit_leads_for_a_small_model_or_an_overflow():
    savings = [Saving("fit", 2000), Saving("doctor", 9000), Saving("lane", 5000), Saving("bulk", 1000)]
    assert [command.split()[1] for command in commands("claude", savings=savings)] == ["doctor", "lanes", "fit"]
    assert commands("claude", "qwen3:8b", savings=savings)[0] == "tooltare fit -- claude"
    assert commands("claude", savings=savings, ceiling=40_000)[0] == "tooltare fit -- claude"


def test_a_trivial_or_negative_saving_is_no_step():
    assert commands("claude", savings=[Saving("fit", 600), Saving("doctor", -5)]) == []
    assert commands("claude", items=[Item("builtin_tools", "claude", "Bash", 9000)]) == []


def test_a_step_says_when_it_makes_the_request_fit():
    savings = [Saving("fit", 15_000), Saving("doctor", 14_999)]
    steps = next_steps(Situation(client_named("claude"), LARGE, TOOLS, 32_000, 4000, savings=savings))
    assert [step.reason.endswith("then it fits") for step in steps] == [True, False]


def test_the_users_own_command_is_repeated_without_its_secrets():
    command = ["python", "my agent.py", "--api-key", "hunter2"]
    assert commands(None, command=command)[0] == "tooltare fit -- python 'my agent.py' --api-key '<hidden>'"


@pytest.mark.parametrize(
    ("model", "ceiling", "url", "evidence"),
    [
        ("SmolLM3-3B-Q4_K_M", None, "", "small"),
        ("gpt-oss:20b", None, "", "small"),
        ("gemma-3n-e4b", None, "", "small"),
        ("ollama/devstral", None, "", "locally"),
        ("qwen3-coder", None, "http://192.168.1.5:8080/v1", "locally"),
        ("qwen3-coder", 32_768, "https://example.com", "window"),
        ("Qwen3-Coder-480B-A35B", 262_144, "https://example.com", ""),
        ("deepseek-chat", None, "http://[bad", ""),
        (LARGE, 32_768, "http://localhost:4000", ""),
    ],
)
def test_a_model_is_small_or_local_only_on_evidence(model, ceiling, url, evidence):
    said = is_small_or_local(model, ceiling, url)
    assert evidence in said and bool(said) == bool(evidence)


def test_an_overflow_is_named_with_what_would_make_it_fit():
    assert over_ceiling(Budget(32_000, 4000, 5000), 28_000) == over_ceiling(Budget(None, 0, 5000), 10**9) == ""
    assert over_ceiling(Budget(32_000, 4000, 5000), 30_000) == (
        "This request is 2,000 tokens over the ceiling."
        " To fit, it needs 2,000 fewer, or a reply limit of 2,000 or a window of 34,000."
    )
    assert over_ceiling(Budget(32_000, 4000, 50_000), 50_100) == (
        "The base alone is 22,000 tokens over the ceiling. To fit, it needs 22,100 fewer, or a window of 54,100."
    )
