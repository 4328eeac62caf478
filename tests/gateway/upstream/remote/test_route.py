import asyncio
import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.gateway.upstream.remote.scripted import answering
from tooltare.network import environment_proxy


@pytest.fixture
def tls(tmp_path):
    """A server's context, and the file with its self-signed certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=private"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "ca.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    return context, tmp_path / "ca.pem"


async def test_a_private_authority_is_trusted_only_when_it_is_named(scripted, connect, tls):
    context, authority = tls
    server = await scripted(ssl=context)
    assert "for a private authority, set `ca_file`" in await connect(server.url).fault()
    assert server.seen == []
    authority.write_text("# Főtanúsítvány\n" + authority.read_text(), encoding="utf-16", newline="\r\n")
    assert await connect(server.url, ca_file=str(authority)).call("echo") == "hi"


async def test_https_to_a_plain_server_says_so(scripted, connect):
    assert "TLS handshake failed" in await connect((await scripted()).url.replace("http", "https")).fault()


async def test_plain_http_goes_to_the_proxy_with_its_password(scripted, connect):
    server, proxy = await scripted(), await scripted()
    assert await connect(server.url, proxy=proxy.origin.replace("http://", "me:pw@")).call("echo") == "hi"
    assert (server.seen, str(proxy.seen[0].http.url)) == ([], server.url)
    assert proxy.seen[0].headers["proxy-authorization"] == "Basic bWU6cHc="


async def test_https_is_tunnelled_through_the_proxy(scripted, connect, stack, tls):
    context, authority = tls
    server = await scripted(ssl=context)
    heads = []

    async def copy(source, sink):
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    async def tunnel(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(server.origin.rpartition(":")[2]))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    proxy = await stack.enter_async_context(await asyncio.start_server(tunnel, "127.0.0.1"))
    address = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    client = connect(server.url, proxy=address, ca_file=str(authority), headers={"X-Key": "SECRET"})
    assert await client.call("echo") == "hi"
    assert heads[0].startswith(b"CONNECT 127.0.0.1:")
    assert b"SECRET" not in b"".join(heads)


async def test_a_proxy_that_refuses_is_named_without_its_password(scripted, connect, tls):
    server, proxy = await scripted(ssl=tls[0]), await scripted(every=answering(407))
    fault = await connect(server.url, proxy=proxy.origin.replace("//", "//me:SECRET@")).fault()
    assert fault.startswith(
        f"can't be reached at {server.origin} through the proxy {proxy.origin}: the proxy refused (407"
    )


async def test_this_machine_is_never_reached_through_the_proxy_of_the_environment(scripted, connect, monkeypatch):
    server, proxy = await scripted(), await scripted()
    monkeypatch.setenv("HTTP_PROXY", proxy.origin)
    await connect(server.url).call("echo")
    assert proxy.seen == []


def test_the_environment_names_the_proxy_and_its_exceptions(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    assert environment_proxy("https", "outside.test") == "http://proxy.test:3128"
    assert environment_proxy("https", "mcp.inside.test") is None
    assert environment_proxy("http", "outside.test") is None
