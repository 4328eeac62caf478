"""Against servers made with the official SDK."""

import asyncio

import pytest

from tooltare.gateway.protocol.connection import NOBODY


@pytest.mark.parametrize("options", [{}, {"json_response": True}, {"stateless_http": True}], ids=str)
async def test_a_call_is_answered_in_the_era_of_its_client(sdk, connect, modern, options):
    client = connect((await sdk(**options)).url, modern=modern)
    assert await client.call("echo", text="héllo 🙂") == "héllo 🙂"
    assert (await client.upstream.ready(client)).connection.modern == modern


@pytest.mark.parametrize("transport", ["sse", None])
async def test_the_old_transport_works_when_named_and_by_fallback(sdk, connect, modern, transport):
    client = connect((await sdk(transport="sse")).url, modern=modern, transport=transport)
    assert await client.call("count") == "counted"
    assert client.reports == [1, 2, 3]


async def test_a_named_transport_is_the_only_one_tried(sdk, connect):
    assert "HTTP 405" in await connect((await sdk(transport="sse")).url, transport="http").fault()
    assert 'does not speak `transport = "sse"`' in await connect((await sdk()).url, transport="sse").fault()


async def test_progress_arrives_before_the_result(sdk, connect, modern):
    client = connect((await sdk()).url, modern=modern)
    assert (await client.call("count"), client.reports) == ("counted", [1, 2, 3])


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_question_in_the_middle_of_a_call_is_answered(sdk, connect, transport):
    assert await connect((await sdk(transport=transport)).url).call("confirm") == "yes"


async def test_a_list_change_arrives_on_the_standalone_stream(sdk, connect):
    client = connect((await sdk()).url)
    await client.call("grow")
    await client.hears("notifications/tools/list_changed")
    assert "grown" in client.tools


async def test_a_modern_list_change_is_heard_when_a_legacy_session_came_first(sdk, connect):
    client = connect((await sdk()).url, modern=True)
    await client.upstream.ready(NOBODY)
    heard = asyncio.create_task(client.hears("notifications/tools/list_changed"))
    async with asyncio.timeout(20):  # it is announced until the stream has opened
        while not heard.done():
            assert await client.call("announce") == "announced"


async def test_a_cancelled_call_stops_on_the_server(sdk, connect, modern):
    server = await sdk()
    client = connect(server.url, modern=modern)
    call = asyncio.create_task(client.call("wait"))
    await server.waiting.wait()
    call.cancel()
    await server.cancelled.wait()
    assert await client.call("echo") == "hi"


@pytest.mark.parametrize("region", ["west", " Zürich\r\nX: y", "=?base64?YQ==?=", ""])
async def test_the_sdk_accepts_the_mirrored_name_and_argument(sdk, connect, region):
    assert await connect((await sdk()).url, modern=True).call("größe", region=region) == region


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_large_replies_at_once_arrive_whole_and_uncrossed(sdk, connect, transport):
    client = connect((await sdk(transport=transport)).url)
    texts = await asyncio.gather(*(client.call("echo", text=letter, times=1_200_000) for letter in "abcd"))
    assert texts == [letter * 1_200_000 for letter in "abcd"]


@pytest.mark.parametrize(("transport", "era"), [("http", False), ("http", True), ("sse", False)])
async def test_after_a_restart_calls_sent_together_each_run_once(sdk, connect, transport, era):
    server = await sdk(transport=transport)
    client = connect(server.url, modern=era)
    await client.call("echo")
    await server.restart()
    words = list("abcdefgh")
    assert await asyncio.gather(*(client.call("write", text=word) for word in words)) == words
    assert sorted(server.writes) == words


async def test_a_server_that_is_down_is_named_and_works_again_once_it_is_up(sdk, connect, modern):
    server = await sdk()
    client = connect(server.url + "?key=SECRET", modern=modern)
    await client.call("echo")
    await server.__aexit__()
    assert (await client.fault()).startswith(f"can't be reached at http://127.0.0.1:{server.port}: ")
    await server.__aenter__()
    assert await client.call("echo") == "hi"
