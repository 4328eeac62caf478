import json
import subprocess
import sys

import pytest

import tooltare
from tests.gateway.client import journal, write_config
from tooltare import Gateway, TooltareError

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
IMAGE = {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}


def use(name, /, **arguments):
    return {"type": "tool_use", "id": "t1", "name": name, "input": arguments}


def test_the_public_names_load_on_first_use_only():
    assert tooltare.__all__ == [
        "Bill",
        "Budget",
        "Fit",
        "Gateway",
        "Item",
        "Result",
        "ToolCount",
        "TooltareError",
        "count_tools",
        "itemise",
    ]
    assert all(getattr(tooltare, name).__name__ == name for name in tooltare.__all__)
    code = "import sys, tooltare; print([m for m in sys.modules if m.startswith(('tooltare.', 'msgspec', 'asyncio'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['tooltare.version']"


def test_a_tool_counts_the_same_in_every_shape_and_as_in_a_request():
    named = {"name": "weather", "description": "Today's weather."}
    shapes = [named | {key: SCHEMA} for key in ("inputSchema", "input_schema", "parameters")]
    counts = {
        tooltare.count_tools([shape], "claude-sonnet-4-5").total_tokens for shape in [*shapes, {"function": shapes[2]}]
    }
    request = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 9,
        "tools": [shapes[1]],
        "messages": [{"role": "user", "content": "Hi"}],
    }
    assert counts == {item.tokens for item in tooltare.itemise(request).items if item.name == "weather"}
    with pytest.raises(TooltareError, match="needs a `name`"):
        tooltare.count_tools(named)


async def test_each_apis_call_is_answered_in_its_own_shape():
    picture = {"name": "a.reply", "args": {"result": IMAGE}}
    async with Gateway.from_config(write_config()) as gateway:
        assert (await gateway.tools("anthropic"))[0].keys() == {"name", "description", "input_schema"}
        assert (await gateway.tools("openai"))[1]["function"]["name"] == "call_tool_read"
        assert (await gateway.tools("openai-responses"))[3]["strict"] is False
        [block] = (await gateway.dispatch(use("call_tool_read", **picture)))["content"]
        assert block["source"] == {"type": "base64", "media_type": "image/png", "data": "AAAA"}
        call = {"name": "call_tool_read", "arguments": json.dumps(picture)}
        item = await gateway.dispatch({"type": "function_call", "call_id": "c", **call})
        assert item["output"][1] == {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
        message = await gateway.dispatch({"id": "c", "function": call})
        assert (message["role"], "AAAA" in message["content"]) == ("tool", False)
        assert (await gateway.dispatch({"id": "c", "function": call | {"arguments": "{"}}))["content"].startswith(
            "Error:"
        )
        assert (await gateway.call("call_tool_read", {"code": "await a.state() * 10"})).text.strip() == "40"
        assert (await gateway.call("call_tool_read", {"name": "a.wipe"})).is_error
        assert (await gateway.call("a__wipe")).is_error
    with pytest.raises(TooltareError, match="async with"):
        await gateway.tools("openai")


async def test_deferred_tools_are_loaded_by_reference_and_denied_ones_are_absent():
    async with Gateway.from_config(write_config(deny=["a.wipe"]), defer_loading=True) as gateway:
        tools = {tool["name"]: tool.get("defer_loading") for tool in await gateway.tools("anthropic")}
        assert (tools["retrieve_tools"], tools["a__save_note"], "a__wipe" in tools) == (None, True, False)
        found = await gateway.dispatch(use("retrieve_tools", query="save a note"))
        assert found["content"] == [{"type": "tool_reference", "tool_name": "a__save_note"}]
        nothing = await gateway.dispatch(use("retrieve_tools", query="book a flight"))
        assert nothing["content"][0]["text"].startswith("No good match")
        assert not (await gateway.dispatch(use("a__save_note", text="x")))["is_error"]
        assert (await gateway.dispatch(use("a__wipe")))["is_error"]
    assert (len(journal("a", "start")), len(journal("a", "tools/call"))) == (1, 1)


async def test_half_an_emoji_in_a_call_is_sent_and_a_gateway_is_entered_once():
    async with Gateway.from_config(write_config()) as gateway:
        result = await gateway.call("call_tool_read", {"name": "a.echo", "args": {"text": "cut \ud83d"}})
    assert json.loads(result.text)["arguments"] == {"text": "cut \ufffd"}
    with pytest.raises(TooltareError, match="entered once"):
        await gateway.__aenter__()
