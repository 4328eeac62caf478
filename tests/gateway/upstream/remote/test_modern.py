import asyncio
import subprocess
import sys

import pytest

from tests.gateway.upstream.remote.scripted import answering, rejecting
from tooltare.gateway.protocol import eras


def tool(name, header, kind="string"):
    return {"name": name, "inputSchema": {"properties": {"region": {"type": kind, "x-mcp-header": header}}}}


async def test_a_request_mirrors_its_method_name_and_marked_arguments(scripted, connect):
    server = await scripted(tools=[tool("query", "Region")])
    client = connect(server.url, modern=True)
    await client.call("query", region="west", other="x")
    await client.call("query", region=None)
    first, second = (
        {k.lower(): v for k, v in e.headers.items() if k.lower().startswith("mcp-")} for e in server.got("call")
    )
    assert second == {"mcp-protocol-version": eras.MODERN, "mcp-method": "tools/call", "mcp-name": "query"}
    assert first == second | {"mcp-param-region": "west"}


async def test_a_tool_with_an_invalid_annotation_is_left_out_alone(scripted, connect, caplog):
    odd = {"name": "odd", "inputSchema": {"properties": {"refresh": True}}}
    server = await scripted(tools=[tool("bad", "a b"), tool("good", "A"), tool("float", "A", "number"), odd])
    client = connect(server.url, modern=True)
    await client.call("good")
    assert client.tools == ["good", "odd"]
    assert "tracker: left out the tool 'bad'" in caplog.text


async def test_a_changed_annotation_is_learned_from_the_rejection(scripted, connect):
    async def strict(entry):
        return None if "mcp-param-zone" in entry.headers else await rejecting(400, eras.HEADER_MISMATCH)(entry)

    server = await scripted(call=strict)
    client = connect(server.url, modern=True)
    assert "`Mcp-*` headers" in await client.fault(region="west")
    server.tools = [tool("echo", "Zone")]
    assert await client.call("echo", region="west") == "hi"


async def test_cancelling_closes_the_stream_and_sends_nothing(scripted, connect):
    started, ended = asyncio.Event(), asyncio.Event()

    async def wait(entry):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    server = await scripted(call=wait)
    client = connect(server.url, modern=True)
    call = asyncio.create_task(client.call("echo"))
    await started.wait()
    call.cancel()
    await ended.wait()
    await client.close()
    assert [entry.method for entry in server.seen] == ["discover", "list", "call"]


@pytest.mark.parametrize(
    "refusal", [answering(400), answering(404, text="<html>"), answering(500), rejecting(400, -32000)]
)
@pytest.mark.parametrize("transport", [None, "http"])
async def test_a_legacy_server_is_found_however_it_turns_the_probe_down(scripted, connect, refusal, transport):
    server = await scripted(discover=refusal)
    assert await connect(server.url, modern=True, transport=transport).call("echo") == "hi"
    assert server.session == 1


@pytest.mark.parametrize("refusal", [answering(400), rejecting(400, eras.UNSUPPORTED_VERSION), rejecting(404, -32601)])
async def test_a_modern_server_is_found_however_it_turns_the_handshake_down(scripted, connect, refusal):
    server = await scripted(initialize=refusal)
    assert await connect(server.url).call("echo") == "hi"
    assert server.got("call")[0].headers["mcp-method"] == "tools/call"


async def test_a_busy_server_is_not_taken_for_a_legacy_one(scripted, connect):
    server = await scripted(discover=answering(503))
    assert await connect(server.url, modern=True).fault() == "answered HTTP 503 Service Unavailable"
    assert server.session == 0


def test_the_sdk_is_not_imported_for_a_server_without_a_login():
    code = "import sys, tooltare.gateway.upstream.remote.channel; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
