import base64
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare.models.prompt import Reply, ToolCall, Usage
from tooltare.models.reply import read_reply

CALL = ToolCall("1", "weather", arguments='{"at":"Oslo"}')
CLAUDE_USAGE = {
    "input_tokens": 10,
    "cache_read_input_tokens": 80,
    "cache_creation_input_tokens": 10,
    "output_tokens": 5,
}
CHAT_USAGE = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 80}, "completion_tokens": 5}
USE = {"type": "tool_use", "id": "1", "name": "weather", "input": {"at": "Oslo"}}
ITEM = {"type": "function_call", "call_id": "1", "name": "weather", "arguments": CALL.arguments}
RESPONSE = {
    "output": [ITEM],
    "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 80}, "output_tokens": 5},
}
GEMINI = {
    "candidates": [{"content": {"parts": [{"functionCall": {"id": "1", "name": "weather", "args": {"at": "Oslo"}}}]}}],
    "usageMetadata": {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 80,
        "candidatesTokenCount": 3,
        "thoughtsTokenCount": 2,
    },
}


def stream(*events, end="\n"):
    return "".join(f": ping{end}event: e{end}data: {json.dumps(event)}{end}{end}" for event in events).encode()


def chunk(**call):
    return {"choices": [{"delta": {"tool_calls": [{"index": 0, **call}]}}]}


CLAUDE_STREAM = stream(
    {"type": "message_start", "message": {"usage": CLAUDE_USAGE | {"output_tokens": 1}}},
    {"type": "content_block_start", "index": 1, "content_block": USE | {"input": {}}},
    {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"at":'}},
    {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '"Oslo"}'}},
    {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 5}},
)
CHAT_STREAM = stream(
    chunk(id="1", function={"name": "weather", "arguments": '{"at":'}),
    chunk(function={"arguments": '"Oslo"}'}),
    {"choices": [], "usage": CHAT_USAGE},
    end="\r\n",
)
CHAT_CALL = {"id": "1", "function": {"name": "weather", "arguments": CALL.arguments}}


@pytest.mark.parametrize(
    ("data", "written"),
    [
        (CLAUDE_STREAM, 10),
        (json.dumps({"type": "message", "content": [USE], "usage": CLAUDE_USAGE}).encode(), 10),
        (CHAT_STREAM + b"data: [DONE]\n\n", 0),
        (json.dumps({"choices": [{"message": {"tool_calls": [CHAT_CALL]}}], "usage": CHAT_USAGE}).encode(), 0),
        (
            stream(
                {"type": "response.output_item.done", "item": ITEM},
                {"type": "response.completed", "response": RESPONSE},
            ),
            0,
        ),
        (json.dumps(RESPONSE).encode(), 0),
        (stream({"response": GEMINI}), 0),
        (json.dumps([GEMINI]).encode(), 0),
    ],
)
def test_every_api_gives_the_whole_input_and_each_call_once(data, written):
    assert read_reply(data) == Reply("", Usage(100, 80, written, 5), (CALL,))


def test_calls_that_share_an_index_are_told_apart_by_id():
    reply = read_reply(stream(chunk(id="1", function={"name": "a"}), chunk(id="2", function={"name": "b"})))
    assert [call.name for call in reply.calls] == ["a", "b"]


def test_an_error_in_mid_stream_keeps_the_usage_before_it():
    reply = read_reply(CLAUDE_STREAM + stream({"type": "error", "error": {"message": "Overloaded"}}))
    assert (reply.error, reply.usage.input) == ("Overloaded", 100)


def test_writes_to_the_hourly_cache_are_told_apart():
    usage = CLAUDE_USAGE | {"cache_creation": {"ephemeral_1h_input_tokens": 7}}
    assert read_reply(json.dumps({"type": "message", "usage": usage}).encode()).usage.cache_write_1h == 7


@given(st.integers(CLAUDE_STREAM.index(b"\n\n"), len(CLAUDE_STREAM)))
def test_a_stream_that_is_cut_anywhere_gives_what_it_held(cut):
    assert read_reply(CLAUDE_STREAM[:cut]).usage.input == 100


@pytest.mark.parametrize("data", [b"", b"<html>Bad gateway</html>", b"\xff\x00", b"[1, 2]", b"[" * 100_000])
def test_a_foreign_reply_gives_nothing(data):
    assert read_reply(data) == Reply()


def test_a_routers_input_figure_that_leaves_the_cache_out_gets_it_back():
    usage = {"prompt_tokens": 4, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 16}
    assert read_reply(json.dumps({"choices": [], "usage": usage}).encode()).usage == Usage(100, 80, 16)


def test_reasoning_that_is_reported_apart_is_output_too():
    def output(**usage):
        return read_reply(json.dumps({"choices": [], "usage": {"prompt_tokens": 100, **usage}}).encode()).usage.output

    reasoning = {"completion_tokens_details": {"reasoning_tokens": 30}}
    assert output(completion_tokens=40, total_tokens=140, **reasoning) == 40
    assert output(completion_tokens=40, total_tokens=170, **reasoning) == 70
    assert output(completion_tokens=10, **reasoning) == 40


def test_bedrocks_binary_stream_is_read_as_far_as_it_goes():
    def frame(payload):
        data = json.dumps(payload).encode()
        return struct.pack("!III", 16 + 3 + len(data), 3, 0) + b"abc" + data + bytes(4)

    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 7, "cache_read_input_tokens": 70}}},
        {"type": "content_block_delta", "delta": {"text": "Hello"}},
    ]
    stream = b"".join(frame({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events)
    reply = read_reply(stream + frame({"message": "Throttled"}) + stream[:20])
    assert (reply.usage.input, reply.text, reply.error) == (77, "Hello", "Throttled")


def test_ollamas_own_lines_give_usage_calls_and_text():
    call = {"function": {"name": "find", "arguments": {"q": 1}}}
    lines = [
        {"model": "m", "message": {"content": "Looking", "tool_calls": [call, call]}, "done": False},
        {"model": "m", "message": {"content": ""}, "done": True, "prompt_eval_count": 31, "eval_count": 4},
    ]
    reply = read_reply("\n".join(map(json.dumps, lines)).encode())
    assert (reply.usage.input, reply.usage.output, reply.text) == (31, 4, "Looking")
    assert [(call.name, call.arguments) for call in reply.calls] == [("find", '{"q":1}')] * 2
