"""What is held back with a tool in the requests of the known clients, and how it comes back."""

import json

import pytest

from tests.clients import sent
from tests.proxy.fit.rig import prose
from tooltare.proxy.fit.fitter import Fitter
from tooltare.settings import SearchSettings, Settings

PATHS = {"claude": "/v1/messages", "opencode": "/v1/chat/completions", "gemini": "/v1/models/m:generateContent"}
PADDING = "Pads. " * 1500


@pytest.fixture
def fit():
    with Fitter(Settings(search=SearchSettings(semantic=False)), say=pytest.fail, ceiling=20_000) as fitter:
        yield lambda client, body: json.loads(fitter.begin(json.dumps(body).encode(), PATHS[client]).body)


def heavy(client, task=sent.TASK, **options):
    body = json.loads(json.dumps(getattr(sent, client)(**options)).replace(sent.TASK, task))
    if client == "claude":
        names = {"ToolSearch": "Loads tools.", "Skill": "Runs a skill.", "Workflow": PADDING}
        body["tools"] += [{"name": n, "description": text, "input_schema": sent.SCHEMA} for n, text in names.items()]
    elif client == "opencode":
        names = {"skill": "Runs a skill.", "todowrite": PADDING}
        body["tools"] += [{"type": "function", "function": {"name": n, "description": d}} for n, d in names.items()]
    else:
        names = {"activate_skill": "Runs a skill.", "invoke_agent": "Delegates.", "update_topic": PADDING}
        body["tools"][0]["functionDeclarations"] += [{"name": n, "description": d} for n, d in names.items()]
    return body


def prompt(body):
    return json.dumps({key: value for key, value in body.items() if key != "tools"})


def holds(body, text):
    return json.dumps(text)[1:-1] in json.dumps(body)


def exchange(body, name, arguments, result):
    call = {"type": "tool_use", "id": f"toolu_{len(body['messages'])}", "name": name, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
    body["messages"] += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


@pytest.mark.parametrize(
    ("client", "options"), [("claude", {}), ("claude", {"layout": "reminders"}), ("opencode", {}), ("gemini", {})]
)
def test_listings_and_instructions_are_held_back_with_their_tools_and_the_users_files_stay(fit, client, options):
    body = heavy(client, **options)
    fitted = fit(client, body)
    assert holds(body, sent.GUIDE) and not holds(fitted, sent.GUIDE)
    assert "deploy" not in prompt(fitted) and "eviewer" not in prompt(fitted)
    assert "the skills deploy" in json.dumps(fitted["tools"])
    assert prompt(fitted).count("Keep it short") == 2 and holds(fitted, sent.RULES) and sent.TASK in prompt(fitted)


@pytest.mark.parametrize("client", ["opencode", "gemini"])
def test_a_server_and_a_skill_that_the_user_asks_for_come_with_their_text(fit, client):
    assert holds(fit(client, heavy(client, "Search the web docs.")), sent.GUIDE)
    assert "<name>deploy</name>" in prompt(fit(client, heavy(client, "deploy")))


def test_the_clients_own_search_loads_a_held_back_tool_without_changing_what_came_before(fit):
    body = heavy("claude")
    first = fit("claude", body)
    exchange(body, "ToolSearch", {"query": "deploy skill"}, "No matching deferred tools found")
    second = fit("claude", body)
    assert "find_tools" not in json.dumps(second)
    assert second["tools"][:-1] == first["tools"] and second["messages"][:2] == first["messages"]
    assert second["tools"][-1]["defer_loading"] and "Never at night." in second["tools"][-1]["description"]
    assert second["messages"][-1]["content"][0]["content"] == [{"type": "tool_reference", "tool_name": "Skill"}]


def test_on_a_local_model_the_clients_own_search_loads_an_ordinary_tool(fit):
    body = heavy("claude") | {"model": "local"}
    fit("claude", body)
    exchange(body, "ToolSearch", {"query": "select:Skill"}, "No matching deferred tools found")
    second = fit("claude", body)
    assert second["tools"][-1] == body["tools"][-2] and "Never at night." in prompt(second)


def test_a_tool_that_the_client_deferred_brings_its_servers_instructions(fit):
    body, name = heavy("claude"), "mcp__my_notes__find_note"
    first = fit("claude", body)
    exchange(body, "ToolSearch", {"query": f"select:{name}"}, [{"type": "tool_reference", "tool_name": name}])
    body["tools"].insert(0, {"name": name, "description": "Finds.", "input_schema": sent.SCHEMA, "defer_loading": True})
    second = fit("claude", body)
    assert second["tools"][:-1] == first["tools"] and sent.GUIDE.strip() in second["tools"][-1]["description"]


def test_what_the_client_added_to_a_result_stays_when_the_result_is_cleared(fit):
    body, typed = (
        heavy("claude"),
        "<system-reminder>\nThe user sent a new message: keep the old API\n</system-reminder>",
    )
    exchange(body, "Bash", {}, f"{prose('log', 5000)}\n{typed}")
    for _ in range(4):
        exchange(body, "Bash", {}, prose("more", 3000))
    fitted = fit("claude", body)
    assert not holds(fitted, "end of log") and holds(fitted, typed)
