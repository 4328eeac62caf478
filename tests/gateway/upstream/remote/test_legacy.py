import asyncio

import pytest
from aiohttp import web

from tests.gateway.upstream.remote.scripted import answering, event, hang_up, rejecting, reply, saying, stream
from tooltare.errors import RpcError

CHANGED = "notifications/tools/list_changed"


async def test_one_session_carries_every_call_and_is_ended_on_close(scripted, connect):
    server = await scripted()
    client = connect(server.url)
    await client.call("echo")
    await client.call("echo")
    await client.close()
    assert [entry.method for entry in server.seen] == [
        "initialize",
        "initialized",
        "GET",
        "list",
        "call",
        "call",
        "DELETE",
    ]
    later = {(entry.headers["mcp-session-id"], entry.headers["mcp-protocol-version"]) for entry in server.seen[1:]}
    assert later == {("s1", "2025-06-18")}


@pytest.mark.parametrize(
    "refusal", [answering(404), rejecting(404, -32001), rejecting(400, -32000, "No valid session ID provided")]
)
async def test_a_forgotten_session_is_replaced_and_the_call_runs_once(scripted, connect, refusal):
    async def forget_the_first(entry):
        return await refusal(entry) if entry.headers.get("mcp-session-id") == "s1" else None

    server = await scripted()
    client = connect(server.url)
    await client.call("echo")
    server.script["every"] = forget_the_first
    assert await client.call("echo") == "hi"
    assert [entry.headers["mcp-session-id"] for entry in server.got("call")] == ["s1", "s1", "s2"]


@pytest.mark.parametrize("status", [400, 404])
@pytest.mark.parametrize("ping", [None, rejecting(404, -32601)])
async def test_an_error_about_the_call_itself_is_not_taken_for_a_lost_session(scripted, connect, status, ping):
    server = await scripted(call=rejecting(status, -32000, "Browser session not found"), ping=ping)
    with pytest.raises(RpcError, match="Browser session not found"):
        await connect(server.url).call("echo")
    assert (len(server.got("call")), server.session) == (1, 1)


@pytest.mark.parametrize("abruptly", [False, True])
async def test_a_broken_stream_is_resumed_and_the_call_is_not_sent_again(scripted, connect, abruptly):
    async def call(entry):
        response = await stream(entry, b"id: e1\nretry: 10\ndata:\n\n", b'id: lost\ndata: {"jsonrpc"')
        return hang_up(entry) if abruptly else response

    async def resume(entry):
        match entry.headers.get("last-event-id"):
            case "e1":
                return await stream(entry, b"id: e2\ndata:\n\n")
            case "e2":
                return await stream(entry, event(reply(server.got("call")[0], saying("resumed"))))

    server = await scripted(call=call, GET=resume)
    assert await connect(server.url).call("echo") == "resumed"
    assert len(server.got("call")) == 1


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (503, 3)])
async def test_a_stream_that_cannot_be_resumed_fails_without_a_second_call(scripted, connect, status, tries):
    async def resume(entry):
        return web.Response(status=status) if "last-event-id" in entry.headers else None

    server = await scripted(call=lambda entry: stream(entry, b"id: e1\nretry: 10\ndata:\n\n"), GET=resume)
    assert "dropped the connection" in await connect(server.url).fault()
    assert (len(server.got("call")), len(server.got("GET"))) == (1, 1 + tries)


async def test_the_standalone_stream_is_picked_up_where_it_ended(scripted, connect):
    async def listen(entry):
        if entry.headers.get("last-event-id") != "g1":
            return await stream(entry, b"id: g1\nretry: 10\ndata:\n\n")
        await stream(entry, event({"jsonrpc": "2.0", "method": CHANGED}))
        return await asyncio.Event().wait()

    server = await scripted(GET=listen)
    client = connect(server.url)
    await client.call("echo")
    await client.hears(CHANGED)
    assert len(server.got("GET")) == 2


@pytest.mark.parametrize("listen", [answering(404), answering(text="<html>"), lambda _: asyncio.Event().wait()])
async def test_a_server_without_a_working_standalone_stream_keeps_its_session(scripted, connect, listen):
    server = await scripted(GET=listen)
    assert await connect(server.url).call("echo") == "hi"
    assert server.session == 1


async def test_the_old_transport_sends_nothing_to_another_origin(scripted, connect):
    other = await scripted()
    server = await scripted(
        GET=lambda entry: stream(entry, f"event: endpoint\ndata: {other.url}?k=SECRET\n\n".encode())
    )
    fault = await connect(server.url, transport="sse").fault()
    assert fault == f"wants its messages sent to {other.origin}, which is not the origin of its `url`"
    assert other.seen == []
