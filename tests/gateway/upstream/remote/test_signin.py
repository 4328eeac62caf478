import asyncio
import logging
import os
import re
import socket
import sys
import time
import webbrowser
from pathlib import Path

import httpx2
import mcp
import pytest
from aiohttp import web

from tests.gateway.upstream.remote.issuer import SECRET
from tooltare.errors import TooltareError
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.scope import Scope
from tooltare.gateway.upstream.manifest import NEW_MANIFEST
from tooltare.gateway.upstream.remote.oauth import LogoutResult, find_login, sign_in, sign_out
from tooltare.paths import config_file, state_dir
from tooltare.settings import OAuth, Server, Settings

NEEDS_LOGIN = "needs a login: run `tooltare login tracker`"
# Calls once, says so, and calls again when it is told to.
CALLER = """
import asyncio, sys
from tests.gateway.upstream.remote.client import Client

async def main():
    client = Client(sys.argv[1], modern=True)
    print(await client.call("echo"), flush=True)
    await asyncio.to_thread(input)
    print(await client.call("echo"))
    await client.close()

asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def consenting_browser(monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True))


@pytest.fixture
async def server(sdk, issuer):
    return await sdk(issuer=issuer)


def login_of(url, name="tracker", **oauth):
    return find_login(name, {name: Server(url=url, oauth=OAuth(**oauth))})


async def log_in(url, **oauth):
    return await sign_in(login_of(url, **oauth), lambda _: None, open_browser=True)


async def start(*words, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    return await asyncio.create_subprocess_exec(sys.executable, *words, env=os.environ | env, **pipes)


async def test_a_login_and_a_logout_count_without_a_restart(server, issuer, connect, modern):
    client = connect(server.url, modern=modern)
    assert await client.fault() == NEEDS_LOGIN
    assert issuer.visits == []
    assert await log_in(server.url) == ("read",)
    assert await client.call("echo") == "hi"
    assert await sign_out(login_of(server.url)) is LogoutResult.REVOKED
    assert await client.fault() == NEEDS_LOGIN
    assert issuer.access == {}
    assert await sign_out(login_of(server.url)) is LogoutResult.NO_TOKENS


async def test_a_server_is_listed_after_a_login_without_being_asked(server, connect):
    client = connect(server.url)
    assert await client.fault() == NEEDS_LOGIN
    await log_in(server.url)
    await client.hears(NEW_MANIFEST)
    assert "echo" in client.tools


async def test_direct_mode_lists_a_stand_in_for_a_server_until_its_login(server):
    async with Gateway(Scope(Settings(mode="direct", servers={"tracker": Server(url=server.url)}))) as gateway:
        changed = asyncio.Event()
        assert [tool["name"] for tool in await gateway.list_tools()] == ["tracker__needs_login"]
        assert NEEDS_LOGIN in (await gateway.call_tool("tracker__needs_login", {}, gateway.session_log("test"))).text
        gateway.changes.listeners.add(lambda *_: changed.set())
        await log_in(server.url)
        await changed.wait()
        names = [tool["name"] for tool in await gateway.list_tools()]
        assert "tracker__echo" in names
        assert "tracker__needs_login" not in names


async def test_the_old_transport_uses_the_login_too(sdk, issuer, connect):
    server = await sdk(transport="sse", issuer=issuer)
    client = connect(server.url, transport="sse")
    assert await client.fault() == NEEDS_LOGIN
    await log_in(server.url)
    assert await client.call("echo") == "hi"


async def test_the_commands_work_on_a_machine_without_a_browser(server, connect):
    config_file().parent.mkdir()
    config_file().write_text(f'[servers.tracker]\nurl = "{server.url}"\n', encoding="utf-8")
    login = await start("-m", "tooltare", "login", "tracker", "--no-browser")
    address = re.search(r"http://\S+", (await login.stderr.readuntil(b"Paste")).decode())[0]
    async with httpx2.AsyncClient() as elsewhere:
        last_page = (await elsewhere.get(address)).headers["location"]
    login.stdin.write(f"the-code-alone\n {last_page.removeprefix('http://')} \r\n".encode())
    assert await login.wait() == 0  # with its input still open, as a terminal's is
    said, warned = await login.communicate()
    assert said.decode().strip() == "Signed in to tracker with the scopes read."
    assert warned.count(b"not this login's last page") == 1
    assert await connect(server.url).call("echo") == "hi"
    logout = await start("-m", "tooltare", "logout", "tracker")
    assert b"deleted and revoked" in (await logout.communicate())[0]


async def test_a_gateway_tells_the_model_the_command_and_serves_the_others_meanwhile(server, sdk):
    config_file().parent.mkdir()
    entries = f'[servers.tracker]\nurl = "{server.url}"\n[servers.open]\nurl = "{(await sdk()).url}"\n'
    config_file().write_text(f"[search]\nsemantic = false\n{entries}", encoding="utf-8")
    command = mcp.StdioServerParameters(command=sys.executable, args=["-m", "tooltare", "serve"], env=dict(os.environ))
    async with mcp.Client(command) as agent:

        async def call(name):
            return (await agent.call_tool("call_tool_destructive", {"name": name, "args": {}})).content[0].text

        assert NEEDS_LOGIN in await call("tracker.echo")
        assert await call("open.echo") == "hi"
        await log_in(server.url)
        assert await call("tracker.echo") == "hi"


async def test_an_expired_token_is_refreshed_before_it_is_sent(server, issuer, connect, monkeypatch):
    await log_in(server.url)
    client = connect(server.url)
    await client.call("echo")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 2 * issuer.lifetime)
    assert await asyncio.gather(*(client.call("echo") for _ in range(8))) == ["hi"] * 8
    assert issuer.grants == ["authorization_code", "refresh_token"]


async def test_a_rejected_token_is_refreshed_and_the_write_runs_once(server, issuer, connect, modern):
    await log_in(server.url)
    client = connect(server.url, modern=modern)
    await client.call("echo")
    issuer.access.clear()
    assert (await client.call("write", text="a"), server.writes) == ("a", ["a"])


async def test_five_processes_use_a_single_use_refresh_token_once(server, issuer, connect):
    await log_in(server.url)
    root = str(Path(__file__).parents[4])
    callers = [await start("-c", CALLER, server.url, PYTHONPATH=root) for _ in range(5)]
    assert [(await caller.stdout.readline()).strip() for caller in callers] == [b"hi"] * 5
    issuer.access.clear()
    issuer.delay = 0.3  # every process meets the rejection while the first is still refreshing
    outputs = await asyncio.gather(*(caller.communicate(b"\n") for caller in callers))
    assert [(said.strip(), warned) for said, warned in outputs] == [(b"hi", b"")] * 5
    assert issuer.grants.count("refresh_token") == 1
    issuer.access.clear()
    assert await connect(server.url).call("echo") == "hi"  # the new refresh token outlived them


async def test_a_refresh_that_is_under_way_is_stored_even_when_the_gateway_stops(server, issuer, connect):
    await log_in(server.url)
    client = connect(server.url, modern=True)
    await client.call("echo")
    issuer.access.clear()
    issuer.delay = 1.3
    call = asyncio.create_task(client.call("echo"))
    await issuer.refreshing.wait()
    call.cancel()
    await client.close()
    assert await connect(server.url).call("echo") == "hi"
    assert issuer.grants.count("refresh_token") == 1


async def test_a_revoked_login_asks_for_a_new_one_and_no_token_is_shown(server, issuer, connect, caplog):
    caplog.set_level(logging.DEBUG)
    await log_in(server.url)
    issuer.access.clear()
    issuer.refresh.clear()
    assert await connect(server.url).fault() == NEEDS_LOGIN
    assert "SECRET" not in caplog.text


async def test_an_expired_login_that_cannot_be_refreshed_does_not_go_on_anonymously(
    server, issuer, connect, monkeypatch
):
    await log_in(server.url)
    issuer.refresh.clear()
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 2 * issuer.lifetime)
    assert await connect(server.url).fault() == "needs a new login: run `tooltare login tracker`"


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"ca_file": "missing.pem"}, "tracker has a `ca_file`"),
        ({"proxy": "socks5://127.0.0.1:1"}, "tracker has a `proxy`"),
        ({"oauth": OAuth(callback_port=70000)}, "`callback_port` is not a port number"),
        ({"oauth": OAuth(client_metadata_url="client.json")}, "client_metadata_url must be HTTPS"),
    ],
)
async def test_a_login_names_the_setting_that_is_wrong(server, settings, fault):
    with pytest.raises(TooltareError, match=fault):
        await sign_in(find_login("tracker", {"tracker": Server(url=server.url, **settings)}), print, open_browser=False)


async def test_an_issuer_that_is_down_costs_no_login(server, issuer, connect):
    await log_in(server.url)
    issuer.access.clear()
    issuer.down = True
    assert await connect(server.url).fault() == "could not get a token: the token request failed with HTTP 503"
    assert await sign_out(login_of(server.url)) is LogoutResult.DELETED


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes")
async def test_tokens_are_owner_only_and_gone_after_logout(server):
    await log_in(server.url)
    assert {path.stat().st_mode & 0o077 for path in state_dir().rglob("*")} == {0}

    def stored():
        return b"".join(path.read_bytes() for path in state_dir().rglob("*") if path.is_file())

    assert b"SECRET" in stored()
    await sign_out(login_of(server.url))
    assert b"SECRET" not in stored()


async def test_a_login_belongs_to_one_name_and_one_url(server, scripted, connect):
    await log_in(server.url)
    assert "tooltare login 'my other'" in await connect(server.url, name="my other").fault()
    moved = await scripted()
    await connect(moved.url).call("echo")
    assert not any("authorization" in entry.headers for entry in moved.seen)


async def test_the_next_login_asks_for_the_scope_that_a_call_lacked(scripted, issuer, connect):
    async def guard(entry):
        if "well-known" in entry.http.path:
            metadata = {"resource": server.url, "authorization_servers": [issuer.url], "scopes_supported": ["read"]}
            return web.json_response(metadata)
        scopes = issuer.access.get(entry.headers.get("authorization", "").removeprefix("Bearer "))
        if scopes and entry.method == "call" and "write" not in scopes:
            return web.Response(
                status=403, headers={"www-authenticate": 'Bearer error="insufficient_scope", scope="write"'}
            )
        return None if scopes else web.Response(status=401)

    server = await scripted(every=guard)
    await log_in(server.url)
    client = connect(server.url)
    assert await client.fault() == "needs a login with more scopes: run `tooltare login tracker`"
    assert await log_in(server.url) == ("read", "write")
    assert await client.call("echo") == "hi"


async def test_the_advised_command_works_for_a_server_from_another_config(server, connect):
    with pytest.raises(TooltareError, match="Did you mean 'trackers'"):
        find_login("tracker", {"trackers": Server(url=server.url)})
    client = connect(server.url)
    assert await client.fault() == NEEDS_LOGIN
    await sign_in(find_login("tracker", {}), lambda _: None, open_browser=True)
    assert await client.call("echo") == "hi"


async def test_a_declined_login_leaves_the_earlier_one(server, issuer, connect):
    await log_in(server.url)
    issuer.consents = False
    with pytest.raises(TooltareError, match=r"Can't sign in to tracker: .*access_denied"):
        await log_in(server.url)
    assert await connect(server.url).call("echo") == "hi"


async def test_a_registered_client_signs_in_at_its_fixed_address_and_refreshes(server, issuer, connect):
    issuer.registers = False
    with pytest.raises(TooltareError, match=r"registers no clients.*oauth\.client_id"):
        await log_in(server.url)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    await log_in(server.url, client_id="mine", callback_port=port)
    assert (issuer.visits[0]["client_id"], issuer.visits[0]["redirect_uri"]) == (
        "mine",
        f"http://localhost:{port}/callback",
    )
    issuer.access.clear()
    assert await connect(server.url, oauth=OAuth(client_id="mine", callback_port=port)).call("echo") == "hi"


async def test_a_client_secret_goes_only_to_an_issuer_that_the_user_named(server, issuer):
    with pytest.raises(TooltareError, match=f"signs in at {issuer.url}.*`oauth.issuer`"):
        await log_in(server.url, client_id="confidential", client_secret=SECRET)
    assert issuer.grants == []
    assert await log_in(server.url, client_id="confidential", client_secret=SECRET, issuer=issuer.url) == ("read",)
    assert not any(SECRET.encode() in path.read_bytes() for path in state_dir().rglob("*") if path.is_file())


async def test_client_credentials_need_no_login(server, issuer, connect):
    oauth = {"grant": "client_credentials", "client_id": "confidential", "issuer": issuer.url, "scope": "read"}
    assert "need `client_id`, `client_secret` and `issuer`" in await connect(server.url, oauth=OAuth(**oauth)).fault()
    fault = await connect(server.url, oauth=OAuth(**oauth, client_secret="SECRET-wrong")).fault()
    assert "check `oauth.client_id` and `oauth.client_secret`" in fault
    assert "SECRET" not in fault
    client = connect(server.url, oauth=OAuth(**oauth, client_secret=SECRET))
    assert await client.call("echo") == "hi"
    issuer.access.clear()
    assert await client.call("echo") == "hi"
    assert issuer.visits == []


async def test_a_server_that_takes_no_login_says_why(sdk):
    with pytest.raises(TooltareError, match="local program"):
        find_login("git", {"git": Server(command="git")})
    url = (await sdk()).url
    with pytest.raises(TooltareError, match="did not ask for authorization"):
        await log_in(url)
    with pytest.raises(TooltareError, match="Remove them to log in"):
        await log_in(url.replace("//", "//me:pw@"))
