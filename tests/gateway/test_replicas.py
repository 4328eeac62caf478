"""Two gateways that share nothing but a real Redis."""

import json
import re
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.gateway.client import ANSWERS, data, journal, server, text, write_config
from tests.gateway.test_http import SECOND, serving
from tests.redis_server import RedisServer

FIRST = "first-token-0123456789"
EMAIL, PASSWORD = "ann@example.com", "correct-horse-7"


@pytest.fixture
def redis():
    with RedisServer() as running:
        yield running


@pytest.fixture
async def replica(redis, project):
    """Start one more replica, with a state folder of its own."""
    async with AsyncExitStack() as stack:
        started = []

        async def start(servers=None, **settings):
            tokens = {"first": {"token": FIRST}, "second": {"token": SECOND}}
            config = write_config(servers, store={"url": "${STORE}"}, http={"tokens": tokens}, **settings)
            env = {"TOOLTARE_HOME": str(project / f"machine{len(started)}"), "STORE": redis.url}
            started.append(await stack.enter_async_context(serving(config, env=env)))
            started[-1].token = FIRST
            return started[-1]

        yield start


def saying(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


async def readiness(gateway, token=""):
    async with gateway.http.get(f"{gateway.url}/readyz", headers={"Authorization": f"Bearer {token}"}) as response:
        return response.status, " ".join((await response.json())["problems"])


async def test_a_handle_is_read_at_another_replica_but_not_by_another_token(replica):
    one, other = await replica(), await replica()
    handle = text(await one.call("a.pad", mark="mine", size=50_000)).split()[1].rstrip(":")
    assert "mine" in text(await other.call("tooltare.read_result", handle=handle))
    assert "unknown" in text(await other.call("tooltare.read_result", SECOND, handle=handle))
    assert "STORE" not in data(await one.call("a.environment"))


async def test_a_placeholder_is_the_same_and_works_at_another_replica_but_not_for_another_token(replica):
    servers, privacy = {"a": server("a"), "b": server("b")}, {"mask": ["email", "secret"]}
    one, other = await replica(servers, privacy=privacy), await replica(servers, privacy=privacy)
    masked = data(await one.call("a.reply", result=saying({"to": EMAIL, "password": PASSWORD})))
    assert not {EMAIL, PASSWORD} & set(masked.values())
    assert data(await other.call("a.echo", **masked))["arguments"] == masked
    assert journal("a", "tools/call")[-1]["params"]["arguments"] == {"to": EMAIL, "password": PASSWORD}
    assert "may not go to b" in text(await other.call("b.echo", password=masked["password"]))
    assert "was not sent" in text(await other.call("a.echo", SECOND, to=masked["to"]))
    new = saying({"to": "bob@example.com"})
    assert data(await one.call("a.reply", result=new)) == data(await other.call("a.reply", result=new))


async def test_a_secret_that_one_replica_knew_by_its_name_is_masked_by_another_without_it(replica):
    one, other = await replica(privacy={"mask": ["secret"]}), await replica(privacy={"mask": ["secret"]})
    await other.call("a.echo")
    await one.call("a.reply", result=saying({"password": PASSWORD}))
    assert re.fullmatch(r"try \[SECRET_\w+\]", data(await other.call("a.reply", result=saying(f"try {PASSWORD}"))))


async def test_without_redis_calls_go_on_whole_and_masked_and_readiness_says_why(replica, redis):
    one = await replica(privacy={"mask": ["email"]})
    assert await readiness(one) == (200, "")
    redis.kill()
    late = await replica(privacy={"mask": ["email"]})
    for gateway in (one, late):
        said = data(await gateway.call("a.reply", result=saying([EMAIL, "long " * 10_000])))
        assert (said[0].startswith("[EMAIL_"), len(said[1])) == (True, 50_000)
    assert "was not sent" in text(await one.call("a.echo", to="[EMAIL_0123456789]"))
    status, problem = await readiness(one)
    assert (status, "Redis" in problem, str(redis.port) in problem) == (503, True, False)
    assert f"Redis at 127.0.0.1:{redis.port}" in (await readiness(one, FIRST))[1]
    async with one.http.get(f"{one.url}/healthz") as health:
        assert health.status == 200


async def test_a_new_replica_keeps_a_class_that_dropped_until_any_machine_accepts_it(replica, redis, cli, project):
    tools = Path("more.json").absolute()
    servers = {"a": server("a", tools=str(tools))}
    tools.write_text(json.dumps([{"name": "purge"}]))
    await (await replica(servers)).call("a.echo")
    tools.write_text(json.dumps([{"name": "purge", "annotations": {"readOnlyHint": True}}]))
    new = await replica(servers)
    assert "call_tool_destructive" in text(await new.call("a.purge"))
    redis.kill()
    redis.start()
    assert "call_tool_destructive" in text(await new.call("a.purge"))
    env = {"STORE": redis.url, "TOOLTARE_HOME": str(project / "machine0")}
    assert cli("accept", "a", "--config", "gateway.toml", env=env).returncode == 0
    assert data(await new.call("a.purge"))


async def test_what_cannot_move_is_refused_at_another_replica_and_not_run(replica):
    servers = {"a": server("a", era="legacy"), "browser": server("browser") | {"stateful": True}}
    one, other = await replica(servers), await replica(servers)

    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
    headers = {"Authorization": f"Bearer {FIRST}"}
    async with one.http.post(f"{one.url}/mcp", json=hello, headers=headers) as opened:
        headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
    async with other.http.post(f"{other.url}/mcp", json=hello | {"method": "ping"}, headers=headers) as elsewhere:
        assert elsewhere.status == 404

    asked = await one.call("a.elicit")
    retry = {
        "requestState": asked["requestState"],
        "name": "call_tool_read",
        "arguments": {"name": "a.elicit", "args": {}},
    }
    retry["inputResponses"] = dict.fromkeys(asked["inputRequests"], ANSWERS["elicitation/create"])
    async with other.post("tools/call", **retry) as elsewhere:
        assert "another replica" in (await elsewhere.json())["error"]["message"]
    assert len(journal("a", "tools/call")) == 1

    assert [data(await one.call("browser.state")) for _ in range(2)] == [1, 2]
    assert "Start that work again" in text(await other.call("browser.state"))
    assert data(await other.call("browser.state")) == 1
