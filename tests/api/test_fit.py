import subprocess
import sys
from pathlib import Path

import anthropic
import openai
import pytest

from benchmarks.programs.scripted_model import chat
from tests.evals.model import serving
from tooltare import Fit, TooltareError
from tooltare.demo.tour import write_config

THINGS = ("invoice", "ticket", "calendar", "printer", "recipe", "playlist", "shipment", "contract")
NAMES = [f"{verb}_{thing}" for thing in THINGS for verb in ("get", "create", "delete", "list", "archive")]
FUNCTIONS = [
    {"name": name, "description": f"{name.replace('_', ' ')}. " + "Mind the limits of the account. " * 30}
    for name in NAMES
]
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOLS = [{"type": "function", "function": function | {"parameters": SCHEMA}} for function in FUNCTIONS]
ASK = {"role": "user", "content": "Get invoice 7."}


def names(request):
    return [tool.get("function", tool)["name"] for tool in request["tools"]]


def test_a_model_in_process_gets_a_few_tools_and_its_search_is_hidden():
    requests = []

    def model(**request):
        requests.append(request)
        call = ("find_tools", {"query": "delete a playlist"}) if len(requests) == 1 else ("delete_playlist", {})
        return chat(f"call_{len(requests)}", call, "")[0]

    with Fit("openai", keep=["list_recipe"]) as fit:
        reply = fit.call(model, model="local", tools=TOOLS, messages=[ASK])
    assert [call["function"]["name"] for call in reply["choices"][0]["message"]["tool_calls"]] == ["delete_playlist"]
    first, second = map(names, requests)
    assert {"get_invoice", "list_recipe", "find_tools"} <= set(first)
    assert len(first) < 10
    assert "delete_playlist" in set(second) - set(first)


def test_a_reply_that_also_searched_keeps_its_sdks_type_and_loses_only_the_search():
    whole = chat("a", ("get_invoice", {"id": "7"}), "")[0]
    search = chat("b", ("find_tools", {"query": "printer"}), "")[0]
    whole["choices"][0]["message"]["tool_calls"] += search["choices"][0]["message"]["tool_calls"]
    typed = openai.types.chat.ChatCompletion.model_construct(**whole)
    with Fit("openai") as fit:
        reply = fit.call(lambda **_: typed, model="local", tools=TOOLS, messages=[ASK])
    assert [call.function.name for call in reply.choices[0].message.tool_calls] == ["get_invoice"]


async def test_the_providers_own_sdks_work_with_their_options():
    with serving({"invoice": [["find_tools", {"query": "printer"}], ["get_printer", {}]]}) as model:
        with Fit("anthropic") as fit, anthropic.Anthropic(base_url=model.url, api_key="dummy") as client:
            tools = [function | {"input_schema": SCHEMA} for function in FUNCTIONS]
            request = {"model": "local", "max_tokens": 99, "tools": tools, "messages": [ASK], "timeout": 30}
            assert fit.call(client.messages.create, **request).content[0].name == "get_printer"
        with Fit("openai-responses") as fit:
            async with openai.AsyncOpenAI(base_url=model.url, api_key="dummy") as client:
                tools = [{"type": "function", **function, "parameters": SCHEMA} for function in FUNCTIONS]
                reply = await fit.acall(client.responses.create, model="m", tools=tools, input=[ASK], user=openai.omit)
    assert reply.output[0].name == "get_printer"
    assert [len(names(request)) < 15 for request in model.requests] == [True] * 4


def test_a_refused_rewrite_is_sent_as_it_came_and_any_other_error_is_the_callers(caplog):
    class RefusedError(Exception):
        status_code = 400

    def picky(**request):
        if request["tools"] is not TOOLS:
            raise RefusedError("Unknown tool find_tools")
        return chat("a", None, "Hello.")[0]

    def broken(**request):
        tries.append(request)
        raise ConnectionError

    tries = []
    with Fit("openai") as fit:
        with pytest.raises(ConnectionError):
            fit.call(broken, model="local", tools=TOOLS, messages=[ASK])
        assert fit.call(picky, model="local", tools=TOOLS, messages=[ASK])["choices"]
        with pytest.raises(TooltareError, match="whole replies"):
            fit.call(picky, model="local", messages=[ASK], stream=True)
    assert len(tries) == 1
    assert "stopped rewriting" in caplog.text


def test_the_off_switch_sends_the_request_as_it_came(monkeypatch):
    monkeypatch.setenv("TOOLTARE", "off")
    with Fit("openai") as fit:
        assert fit.call(dict, model="local", tools=TOOLS, messages=[ASK])["tools"] is TOOLS


def test_the_example_agent_finishes_a_task(project, monkeypatch):
    example = Path(__file__).parents[2] / "examples" / "fit_agent.py"
    with serving({"deals": [["crm.list_deals", {}], "There are many."]}) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        printed = subprocess.check_output(
            [sys.executable, example, write_config(project), "List our deals."], text=True
        )
    assert printed == "There are many.\n"
    assert len(model.requests[1]["messages"][-1]["content"]) < 60_000  # of some 300,000 characters


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("answers", [True, False])
async def test_a_small_model_is_asked_first_and_an_error_of_that_request_does_not_reach_the_caller(is_async, answers):
    requests = []

    def model(**request):
        requests.append(request)
        if "tools" not in request and not answers:
            raise TypeError("no tools")
        return {"choices": [{"message": {"content": "billing: archive invoice" if len(requests) == 1 else "A"}}]}

    async def async_model(**request):
        return model(**request)

    request = {"model": "qwen3:4b", "tools": TOOLS, "timeout": 5}
    request["messages"] = [{"role": "user", "content": "Put invoice 7 away."}]
    with Fit("openai") as fit:
        await fit.acall(async_model, **request) if is_async else fit.call(model, **request)
    assert (names(requests[-1]) == ["find_tools", "archive_invoice"]) == answers
    assert [sent["timeout"] for sent in requests] == [5] * (3 if answers else 2)


@pytest.mark.parametrize("second", ["call", "text", "error"])
def test_an_open_model_is_reminded_and_its_first_reply_stands_unless_it_then_makes_the_call(second):
    first = {"choices": [{"message": {"role": "assistant", "content": "I can't access invoices."}}]}
    made = {"id": "a", "type": "function", "function": {"name": "get_invoice", "arguments": "{}"}}
    message = {"tool_calls": [made]} if second == "call" else {"content": "No."}
    replies = [first, {"choices": [{"message": message}]}][: 1 if second == "error" else 2]
    left = iter(replies)
    with Fit("openai") as fit:
        reply = fit.call(lambda **_: next(left), model="qwen3:32b", tools=TOOLS, messages=[ASK])
    assert reply is replies[second == "call"]
    assert next(left, None) is None
