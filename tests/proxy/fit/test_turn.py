"""Failing open, and what reaches the client and the recorder."""

import asyncio
import gzip
import json

import pytest
from aiohttp import web

from tests.proxy.fit.providers import Anthropic, Chat, Gemini, Refusal, events_of
from tests.proxy.fit.rig import TOOLS, call, find, fitting, text
from tooltare.proxy.fit.picking import ToolPicker

DONE = [text("Done.")]


def refusing(status):
    def refuse(body):
        raise Refusal("no such field", status)

    return refuse


async def test_a_refused_rewrite_is_sent_as_it_came_and_said_once_and_that_conversation_is_left_alone(api, stream):
    async with fitting(api, stream=stream) as rig:
        await rig.turn(refusing(400), [call("bash")], user="Get the forecast")
        assert rig.provider.raw[-1] == rig.posted
        await rig.restart()
        await rig.turn(DONE)
        assert rig.provider.raw[-1] == rig.posted and len(rig.provider.raw) == 3
        [said] = rig.said
        assert "400 (no such field)" in said
        rig.history = []
        await rig.turn(DONE, user="Create a coupon")
        assert "find_tools" in rig.offered


async def test_thinking_that_was_written_behind_a_rewrite_does_not_block_the_original():
    async with fitting(Anthropic()) as rig:
        await rig.turn([call("bash")], user="Get the forecast")
        await rig.turn(refusing(400), [call("bash")])
        await rig.turn(DONE)
        assert len(rig.offered) == len(TOOLS) and len(rig.provider.refused) == 2


async def test_a_request_that_is_refused_as_it_came_too_does_not_stop_the_fitting():
    async with fitting(Chat()) as rig:
        rig.history = rig.api.user("Get the forecast")
        assert (await rig.post(refusing(400), refusing(400)))[0] == 400
        await rig.turn(DONE)
        assert "find_tools" in rig.offered and rig.said == []


@pytest.mark.parametrize("status", [401, 429, 500, 503])
async def test_an_error_that_is_no_refusal_is_passed_on_and_the_request_is_not_sent_again(status):
    async with fitting(Chat()) as rig:
        rig.history = rig.api.user("Get the forecast")
        assert (await rig.post(refusing(status)))[0] == status
        assert len(rig.provider.raw) == 1 and rig.said == []


async def test_a_rewrite_on_which_the_server_fails_twice_is_given_up_for_the_clients_next_try():
    async with fitting(Chat()) as rig:
        rig.history = rig.api.user("Get the forecast")
        for _ in range(2):
            await rig.post(refusing(500))
        await rig.turn(DONE)
        assert rig.provider.raw[-1] == rig.posted and len(rig.said) == 1


async def test_an_error_of_ours_sends_the_original(monkeypatch, api):
    monkeypatch.setattr(ToolPicker, "update", lambda *_: 1 / 0)
    async with fitting(api) as rig:
        await rig.turn([call("bash")], user="Get the forecast")
        await rig.turn(DONE)
        assert rig.provider.raw[-1] == rig.posted and len(rig.said) == 1


async def test_an_error_of_ours_while_answering_find_tools_asks_again_with_every_tool(monkeypatch, api, stream):
    monkeypatch.setattr(ToolPicker, "answer", lambda *_: 1 / 0)
    async with fitting(api, stream=stream) as rig:
        await rig.turn([find("atlas")], [call("library_get_atlas")], user="Get the forecast")
        assert rig.provider.raw[-1] == rig.posted and b"find_tools" not in rig.received and len(rig.said) == 1


@pytest.mark.parametrize("odd", [{"n": 2}, {"messages": "hello"}, {"messages": [7]}, {"tools": {"a": 1}}])
async def test_a_shape_that_is_not_known_is_sent_as_it_came_and_said_once(odd):
    async with fitting(Chat()) as rig:
        rig.api.check, rig.api.prefix, rig.extra = lambda *_: None, lambda _: [], odd
        for _ in range(2):
            await rig.turn(DONE, user="Get the forecast")
        assert rig.provider.raw[-1] == rig.posted and len(rig.said) == 1


async def test_what_is_not_rewritten_keeps_its_bytes():
    odd = b'{ "role":"user", "content":"Get the forecast \\u00e9", "n":1.10, "id":123456789012345678901234567890 }'
    async with fitting(Chat()) as rig:
        rig.provider.replies = [DONE]
        data = json.dumps(rig.body() | {"messages": ["ODD"]}).encode().replace(b'"ODD"', odd)
        await rig.client.post(rig.api.url, data=data)
        assert odd in rig.provider.raw[0] and "find_tools" in rig.offered


async def test_half_an_emoji_does_not_stop_the_fitting():
    async with fitting(Chat()) as rig:
        await rig.turn(DONE, user="Get the forecast \ud83d")
        assert "weather_get_forecast" in rig.offered and "find_tools" in rig.offered


async def test_a_compressed_request_and_a_compressed_reply_are_read():
    async with fitting(api := Chat()) as rig:
        rig.history = api.user("Get the forecast")
        packed = gzip.compress(json.dumps(api.reply({}, [find("atlas")], 9, False)).encode())
        rig.provider.replies = [web.Response(body=packed, headers={"Content-Encoding": "gzip"}), DONE]
        data = gzip.compress(json.dumps(rig.body()).encode())
        response = await rig.client.post(api.url, data=data, headers={"Content-Encoding": "gzip"})
        assert "Done." in await response.text() and "library_get_atlas" in rig.offered


async def test_text_reaches_the_client_while_the_model_is_still_writing(api):
    async with fitting(api, stream=True) as rig:
        rig.history, heard = api.user("Get the forecast"), asyncio.Event()
        events = api.reply(rig.body(), [text("Sunshine"), call("bash")], 9, True)
        cut = next(at for at, event in enumerate(events) if b"Suns" in event) + 1

        async def slowly():
            yield b"".join(events[:cut])
            await heard.wait()
            yield b"".join(events[cut:])

        rig.provider.replies = [web.Response(body=slowly(), content_type="text/event-stream")]
        response = await rig.client.post(api.path(True), json=rig.body())
        await asyncio.wait_for(response.content.readuntil(b"Suns"), 30)
        heard.set()
        assert b"bash" in await response.read()


async def test_an_error_in_a_later_round_ends_the_open_stream_with_that_error(api):
    async with fitting(api, stream=True) as rig:
        rig.history = api.user("Get the forecast")
        _, data = await rig.post([find("atlas")], refusing(429))
        assert "no such field" in json.dumps(events_of(data)[-1]) and len(rig.provider.raw) == 2


async def test_a_stream_that_stops_in_a_search_starts_no_other_round():
    async with fitting(api := Chat(), stream=True) as rig:
        rig.history = api.user("Get the forecast")
        cut = b"".join(api.reply({}, [find("atlas")], 9, True)[:-3])
        _, data = await rig.post(web.Response(body=cut, content_type="text/event-stream"))
        assert b"find_tools" not in data and b"[DONE]" not in data and len(rig.provider.raw) == 1


async def test_a_tools_name_may_arrive_in_pieces():
    pieces = [{"id": "a", "function": {"name": "find"}}, {"function": {"name": "_tools"}}]
    pieces.append({"function": {"arguments": '{"query": "atlas"}'}})
    deltas = [{"reasoning_content": "Hm.", "tool_calls": [piece | {"index": 0}]} for piece in pieces]
    events = [json.dumps({"choices": [{"delta": delta, "finish_reason": None}]}) for delta in deltas]
    body = "".join(f"data: {event}\r\n\r\n" for event in [*events, "[DONE]"])
    async with fitting(Chat(), stream=True) as rig:
        await rig.turn(web.Response(text=body, content_type="text/event-stream"), DONE, user="Hello")
        assert b"find" not in rig.received and "library_get_atlas" in rig.offered


async def test_code_assists_envelope_and_a_stream_in_one_json_list_are_read():
    async with fitting(api := Gemini()) as rig:
        rig.history = api.user("Get the forecast")
        turn = rig.fitter.begin(json.dumps({"model": api.model, "request": rig.body()}).encode(), "/v1:generateContent")
        assert turn.answered(json.dumps([{"response": api.reply({}, [find("atlas")], 9, False)}]).encode()) is None
        sent = json.loads(turn.body)
        assert sent["model"] == api.model and "library_get_atlas" in api.visible(sent["request"])


async def test_the_recorder_gets_the_turn_as_it_came_and_each_round_as_it_was_sent(stream):
    async with fitting(Chat(), stream=stream) as rig:
        await rig.turn([find("atlas")], DONE, user="Get the forecast")
    [kept] = rig.kept
    assert [kept.original.data, kept.rounds[0].request.data, kept.request.data] == [rig.posted, *rig.provider.raw]
    assert b"find_tools" in kept.rounds[0].reply.data


async def test_an_inspection_sees_every_round_and_can_withhold_a_reply(stream):
    seen = []

    def inspect(original, exchange):
        seen.append(exchange.status)
        return b"delete" not in exchange.reply.data

    async with fitting(Chat(), stream=stream, inspect=inspect) as rig:
        await rig.turn([find("atlas")], [call("bash")], user="Get the forecast")
        status, data = await rig.post([call("library_delete_atlas")])
        assert (seen, status) == ([200] * 3, 400) and b"delete" not in data
