import asyncio
import gzip
import json

import pytest
from aiohttp import web

from tests.gateway.upstream.remote.scripted import EVENTS, answering, event, hang_up, reply, saying, stream
from tooltare.gateway.upstream.remote import endpoint, transports


def sending(template, **headers):
    async def handler(entry):
        return web.Response(body=template.replace(b"ID", str(entry.id).encode()), headers=headers)

    return handler


@pytest.mark.parametrize("started", [False, True])
async def test_a_write_whose_connection_drops_runs_once(scripted, connect, modern, started):
    async def commit_and_drop(entry):
        if started:
            await stream(entry, b": working\n\n")
        return hang_up(entry)

    server = await scripted(call=commit_and_drop)
    client = connect(server.url, modern=modern)
    assert await client.fault() == "dropped the connection before it had answered"
    assert len(server.got("call")) == 1
    server.script.clear()
    assert await client.call("echo") == "hi"
    assert server.session == (0 if modern else 1)


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_cut_emoji_and_a_stray_byte_still_arrive(scripted, connect, streamed):
    body = b'{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"a\\ud83d b\xff"}]}}'
    server = await scripted(call=sending(b"data: " + body + b"\n\n", **EVENTS) if streamed else sending(body))
    assert await connect(server.url).call("echo") == "a\ufffd b\ufffd"


async def test_unknown_fields_and_long_numbers_are_kept_as_sent(scripted, connect):
    server = await scripted(call=sending(b'{"jsonrpc":"2.0","id":ID,"result":{"novel":[1180591620717411303424,1.10]}}'))
    client = connect(server.url)
    result = await client.upstream.ask("tools/call", {"name": "echo"}, client)
    assert bytes(result["novel"]) == b"[1180591620717411303424,1.10]"


async def test_heartbeats_batches_and_a_stream_left_open_do_not_hold_up_the_reply(scripted, connect):
    async def call(entry):
        report = {
            "jsonrpc": "2.0",
            "method": "notifications/progress",
            "params": {"progressToken": entry.id, "progress": 1},
        }
        await stream(entry, b"data: ping\n\nevent: ping\ndata: {}\n\n", event([report, reply(entry, saying("done"))]))
        await asyncio.Event().wait()

    client = connect((await scripted(call=call)).url)
    assert (await client.call("echo"), client.reports) == ("done", [1])


async def test_streamed_replies_share_one_connection(scripted, connect):
    peers = set()

    async def call(entry):
        peers.add(entry.http.transport.get_extra_info("peername"))
        return await stream(entry, event(reply(entry, saying("hi"))))

    client = connect((await scripted(call=call)).url, modern=True)
    for _ in range(20):
        await client.call("echo")
    assert len(peers) <= 3  # a call can begin while the one before it still reads the end of its stream


@pytest.mark.parametrize(
    ("handler", "fault"),
    [
        (answering(text="<html>SECRET</html>"), "answered HTTP 200 without an MCP reply: check its `url`"),
        (answering(202), "answered HTTP 202 without an MCP reply: check its `url`"),
        (answering(502, text="Cannot POST /mcp?key=SECRET"), "answered HTTP 502 Bad Gateway"),
        (answering(403, text='{"error": {"code": 403, "message": "Bad key SECRET"}}'), "answered HTTP 403 Forbidden"),
        (answering(500, text='{"id": 3, "error": "SECRET"}'), "answered HTTP 500 Internal Server Error"),
        (sending(b'{"jsonrpc":"2.0","id":99,"result":{}}'), "answered HTTP 200 without an MCP reply"),
        (sending(b'{"jsonrpc":"2.0","id":ID,"result":{"content":['), "sent a reply that can't be read"),
    ],
)
async def test_an_answer_that_is_no_reply_fails_the_call_once_without_quoting_it(scripted, connect, handler, fault):
    server = await scripted(call=handler)
    said = await connect(server.url).fault()
    assert said.startswith(fault)
    assert "SECRET" not in said
    assert len(server.got("call")) == 1


@pytest.mark.parametrize("form", ["plain", "streamed", "compressed"])
async def test_a_reply_over_the_limit_fails_only_its_own_call(scripted, connect, monkeypatch, form):
    async def call(entry):
        message = reply(entry, saying("x" * entry.message["params"]["arguments"]["size"]))
        if form == "compressed":
            return web.Response(body=gzip.compress(json.dumps(message).encode()), headers={"content-encoding": "gzip"})
        return await stream(entry, event(message)) if form == "streamed" else web.json_response(message)

    for module in (endpoint, transports):
        monkeypatch.setattr(module, "MAX_SERVER_BYTES", 2**20)
    client = connect((await scripted(call=call)).url)
    assert await client.fault(size=2**21) == "sent a message over the limit of 1 MB"
    assert await client.call("echo", size=3) == "xxx"
