import json

import pytest

from tests.models.servers import serving
from tests.proxy.record.traffic import TOOLS, exchange, reply, request, tool
from tooltare.proxy.record.exchange import Body, CapturedRound, Origin
from tooltare.proxy.record.writer import TurnWriter

CHAT = "/v1/chat/completions"
TOO_LONG = {"error": {"message": "request (9000 tokens) exceeds the available context size (4096 tokens)"}}


def writer(**origin):
    return TurnWriter(Origin(keep_days=90, **origin))


def chat(words=1, answer=None, *, model="qwen3", said="Done.", reported=20, **fields):
    tools = [{"type": "function", "function": {"name": "find", "parameters": {}}}]
    body = {"model": model, "tools": tools, "messages": [{"role": "user", "content": "word " * words}]}
    answer = answer or {"choices": [{"message": {"content": said}}], "usage": {"prompt_tokens": reported}}
    return exchange(body, json.dumps(answer).encode(), **{"path": CHAT} | fields)


def body(value):
    return Body(json.dumps(value).encode())


def test_a_local_server_is_asked_for_its_window_once_and_a_provider_never():
    with serving({"/props": {"default_generation_settings": {"n_ctx": 8192}}}) as (url, asked):
        recording = writer(upstream=url)
        recording.enter(chat(model="gpt-5"))
        assert not asked
        assert [recording.enter(chat()).ceiling for _ in range(3)] == [8192] * 3
        assert asked.count("/props") == 1
        assert writer(upstream=url, client_ceiling=4000).enter(chat()).ceiling == 4000
        assert writer(upstream=url, client_ceiling=64_000).enter(chat()).ceiling == 8192
        assert writer(upstream=url, ceiling=64_000).enter(chat()).ceiling == 64_000


def test_an_overflow_keeps_its_size_and_learns_the_window():
    turn = writer().enter(chat(9000, TOO_LONG, status=400))
    assert (turn.failure, turn.ceiling, turn.accepted) == ("overflow", 4096, False)
    assert turn.total_tokens > 9000


def test_a_request_that_the_server_cut_keeps_its_whole_size():
    turn = writer(ceiling=4096).enter(chat(9000, reported=4096))
    assert (turn.failure, turn.reported.input) == ("cut", 4096)
    assert turn.total_tokens > 9000


def test_a_call_left_as_text_is_a_failure():
    assert writer().enter(chat(said='<tool_call>{"name": "find"')).failure == "call_as_text"
    assert writer().enter(chat()).failure is None


@pytest.mark.parametrize("path", ["/v1/models/count-tokens:rawPredict", "/model/m/count-tokens", "/tokenize"])
def test_a_count_is_not_a_turn(path):
    assert writer().enter(chat(path=path)) is None


def test_fit_is_charged_its_hidden_rounds_and_the_cache_that_it_lost():
    recording, many = writer(), (*TOOLS, *(tool(f"mcp__crm__t{n}", "word " * 100) for n in range(20)))
    long = "long " * 500
    first = recording.enter(exchange(request(long), original=body(request(long, tools=many))))
    assert first.fit.saved == first.fit.came_base_tokens - first.base_tokens > 2000

    said = (long, "Yes.", "Go on.")
    hidden = CapturedRound(body(request(*said)), Body(reply(fresh=1200, output=30)))
    grown = request(*said, tools=many[:4])
    second = recording.enter(exchange(grown, original=body(request(*said, tools=many)), rounds=(hidden,)))
    assert (second.thread, second.fit.hidden_rounds, second.fit.hidden_tokens) == (first.thread, 1, 1230)
    assert 500 < second.fit.lost_cache_tokens < 530
    assert [other.usage.input for other in second.reported.others] == [1200]
    assert second.prefix_break.change == "added"
