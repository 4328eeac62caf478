import asyncio
import json
import os
import re
import stat
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from tests.gateway.client import EVERYTHING, data, envelope, eventually, journal, server, text, write_config
from tooltare.gateway.http import token_file

LANES = {"reading": {"tools": ["a.echo", "a.state", "a.pad"], "mode": "direct"}, "other": {"tools": ["a.wipe"]}}
GUEST, GONE, SECOND = "guest-token-0123456789", "gone-token-0123456789", "second-token-0123456789"
TOKENS = {
    "guest": {"token": GUEST, "lane": "reading"},
    "gone": {"token": GONE, "lane": "deleted"},
    "second": {"token": SECOND},
}


class Served:
    def __init__(self, process, url, http):
        self.process, self.url, self.http = process, url, http
        self.token = token_file().read_text() if token_file().exists() else ""

    def post(self, method, path="/mcp", token=None, headers=None, **params):
        """One modern request."""
        routing = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": params.get("name", "-")}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": envelope()}}
        sent = routing | {"Authorization": f"Bearer {token or self.token}"} | (headers or {})
        return self.http.post(self.url + path, json=body, headers=sent)

    async def status(self, *words, **more):
        async with self.post("tools/list", *words, **more) as response:
            return response.status

    async def tools(self, *words, **more):
        async with self.post("tools/list", *words, **more) as response:
            return [tool["name"] for tool in (await response.json())["result"]["tools"]]

    async def call(self, name, token=None, **args):
        async with self.post(
            "tools/call", token=token, name="call_tool_read", arguments={"name": name, "args": args}
        ) as reply:
            return (await reply.json())["result"]


@asynccontextmanager
async def serving(config, *options, env=None, program=("-m", "tooltare")):
    command = [sys.executable, *program, "serve", "--config", config, "--http", "127.0.0.1:0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {})) as process:
        try:
            url = re.search(r"http://[\d.:]+", process.stderr.readline())[0]
            async with aiohttp.ClientSession() as http:
                yield Served(process, url, http)
        finally:
            process.terminate()
            printed = process.stderr.read()
    assert "Traceback" not in printed, printed
    assert not token_file().exists() or token_file().read_text() not in printed


async def test_only_a_token_from_an_allowed_host_and_origin_gets_in():
    async with serving(write_config(http={"allowed_hosts": ["gateway.example"]})) as gateway:
        assert sys.platform == "win32" or stat.S_IMODE(token_file().stat().st_mode) == 0o600
        assert await gateway.status() == 200
        assert await gateway.status(headers={"Host": "gateway.example", "Origin": "https://gateway.example"}) == 200
        assert await gateway.status(token="wrong") == 401
        assert await gateway.status(headers={"Authorization": ""}) == 401
        assert await gateway.status(headers={"Host": "rebound.example"}) == 403
        for origin in ("https://page.example", "null", "http://127.0.0.1:1"):
            assert await gateway.status(headers={"Origin": origin}) == 403
        async with gateway.http.get(f"{gateway.url}/healthz") as health:
            assert health.status == 200


def test_no_auth_is_refused_off_loopback(cli):
    refused = cli("serve", "--config", write_config(), "--http", "0.0.0.0:0", "--no-auth")
    assert (refused.returncode, "loopback" in refused.stderr) == (2, True)


@pytest.mark.parametrize("switch", ["", "off"])
async def test_an_unknown_lane_fails_open_but_a_confined_token_never_does(switch):
    async with serving(write_config(lanes=LANES, http={"tokens": TOKENS}), env={"TOOLTARE": switch}) as gateway:
        assert await gateway.tools("/mcp/typo") == await gateway.tools()
        for path in ("/mcp", "/mcp/reading"):
            assert await gateway.tools(path, GUEST) == ["a__echo", "a__pad", "a__state"]
        for path, token in (("/mcp/other", GUEST), ("/mcp/typo", GUEST), ("/mcp", GONE), ("/mcp/deleted", GONE)):
            assert await gateway.status(path, token) == 403


async def test_handles_and_server_state_belong_to_one_token():
    async with serving(write_config(http={"tokens": {"second": TOKENS["second"]}})) as gateway:
        handle = text(await gateway.call("a.pad", mark="mine", size=50_000)).split()[1].rstrip(":")
        assert "mine" in text(await gateway.call("tooltare.read_result", handle=handle))
        assert (await gateway.call("tooltare.read_result", SECOND, handle=handle))["isError"]
        assert (data(await gateway.call("a.state")), data(await gateway.call("a.state", SECOND))) == (2, 1)


@pytest.mark.parametrize("theirs", ["legacy", "modern"])
async def test_the_official_client_gets_its_own_progress_and_questions_and_the_configs_roots(theirs):
    async def answer(context, params):
        return ElicitResult(action="accept", content={"colour": "blue"})

    async with serving(write_config({"a": server("a", era=theirs)}, http={"roots": ["file:///fixed"]})) as gateway:
        for mode in ("legacy", "auto"):
            reports = []

            async def progress(step, total, message, reports=reports):
                reports.append(step)

            async with (
                httpx2.AsyncClient(headers={"Authorization": f"Bearer {gateway.token}"}, timeout=60) as http,
                Client(
                    streamable_http_client(f"{gateway.url}/mcp", http_client=http),
                    mode=mode,
                    elicitation_callback=answer,
                ) as client,
            ):
                await client.call_tool("call_tool_read", {"name": "a.progress"}, progress_callback=progress)
                asked = await client.call_tool("call_tool_read", {"name": "a.elicit"})
                roots = await client.call_tool("call_tool_read", {"name": "a.roots"})
            assert reports == [1, 2]
            assert json.loads(asked.content[0].text)["result"]["content"] == {"colour": "blue"}
            assert json.loads(roots.content[0].text)["result"] == {"roots": [{"uri": "file:///fixed"}]}


async def test_a_question_that_cannot_be_tied_to_one_client_is_declined_and_a_closed_stream_cancels():
    async with serving(write_config({"a": server("a", era="legacy")}), "--no-auth") as gateway:
        hanging = asyncio.create_task(gateway.call("a.hang"))
        await asyncio.to_thread(eventually, lambda: journal("a", "tools/call"))
        assert data(await gateway.call("a.elicit")) == {"result": {"action": "decline"}}
        hanging.cancel()
        await asyncio.to_thread(eventually, lambda: journal("a", "notifications/cancelled"))
        assert (await gateway.call("a.elicit"))["resultType"] == "input_required"


async def test_concurrent_clients_get_their_own_replies():
    async with serving(write_config()) as gateway:
        results = await asyncio.gather(*(gateway.call("a.echo", n=n) for n in range(200)))
        assert [data(result)["arguments"]["n"] for result in results] == list(range(200))


async def test_bad_requests_are_refused_with_their_own_status():
    async with serving(write_config(), "--no-auth") as gateway:
        url, plain = f"{gateway.url}/mcp", {"Content-Type": "application/json"}
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        hello = ping | {"method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": EVERYTHING}}
        async with gateway.http.post(url, json=hello) as opened:
            session = {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}
        for request, status in [
            (gateway.http.post(url, json=ping, headers=session), 200),
            (gateway.http.post(url, json=ping), 400),
            (gateway.http.delete(url, headers=session), 200),
            (gateway.http.post(url, json=ping, headers=session), 404),
            (gateway.http.get(url), 405),
            (gateway.http.post(url, data="{}"), 415),
            (gateway.http.post(url, data="{", headers=plain), 400),
            (gateway.http.post(url, headers=plain | {"Content-Length": str(2**30), "Connection": "close"}), 413),
            (gateway.post("tools/list", headers={"Mcp-Method": "other"}), 400),
            (gateway.post("tasks/list"), 404),
        ]:
            async with request as response:
                assert response.status == status


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
async def test_a_call_in_flight_is_answered_before_the_gateway_stops():
    async with serving(write_config({"a": server("a", start=1)})) as gateway:
        slow = asyncio.create_task(gateway.call("a.echo"))
        await asyncio.to_thread(eventually, lambda: journal("a", "start"))
        gateway.process.terminate()
        assert data(await slow)["tool"] == "echo"
        assert await asyncio.to_thread(gateway.process.wait, 30) == 0


async def test_a_token_learns_neither_another_token_nor_the_resources_made_with_it():
    config = write_config({"a": server("a", library=True)}, http={"tokens": {"second": {"token": "${SECOND}"}}})
    async with serving(config, env={"SECOND": SECOND}) as gateway:
        assert "SECOND" not in data(await gateway.call("a.environment"))
        note = {"name": "a.save_note", "args": {"text": "private"}}
        async with gateway.post("tools/call", name="call_tool_write", arguments=note):
            assert "notes://private" in text(await gateway.call("tooltare.list_resources"))
        assert "notes://private" not in text(await gateway.call("tooltare.list_resources", SECOND))


async def test_a_clash_of_names_is_an_error_reply():
    config = write_config({"a": server("a"), "b": server("b")}, mode="direct")
    async with serving(config, "--no-prefix") as gateway, gateway.post("tools/call", name="echo") as reply:
        assert "Drop --no-prefix" in (await reply.json())["error"]["message"]


async def test_a_long_running_gateway_refreshes_the_list_of_a_server_that_nobody_calls():
    hasty = "from tooltare.gateway import http; from tooltare.gateway.upstream import manifest\n"
    hasty += "http.REFRESH_SECONDS = manifest.FRESH_SECONDS = 0.05; import tooltare.__main__"
    config = write_config()
    async with serving(config) as gateway:
        await gateway.call("a.echo")
    async with serving(config, program=("-c", hasty)) as gateway:
        await gateway.tools()
        await asyncio.to_thread(eventually, lambda: len(journal("a", "start")) > 3)
