import gzip
import json
import sys
import zlib

import brotli
import pytest

from tests.proxy.record.traffic import TOOLS, exchange, reply, request, result, stored, tool, turn_writer, use
from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.measure.requests import read_requests
from tooltare.models.prompt import Usage
from tooltare.proxy.compression import zstd
from tooltare.proxy.record.exchange import Body
from tooltare.proxy.record.retention import bodies_dir
from tooltare.store import turns

KEY = "sk-test-0123456789"


def everything_on_disk():
    return b"".join(path.read_bytes() for path in paths.state_dir().rglob("*") if path.is_file())


def test_reported_usage_is_the_total_and_the_gap_is_an_item():
    turn = turn_writer().enter(exchange(request("hello"), reply(fresh=10, read=2000, write=300, output=7)))
    assert stored() == [turn]
    assert (turn.basis, turn.total_tokens, turn.reported) == ("reported", 2310, Usage(2310, 2000, 300, output=7))
    base = stored(lambda store: turns.read_base(store, turn.base_digest))
    assert sum(tokens for *_, tokens in base) == turn.base_tokens
    assert sum(tokens for *_, tokens in (*base, *turn.rest)) == 2310
    assert turn.rest[-1][0] == "unattributed"


def test_a_turn_without_usage_keeps_our_count():
    turn = turn_writer().enter(exchange(request("hello"), b'{"type": "error"}', status=529))
    assert (turn.basis, turn.status, turn.reported) == ("counted", 529, None)


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("br", brotli.compress),
        ("zstd", lambda data: zstd.compress(data[:50]) + zstd.compress(data[50:])),
    ],
)
def test_compressed_requests_and_replies_are_read(coding, pack):
    bodies = {"request": Body(pack(json.dumps(request("hi")).encode()), coding), "reply": Body(pack(reply()), coding)}
    assert turn_writer().enter(exchange({}, **bodies)).reported.input == 100


def test_a_body_that_cannot_be_unpacked_is_named():
    with pytest.raises(TooltareError, match="unpacked as 'gzip'"):
        turn_writer().enter(exchange({}, request=Body(b"plain", "gzip")))


@pytest.mark.parametrize(
    "fields",
    [
        {"path": "/v1/messages/count_tokens"},
        {"request": Body(b"\xff\xfe not json")},
        {"request": Body(b"[1]")},
        {"request": Body(b'{"model": "m", "input": "text"}'), "path": "/v1/embeddings"},
    ],
)
def test_what_no_model_reads_is_no_turn(fields):
    assert turn_writer().enter(exchange(request("hi"), **fields)) is None
    assert stored() == []


def test_no_text_or_key_is_stored_by_default():
    book, call = turn_writer(), use("a", "mcp__crm__find", name="PRIVATE-argument")
    book.enter(exchange(request("PRIVATE-prompt", system="PRIVATE-system"), reply(call), keys=(KEY,)))
    book.enter(exchange(request("PRIVATE-prompt", call, result("a", "PRIVATE-result", True)), keys=(KEY,)))
    assert b"crm" in everything_on_disk()
    assert b"PRIVATE" not in everything_on_disk()
    assert KEY.encode() not in everything_on_disk()


def test_kept_bodies_can_be_measured_and_hold_no_key():
    body = request(f"PRIVATE env: {KEY}") | {"mcp_servers": [{"name": "x", "authorization_token": "TOKEN"}]}
    turn_writer(keep_bodies=True).enter(exchange(body, f"bad key {KEY}".encode(), status=401, keys=(KEY, "")))
    (saved,) = read_requests(bodies_dir()).requests
    assert saved.body["messages"][0]["content"] == "PRIVATE env: (removed)"
    assert KEY.encode() not in everything_on_disk()
    assert b"TOKEN" not in everything_on_disk()
    assert sys.platform == "win32" or {path.stat().st_mode & 0o777 for path in bodies_dir().iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("name", "text", "error", "outcome"),
    [
        ("mcp__crm__find", "unknown tool, says this document", False, "ok"),
        ("mcp__crm__find", "No customer has that name.", True, "tool_error"),
        ("mcp__crm__find", "MCP error -32602: Input validation error: at a", True, "bad_arguments"),
        ("mcp__crm__find", "MCP error -32000: Connection closed", True, "server_error"),
        ("Read", "Claude requested permissions to read x, but you haven't granted it yet.", True, "refused"),
        ("Read", "The webhook answered 500", True, "tool_error"),
        ("Invented", "What?", False, "unknown_tool"),
    ],
)
def test_the_next_request_settles_a_call(name, text, error, outcome):
    book, call = turn_writer(), use("a", name)
    book.enter(exchange(request("hi"), reply(call)))
    book.enter(exchange(request("hi", call, result("a", text, error))))
    (settled,) = stored(turns.read_calls)
    assert (settled.name, settled.outcome) == (name, outcome)
    assert settled.result_tokens > 0


def test_a_result_weighs_what_the_bill_says_even_when_ids_repeat():
    book, call, history = turn_writer(), use("call_0", "mcp__crm__find"), ["hi"]
    for text in ("word " * 500, "short"):
        book.enter(exchange(request(*history), reply(call)))
        history += [call, result("call_0", text)]
    turn = book.enter(exchange(request(*history)))
    long, short = stored(turns.read_calls)
    assert (long.server, long.tool) == ("crm", "find")
    assert long.result_tokens > 500 > short.result_tokens
    assert long.result_tokens + short.result_tokens == sum(row[3] for row in turn.rest if row[0] == "tool_results")


def test_a_side_question_between_a_call_and_its_result_loses_nothing():
    book, call = turn_writer(), use("a", "Read")
    book.enter(exchange(request("hi"), reply(call)))
    book.enter(exchange(request("hi", "yes?", "what is happening?")))
    book.enter(exchange(request("hi", call, result("a", "text"))))
    assert [call.outcome for call in stored(turns.read_calls)] == ["ok"]


def test_code_that_calls_tools_is_a_use_of_each():
    tools = [{"type": "custom", "name": "exec"}, {"type": "function", "name": "shell"}]
    call = {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "tools.shell({}); tools.other({})"}
    answer = json.dumps({"object": "response", "output": [call]}).encode()
    turn_writer().enter(exchange({"model": "gpt-5", "tools": tools, "input": "hi"}, answer, path="/v1/responses"))
    assert [(call.name, call.tool) for call in stored(turns.read_calls)] == [("exec", "shell")]


def test_calls_without_ids_are_settled_in_order():
    calls = [{"functionCall": {"name": "look", "args": {"n": n}}} for n in (1, 2)]
    answers = [{"functionResponse": {"name": "look", "response": r}} for r in ({"output": "x"}, {"error": "broke"})]
    body = {"tools": [{"functionDeclarations": [{"name": "look"}]}], "contents": [{"parts": [{"text": "hi"}]}]}
    book, path = turn_writer(), "/v1beta/models/gemini-2.5-pro:generateContent"
    book.enter(exchange(body, json.dumps({"candidates": [{"content": {"parts": calls}}]}).encode(), path=path))
    body["contents"] += [{"role": "model", "parts": calls}, {"role": "user", "parts": answers}]
    book.enter(exchange(body, path=path))
    assert [call.outcome for call in stored(turns.read_calls)] == ["ok", "tool_error"]


@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        ({}, None),
        ({"tools": (TOOLS[0], tool("mcp__crm__new"), *TOOLS[1:])}, ("mcp_tools", "new", "added")),
        ({"tools": (*TOOLS, tool("mcp__crm__new"))}, ("mcp_tools", "new", "added")),
        ({"tools": TOOLS[:2]}, ("mcp_tools", "merge", "removed")),
        ({"tools": (TOOLS[0], TOOLS[2], TOOLS[1])}, ("mcp_tools", "merge", "moved")),
        ({"tools": (tool("Read", "Reworded."), *TOOLS[1:])}, ("builtin_tools", "Read", "changed")),
        ({"tools": (*TOOLS[:2], TOOLS[2] | {"cache_control": {"type": "ephemeral"}})}, None),
        ({"tools": (*TOOLS, tool("mcp__crm__new") | {"defer_loading": True})}, None),
        ({"system": "It is 10:01."}, ("system", "system prompt", "changed")),
        ({"model": "claude-opus-4-5"}, ("model", "claude-opus-4-5", "changed")),
    ],
)
def test_the_item_that_broke_the_prefix_is_named(change, blamed):
    book = turn_writer()
    first = book.enter(exchange(request("hi")))
    second = book.enter(exchange(request("hi", "yes?", "go on", **change)))
    broken = second.prefix_break
    assert (first.prefix_break, second.thread) == (None, first.thread)
    assert (broken and (broken.category, broken.name, broken.change)) == blamed


def test_titles_subagents_side_questions_and_failures_break_nothing():
    book = turn_writer()
    main = book.enter(exchange(request("hi")))
    others = [
        book.enter(exchange(request("hi", tools=(), system="Name this session."))),
        book.enter(exchange(request("a subtask"), agent="a1")),
        book.enter(exchange(request("another", tools=TOOLS[:1]))),
    ]
    book.enter(exchange(request("hi", "yes?", "what might the user say next?")))
    book.enter(exchange(request("hi", "yes?", "go on", system="Rejected."), status=400))
    assert book.enter(exchange(request("hi", "yes?", "go on"))).thread == main.thread
    assert len({turn.thread for turn in (main, *others)}) == 4
    assert not any(turn.prefix_break or turn.compacted for turn in stored())


def test_a_conversation_that_is_replaced_by_a_summary_was_compacted():
    book = turn_writer()
    first = book.enter(exchange(request("hi", "long answer " * 200, "more")))
    second = book.enter(exchange(request("Summary: we talked.")))
    assert (second.compacted, second.thread) == (True, first.thread)


def test_agents_with_no_session_header_are_told_apart_by_their_conversations():
    book = turn_writer()
    talks = [("task A",), ("task B",), ("task A", "ok", "next"), ("task B", "ok", "next"), ("task A",)]
    a, b, a_again, b_again, rerun = (book.enter(exchange(request(*talk), session="")).session for talk in talks)
    assert (a_again, b_again) == (a, b)
    assert len({a, b, rerun}) == 3


def test_a_turn_that_continues_from_the_providers_copy_stays_in_its_session():
    book = turn_writer()
    body = {"model": "gpt-5", "tools": [{"type": "function", "name": "look"}], "input": "a long question " * 50}
    call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    answer = json.dumps({"object": "response", "output": [call], "usage": {"input_tokens": 900}}).encode()
    first = book.enter(exchange(body, answer, session="", path="/v1/responses"))
    body |= {"previous_response_id": "r1", "input": [{"type": "function_call_output", "call_id": "c", "output": "x"}]}
    second = book.enter(exchange(body, answer, session="", path="/v1/responses"))
    assert (second.session, second.total_tokens, second.prefix_break, second.compacted) == (
        first.session,
        900,
        None,
        False,
    )
    assert stored(turns.read_calls)[0].outcome == "ok"


def test_arguments_that_a_model_wrote_into_a_tools_name_are_not_stored():
    book, call = turn_writer(), use("1", 'mcp__crm__find(name="PRIVATE")')
    book.enter(exchange(request("hello"), reply(call)))
    book.enter(exchange(request("hello", call, result("1", "No such tool", error=True))))
    assert [call.outcome for call in stored(turns.read_calls)] == ["unknown_tool"]
    assert b"PRIVATE" not in everything_on_disk()


def test_an_error_in_place_of_a_stream_is_no_accepted_turn():
    error = b'event: error\ndata: {"type": "error", "error": {"message": "Overloaded"}}\n\n'
    assert [turn_writer().enter(exchange(request("hello"), answer)).accepted for answer in (error, reply())] == [
        False,
        True,
    ]


def test_a_reply_that_was_compressed_event_by_event_is_read_whole():
    packed = b"".join(gzip.compress(line) for line in reply(output=7).splitlines(keepends=True))
    assert turn_writer().enter(exchange(request("hello"), reply=Body(packed, "gzip"))).reported.output == 7


def test_a_reply_that_cannot_be_unpacked_costs_only_its_usage():
    assert turn_writer().enter(exchange(request("hello"), reply=Body(b"damaged", "gzip"))).basis == "counted"
