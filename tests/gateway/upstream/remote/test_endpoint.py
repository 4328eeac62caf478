import logging

import pytest
from aiohttp import web

from tests.gateway.upstream.remote.scripted import answering, rejecting, reply, saying


async def test_headers_are_expanded_trimmed_and_sent_with_every_request(scripted, connect, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "abc\n")
    server = await scripted()
    client = connect(server.url, headers={"Authorization": "Bearer ${MY_TOKEN}", "X-Team": "Zürich", "Accept": "*/*"})
    await client.call("echo")
    await client.close()
    assert {(entry.headers["authorization"], entry.headers["x-team"]) for entry in server.seen} == {
        ("Bearer abc", "Zürich")
    }
    assert server.got("call")[0].headers.getall("accept") == ["application/json, text/event-stream"]


@pytest.mark.parametrize("modern", [False, True])
async def test_cookies_go_back_beside_the_configured_ones_until_they_expire(scripted, connect, modern):
    async def set_cookies(entry):
        response = web.json_response(reply(entry, saying("hi")))
        for cookie in entry.message["params"]["arguments"]["cookies"]:
            response.headers.add("set-cookie", cookie)
        return response

    server = await scripted(call=set_cookies)
    client = connect(server.url, modern=modern, headers={"Cookie": "team=red; node=old"})
    for cookies in (["node=a; Path=/", "lb=1; HttpOnly", "other=2; Path=/admin"], ["lb=; Max-Age=0"], []):
        await client.call("echo", cookies=cookies)
    await connect(server.url, name="another").call("echo", cookies=[])
    assert [dict(entry.http.cookies) for entry in server.got("call")] == [
        {"team": "red", "node": "old"},
        {"team": "red", "node": "a", "lb": "1"},
        {"team": "red", "node": "a"},
        {},
    ]


async def test_an_error_that_quotes_a_header_or_the_urls_key_has_them_hidden(scripted, connect):
    server = await scripted(initialize=rejecting(200, -32000, "Bad open-sesame and k3y-w0rd"))
    client = connect(server.url + "?api_key=k3y-w0rd", headers={"Authorization": "Bearer open-sesame"})
    server.script["discover"] = server.script["initialize"]
    assert (await client.fault()).endswith("Bad <hidden> and <hidden>")


async def test_a_password_in_the_url_is_sent_as_basic_credentials(scripted, connect):
    server = await scripted()
    await connect(server.url.replace("//", "//me:p%40ss@") + "?key=a%2Fb").call("echo")
    assert server.seen[0].headers["authorization"] == "Basic bWU6cEBzcw=="
    assert server.seen[0].http.raw_path == "/mcp?key=a%2Fb"


@pytest.mark.parametrize(
    ("url", "settings", "fault"),
    [
        ("localhost:1/SECRET", {}, "`url` that is not an http or https address"),
        ("ws://127.0.0.1/SECRET", {}, "`url` that is not an http or https address"),
        ("http://127.0.0.1:99999/SECRET", {}, "`url` that is not an http or https address"),
        ("http://me:SECRET@[", {}, "`url` that is not an http or https address"),
        (None, {"headers": {"X-Key": "SECRET\r\nX: y"}}, "control character in its X-Key header"),
        (None, {"headers": {"X-Key: SECRET": ""}}, "invalid name"),
        (None, {"proxy": "socks5://me:SECRET@127.0.0.1:1"}, "`proxy` that is not an http or https address"),
        (None, {"ca_file": "missing.pem"}, "missing.pem, that is not a file"),
        (None, {"ca_file": __file__}, "holds no PEM certificate"),
    ],
)
async def test_bad_settings_are_named_without_their_values(scripted, connect, url, settings, fault):
    server = await scripted()
    said = await connect(url or server.url, **settings).fault()
    assert fault in said
    assert "SECRET" not in said
    assert server.seen == []


@pytest.mark.parametrize("status", [401, 403, 404, 500])
async def test_no_secret_reaches_an_error_a_log_or_the_disk(scripted, connect, caplog, home, status):
    caplog.set_level(logging.DEBUG)
    server = await scripted(every=answering(status, text="SECRET"))
    said = await connect(f"{server.url}/SECRET?key=SECRET", headers={"X-Key": "SECRET"}).fault()
    assert str(status) in said or "tooltare login tracker" in said
    logged = [record.getMessage() for record in caplog.records if not record.name.startswith("aiohttp")]
    stored = [str(path.read_bytes()) for path in home.parent.rglob("*") if path.is_file()]
    assert "SECRET" not in "".join([said, *logged, *stored])


async def test_rejected_credentials_of_the_user_do_not_ask_for_a_login(scripted, connect):
    server = await scripted(every=answering(401))
    fault = await connect(server.url, headers={"Authorization": "Bearer old"}).fault()
    assert fault == "refused the credentials in its `headers` or `url`: check them"


@pytest.mark.parametrize("status", [301, 307, 308])
async def test_a_redirect_on_the_same_origin_is_followed(scripted, connect, status):
    async def add_a_slash(entry):
        return None if entry.http.path == "/mcp/" else web.Response(status=status, headers={"location": "/mcp/"})

    server = await scripted(every=add_a_slash)
    assert await connect(server.url, headers={"X-Key": "k"}).call("echo") == "hi"
    assert server.seen[-1].headers["x-key"] == "k"


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_nothing_follows_a_redirect_to_another_origin(scripted, connect, transport):
    other = await scripted()
    server = await scripted(every=answering(307, headers={"location": f"{other.url}?key=SECRET"}))
    fault = await connect(server.url, transport=transport, headers={"X-Key": "k"}).fault()
    assert fault == f"redirects to {other.origin} (HTTP 307): set `url` to the final address"
    assert other.seen == []


@pytest.mark.parametrize(("status", "fault", "calls"), [(303, "HTTP 303", 1), (307, "in a loop", 6)])
async def test_a_redirect_that_may_follow_a_write_or_never_ends_is_a_fault(scripted, connect, status, fault, calls):
    server = await scripted(call=answering(status, headers={"location": "/mcp"}))
    assert fault in await connect(server.url).fault()
    assert len(server.got("call")) == calls
