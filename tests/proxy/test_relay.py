import asyncio
import gzip
import io
import shutil
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from tooltare.errors import TooltareError
from tooltare.proxy import relay
from tooltare.proxy.address import ModelServer, listener_for, url_at

ODD_JSON = b'{ "b":1.0,\r\n\t"a":"\\u00e9\xc3\xa9", "a": 12345678901234567890 }  '


@asynccontextmanager
async def through(handler, base="http://127.0.0.1:{}".format, tls=None):
    """A client of the proxy, and the queue of what the proxy kept."""
    runner = web.ServerRunner(web.Server(handler, auto_decompress=False, handler_cancellation=True), shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    kept = asyncio.Queue()
    upstream = ModelServer.parse(base(runner.addresses[0][1]))
    listener = listener_for(upstream, ":0")
    try:
        async with (
            relay.relaying(upstream, listener, kept.put_nowait),
            aiohttp.ClientSession(
                url_at(listener), auto_decompress=False, cookie_jar=aiohttp.DummyCookieJar()
            ) as client,
        ):
            yield client, kept
    finally:
        await runner.cleanup()


class Echo:
    def __init__(self, **response):
        self.response = response

    async def __call__(self, request):
        self.request, self.body = request, await request.content.read()
        return web.Response(**{"body": self.body} | self.response)


@pytest.mark.parametrize("body", [ODD_JSON, bytes(range(256)) * 12_000], ids=["json", "3MB"])
async def test_bodies_pass_byte_for_byte_both_ways(body):
    async with through(upstream := Echo()) as (client, kept):
        response = await client.post("/v1/messages", data=io.BytesIO(body))
        assert await response.read() == upstream.body == body
        assert upstream.request.headers["Content-Length"] == str(len(body))
        assert "Transfer-Encoding" not in upstream.request.headers
        exchange = await kept.get()
        assert exchange.request.data == exchange.reply.data == body


@pytest.mark.parametrize("coding", ["gzip", "zstd", "br", "unheard-of"])
async def test_a_compressed_body_is_not_unpacked_or_checked(coding):
    body, headers = gzip.compress(ODD_JSON), {"Content-Encoding": coding}
    async with through(Echo(headers=headers)) as (client, kept):
        response = await client.post("/v1/responses", data=body, headers=headers)
        assert (await response.read(), response.headers["Content-Encoding"]) == (body, coding)
        assert (await kept.get()).request.encoding == coding


async def test_headers_pass_with_none_added_and_repeats_kept():
    sent = [("x-api-key", "k"), ("anthropic-beta", "a"), ("anthropic-beta", "b")]
    automatic = ("Accept", "Accept-Encoding", "User-Agent", "Content-Type")
    async with through(upstream := Echo(headers=[("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")])) as (client, _):
        for _ in range(2):
            response = await client.post("/", data=b"{}", headers=sent, skip_auto_headers=automatic)
        assert [h for h in upstream.request.headers.items() if h[0] not in ("Host", "Content-Length")] == sent
        assert response.headers.getall("Set-Cookie") == ["a=1", "b=2"]


async def test_a_path_and_query_keep_their_escapes_under_the_upstreams_own():
    async with through(upstream := Echo(), "http://me:pw@127.0.0.1:{}/team/?v=1".format) as (client, kept):
        await client.post(URL("/a%2Fb//m:go?key=SECRET&q=%7e+x", encoded=True), data=b"{}")
        assert upstream.request.raw_path == "/team/a%2Fb//m:go?v=1&key=SECRET&q=%7e+x"
        assert upstream.request.headers["Authorization"] == "Basic bWU6cHc="
        assert (await kept.get()).path == "/a%2Fb//m:go"


@pytest.mark.parametrize(
    ("method", "status"), [("POST", 429), ("GET", 404), ("HEAD", 200), ("DELETE", 204), ("GET", 307)]
)
async def test_errors_redirects_and_unknown_paths_pass(method, status):
    body = b"" if status == 204 else b"not now"
    async with through(Echo(status=status, body=body, headers={"Retry-After": "7", "Location": "/x"})) as (client, _):
        response = await client.request(method, "/api/hello", allow_redirects=False)
        assert (response.status, response.headers["Retry-After"]) == (status, "7")
        assert await response.read() == (b"" if method == "HEAD" else body)


async def test_a_chunked_request_that_waits_for_leave_to_continue_passes():
    async def pieces():
        yield b"one "
        yield b"two"

    async with through(Echo()) as (client, _):
        assert await (await client.post("/", data=pieces(), expect100=True)).read() == b"one two"


class Streaming:
    def __init__(self):
        self.go_on, self.hung_up = asyncio.Event(), asyncio.Event()

    async def __call__(self, request):
        await request.read()
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"data: 1\n")
        try:
            await self.go_on.wait()
        except asyncio.CancelledError:
            self.hung_up.set()
            raise
        request.transport.close()
        return response


async def test_an_event_arrives_at_once_and_a_client_that_hangs_up_stops_the_upstream():
    async with through(upstream := Streaming()) as (client, kept):
        response = await client.post("/", data=b"{}")
        assert await response.content.readline() == b"data: 1\n"
        response.close()
        await upstream.hung_up.wait()
        assert (await kept.get()).reply.data == b"data: 1\n"


async def test_a_stream_that_breaks_upstream_breaks_for_the_client():
    async with through(upstream := Streaming()) as (client, _):
        response = await client.post("/", data=b"{}")
        upstream.go_on.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
async def test_a_request_that_got_no_reply_is_not_sent_again_and_the_error_hides_the_key(method):
    seen = []

    async def drop(request):
        if request.path != "/warm":
            seen.append(await request.read())
            request.transport.close()
        return web.Response()

    async with through(drop) as (client, _):
        await (await client.get("/warm")).read()
        response = await client.request(method, "/m?key=SECRET", data=None if method == "DELETE" else b"{}")
        assert (response.status, len(seen)) == (502, 1)
        assert "SECRET" not in (await response.json())["error"]["message"]


async def test_a_body_over_the_limit_is_relayed_but_not_kept(monkeypatch):
    monkeypatch.setattr(relay, "MAX_BODY_BYTES", 10)
    async with through(Echo()) as (client, kept):
        assert await (await client.post("/", data=b"x" * 11)).read() == b"x" * 11
        await client.post("/", data=b"short")
        assert (await kept.get()).request.data == b"short"


async def test_websocket_is_declined_with_the_status_that_clients_fall_back_on():
    async with through(upstream := Echo()) as (client, _):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="426"):
            await client.ws_connect("/v1/responses")
        assert not hasattr(upstream, "request")


async def test_a_request_under_a_foreign_host_name_is_refused():
    async with through(upstream := Echo()) as (client, _):
        assert (await client.get("/", headers={"Host": "rebound.example"})).status == 403
        assert not hasattr(upstream, "request")


def test_a_port_in_use_and_a_loop_are_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(TooltareError, match="Choose another --listen"):
        listener_for(ModelServer.parse("http://model.invalid"), f":{taken.getsockname()[1]}")
    with pytest.raises(TooltareError, match="own port"):
        listener_for(ModelServer.parse("http://localhost:8787"), "127.0.0.1:8787")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_an_upstreams_certificate_is_checked_against_the_one_that_the_user_trusts(tmp_path, monkeypatch):
    pem, key = tmp_path / "own.pem", tmp_path / "own.key"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    for trusted, status in (("", 502), (str(pem), 200)):
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", trusted)
        async with through(Echo(), "https://127.0.0.1:{}".format, tls) as (client, _):
            assert (await client.post("/", data=b"{}")).status == status


@pytest.mark.parametrize("text", ["0.0.0.0:80", "example.com:80", "[::]:80", "localhost", "localhost:70000"])
def test_only_a_loopback_address_is_listened_on(text):
    with pytest.raises(TooltareError, match=r"127\.0\.0\.1:"):
        listener_for(ModelServer.parse("http://model.invalid"), text)


@pytest.mark.parametrize("text", ["localhost:8000", "ftp://host", "http://", "http://host:port"])
def test_an_upstream_that_is_no_url_is_refused(text):
    with pytest.raises(TooltareError, match="http or https URL"):
        ModelServer.parse(text)


def test_a_typed_upstreams_path_is_not_doubled_but_a_clients_own_is_followed_exactly():
    assert ModelServer.parse("http://h/v1", typed=True).target("/v1/models", "").path == "/v1/models"
    assert ModelServer.parse("http://h/v1", typed=True).target("/models", "").path == "/v1/models"
    assert ModelServer.parse("http://h/v1").target("/v1/models", "").path == "/v1/v1/models"


async def test_the_environments_proxy_is_used_and_no_login_is_added(monkeypatch, home):
    (home / ".netrc").write_text("default login me password pw")
    outbound = Echo()

    def base(port):
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
        return "http://model.invalid/v1"

    async with through(outbound, base) as (client, _):
        assert await (await client.post("/messages", data=b"{}")).read() == b"{}"
        assert outbound.request.raw_path == "http://model.invalid/v1/messages"
        assert "Authorization" not in outbound.request.headers


async def test_a_malformed_request_is_not_quoted_in_the_terminal(caplog):
    listener = listener_for(upstream := ModelServer.parse("http://127.0.0.1:1"), ":0")
    async with relay.relaying(upstream, listener, print):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(b"POST / HTTP/1.1\r\nx-api-key: SECRET\0\r\n\r\n")
        assert b" 400 " in await reader.read()
        writer.close()
    assert not caplog.records


@pytest.mark.parametrize("fitted", [False, True])
async def test_a_refusal_that_comes_before_the_whole_request_was_sent_reaches_the_client(fitted):
    def refuse_early(server):
        while True:
            with server.accept()[0] as connection:
                if not connection.recv(100):
                    return
                connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\nConnection: close\r\n\r\nbig")

    with socket.create_server(("127.0.0.1", 0)) as server:
        serving = asyncio.create_task(asyncio.to_thread(refuse_early, server))
        listener = listener_for(upstream := ModelServer.parse(url_at(server)), ":0")
        inspect = (lambda *_: True) if fitted else None  # the request is then read whole, as it is under `fit`
        try:
            async with (
                relay.relaying(upstream, listener, lambda _: None, inspect=inspect),
                aiohttp.ClientSession() as client,
            ):
                for _ in range(20):
                    response = await client.post(url_at(listener), data=io.BytesIO(bytes(8_000_000)))
                    assert (response.status, await response.read()) == (413, b"big")
        finally:
            socket.create_connection(server.getsockname()).close()
            await serving
