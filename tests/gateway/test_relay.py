"""What passes through, for every mix of the two eras."""

import json

import pytest

from tests.gateway.client import ANSWERS, MODERN, data, eventually, journal, output, server, text, write_config

ERAS = ("legacy", "modern")
ODD = {
    "content": [
        {"type": "text", "text": "odd", "xBlock": 1},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    ],
    "structuredContent": {"big": 2**70, "nothing": None},
    "xTop": [1],
    "_meta": {"com.example/key": 1},
}


@pytest.fixture(params=[(ours, theirs) for ours in ERAS for theirs in ERAS], ids="{0[0]}-client-{0[1]}-server".format)
def client(request, connect):
    return connect(write_config({"a": server("a", era=request.param[1], library=True)}), era=request.param[0])


def test_results_and_metadata_pass_whole(client):
    assert client.call("a.reply", result=ODD) == ODD | ({"resultType": "complete"} if client.modern else {})
    assert data(client.call("a.echo", _meta={"trace": "t1"}, n=2**70))["arguments"] == {"n": 2**70}
    assert journal("a", "tools/call")[-1]["params"]["_meta"]["trace"] == "t1"
    only_structured = client.call("a.reply", result={"content": [], "structuredContent": {"a": 1}})
    assert (only_structured["content"], only_structured["structuredContent"]) == ([], {"a": 1})


def test_progress_logs_and_cancellation_reach_the_other_side(client):
    client.call("a.progress", _meta={"progressToken": "mine"})
    reports = client.notified("notifications/progress")
    assert [(report["progressToken"], report["progress"]) for report in reports] == [("mine", 1), ("mine", 2)]

    if not client.modern:
        client.result("logging/setLevel", level="warning")
    client.call("a.log", _meta={f"{MODERN}logLevel": "warning"} if client.modern else {})
    assert [entry["level"] for entry in client.notified("notifications/message")] == ["error"]

    hanging = client.begin("tools/call", name="call_tool_read", arguments={"name": "a.hang"})
    [theirs] = eventually(lambda: [call for call in journal("a", "tools/call") if call["params"]["name"] == "hang"])
    client.send(method="notifications/cancelled", params={"requestId": hanging})
    eventually(lambda: {"requestId": theirs["id"]} in [e["params"] for e in journal("a", "notifications/cancelled")])
    assert data(client.call("a.echo"))["tool"] == "echo"
    assert not client.has_reply(hanging)


def test_questions_are_answered_by_the_client(client):
    for tool, method in {
        "elicit": "elicitation/create",
        "sample": "sampling/createMessage",
        "roots": "roots/list",
    }.items():
        answer = data(client.call(f"a.{tool}"))
        assert answer["result"] == ANSWERS[method]
        assert answer.get("state", "theirs") == "theirs"


def test_a_new_tool_is_found_and_a_changed_resource_is_announced(client):
    client.listen(resourceSubscriptions=["notes://one"])
    eventually(
        lambda: "notes://one" in json.dumps(journal("a", "subscriptions/listen") + journal("a", "resources/subscribe"))
    )
    client.call("a.grow")
    assert client.search("a.grown").startswith("a.grown(")
    assert client.notified("notifications/resources/updated")[0]["uri"] == "notes://one"


def test_resources_prompts_and_completion_are_relayed(client):
    client.call("a.echo")
    assert client.result("resources/list")["resources"] == [{"uri": "notes://one", "name": "one"}]
    assert client.result("resources/templates/list")["resourceTemplates"][0]["name"] == "by day"
    assert client.result("resources/read", uri="notes://by/monday")["contents"][0]["uri"] == "notes://by/monday"
    assert client.request("resources/read", uri="other://x")["error"]["code"] == (-32602 if client.modern else -32002)
    assert client.result("prompts/list")["prompts"] == [{"name": "a__greet"}]
    prompt = client.result("prompts/get", name="a__greet", arguments={"who": "you"})["messages"][0]["content"]
    assert json.loads(prompt["text"]) | {"_meta": 0} == {"name": "greet", "arguments": {"who": "you"}, "_meta": 0}
    completion = client.result("completion/complete", ref={"type": "ref/prompt", "name": "a__greet"}, argument={})
    assert completion["completion"]["values"] == ["greet"]
    assert "tooltare.list_resources" in client.search("a")
    assert data(client.call("tooltare.list_resources", "read"))[0] == {
        "server": "a",
        "uri": "notes://one",
        "name": "one",
    }
    assert text(client.call("tooltare.read_resource", "read", uri="notes://one")).startswith("notes://one by")


@pytest.mark.parametrize("era", ERAS)
def test_a_server_that_asks_for_roots_as_it_starts_has_them_by_its_first_call(connect, era):
    client = connect(write_config({"a": server("a", era="legacy", roots=True)}), era=era)
    assert data(client.call("a.known_roots")) == ANSWERS["roots/list"]


@pytest.mark.parametrize("era", ERAS)
def test_a_list_change_is_announced_in_direct_mode(connect, era):
    client = connect(write_config(mode="direct"), era=era)
    client.tools()
    client.listen(toolsListChanged=True)
    client.tool("a__grow")
    client.notified("notifications/tools/list_changed")
    assert "a__grown" in client.tools()


@pytest.mark.parametrize("era", ERAS)
def test_a_server_that_speaks_both_eras_is_spoken_to_in_the_clients(connect, era):
    meta = data(connect(era=era).call("a.echo"))["meta"] or {}
    assert (f"{MODERN}protocolVersion" in meta) == (era == "modern")


@pytest.mark.parametrize("manner", ["silent", "strict"])
def test_a_legacy_server_that_mishandles_the_probe_still_works(connect, manner):
    client = connect(write_config({"a": server("a", era=manner)}), era="modern")
    assert data(client.call("a.echo"))["tool"] == "echo"


def test_a_refused_probe_is_remembered(connect):
    config = write_config({"a": server("a", era="legacy")})
    for _ in range(2):
        client = connect(config, era="modern")
        client.call("a.echo")
        client.close()
    assert (len(journal("a", "server/discover")), len(journal("a", "initialize"))) == (1, 2)


def test_a_question_that_the_client_cannot_answer_is_declined(connect):
    assert data(connect(capabilities={}).call("a.elicit")) == {"result": {"action": "decline"}}


def test_a_suspended_call_resumes_once_and_never_runs_twice(connect):
    client = connect(write_config({"a": server("a", era="legacy")}), era="modern")
    call = {"name": "call_tool_read", "arguments": {"name": "a.elicit"}}
    asked = client.request("tools/call", **call)["result"]
    retry = {"inputResponses": {key: {"action": "cancel"} for key in asked["inputRequests"]}}
    state = asked["requestState"]

    for forged in (state + "0", "X" + state, None):
        assert "error" in client.request("tools/call", **call, **retry, requestState=forged)
    other = {"name": "call_tool_read", "arguments": {"name": "a.echo"}}
    assert "another request" in client.request("tools/call", **other, **retry, requestState=state)["error"]["message"]
    assert data(client.result("tools/call", **call, **retry, requestState=state)) == {"result": {"action": "cancel"}}
    assert "already used" in client.request("tools/call", **call, **retry, requestState=state)["error"]["message"]
    assert len(journal("a", "tools/call")) == 1


@pytest.mark.parametrize("theirs", ERAS)
def test_a_script_stays_suspended_while_the_user_is_asked(connect, theirs):
    client = connect(write_config({"a": server("a", era=theirs)}), era="modern")
    code = "await a.save_note(text='once')\nprint((await a.elicit())['result']['content']['colour'])"
    assert output(client.tool("call_tool_write", code=code)) == "red"
    assert [call["params"]["name"] for call in journal("a", "tools/call")].count("save-note") == 1


def test_a_result_is_fitted_to_what_the_client_can_take(connect):
    array = {"content": [{"type": "text", "text": "[1, 2]"}]}
    assert connect(name="gemini-cli-mcp-client").call("a.reply", result=array) == array | {"structuredContent": {}}
    client = connect()
    assert client.call("a.reply", result=array) == array
    assert client.call("a.reply", result={"content": [], "structuredContent": [1, 2]}) == array


def test_a_servers_error_reply_is_text_behind_a_call_tool_and_an_error_when_listed(connect):
    client = connect(write_config(pin=["a.reply"]))
    error = {"code": -32050, "message": "Quota", "data": {"wait": 3}}
    assert text(client.call("a.reply", error=error)) == 'Error -32050: Quota\n{"wait":3}'
    assert client.request("tools/call", name="a__reply", arguments={"error": error})["error"] == error


def test_a_modern_servers_link_reaches_a_legacy_client_with_the_id_that_it_needs(connect):
    client = connect(write_config({"a": server("a", era="modern")}), capabilities={"elicitation": {"url": {}}})
    client.call("a.visit")
    assert client.asked[0]["params"].keys() == {"mode", "message", "url", "elicitationId"}


def test_the_question_of_a_server_that_is_itself_a_gateway_is_answered(connect):
    client = connect(write_config({"a": server("a", era="modern", state="tooltare:theirs")}), era="modern")
    assert data(client.call("a.elicit")) == {"result": ANSWERS["elicitation/create"], "state": "tooltare:theirs"}


@pytest.mark.parametrize("order", [1, -1])
def test_a_question_outlives_the_other_call_that_was_chosen_to_carry_it(connect, order):
    client = connect(write_config({"a": server("a", era="legacy")}), era="modern")
    waiting = client.begin("tools/call", name="call_tool_read", arguments={"name": "a.hang"})
    eventually(lambda: journal("a", "tools/call"))
    lines = ['{"jsonrpc":"2.0","id":"q","method":"elicitation/create"}', '{"jsonrpc":"2.0","id":ID,"result":{}}']
    assert client.call("a.verbatim", lines="\n".join(lines[::order]))["content"] == []
    assert client.reply_to(waiting)["result"]["resultType"] == "input_required"


@pytest.mark.parametrize("reply", ['"id":"ID","result":{"content":[]}', '"id":ID,"result":null'])
def test_a_reply_with_a_quoted_id_or_a_null_result_still_ends_the_call(connect, reply):
    assert connect().call("a.verbatim", lines=f'{{"jsonrpc":"2.0",{reply}}}') == {"content": []}


def test_an_entry_that_a_client_would_reject_costs_no_other(connect):
    resources = [{"uri": "notes://x", "name": None, "description": None}, {"name": "no address"}]
    prompts = [{"name": "p", "arguments": [{"name": "who", "description": None}]}, {"name": None}]
    lists = {"resources/list": {"resources": resources}, "prompts/list": {"prompts": prompts}}
    client = connect(write_config({"a": server("a", library=lists)}))
    client.call("a.echo")
    assert client.result("resources/list")["resources"] == [{"uri": "notes://x", "name": "notes://x"}]
    assert client.result("prompts/list")["prompts"] == [{"name": "a__p", "arguments": [{"name": "who"}]}]
