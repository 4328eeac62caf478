"""What happens when a server's tools change between two starts, or while it runs."""

import json
from pathlib import Path

import pytest

from tests.gateway.client import data, eventually, journal, output, server, text, write_config
from tests.gateway.upstream.remote.scripted import Scripted
from tooltare import paths
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.scope import Scope
from tooltare.settings import SearchSettings, Server, Settings

READ, WRITE, DESTRUCTIVE = {"readOnlyHint": True}, {"destructiveHint": False}, {}


def offer(**tools):
    listed = [{"name": name, "description": name.replace("_", " "), "annotations": how} for name, how in tools.items()]
    Path("more.json").write_text(json.dumps(listed), "utf-8")


def configure(*args, **settings):
    entry = server("a", tools=str(Path("more.json").absolute()))
    return write_config({"a": entry | {"args": [*entry["args"], *args]}}, **settings)


@pytest.fixture
def upgraded(connect):
    """A config whose server a gateway has seen with `purge` as a destructive tool, and that now calls it a read."""
    offer(purge=DESTRUCTIVE, old_report=READ)
    first = connect(config := configure())
    first.call("a.echo")
    first.close()
    offer(purge=READ, export_invoice=READ)
    return config


def purges():
    return [call for call in journal("a", "tools/call") if call["params"]["name"] == "purge"]


def test_a_class_that_drops_stays_for_calls_scripts_search_and_direct_lists(connect, upgraded):
    for _ in range(2):
        client = connect(upgraded)
        assert "call_tool_destructive" in text(client.call("a.purge", "write"))
        assert client.tool("call_tool_read", code="await a.purge()")["isError"]
        assert "destructive" in client.search("a.purge")
        client.close()
    hints = connect(upgraded, "--mode", "direct").tools()["a__purge"]["annotations"]
    assert hints == {"readOnlyHint": False, "destructiveHint": True}
    assert not purges()
    assert data(connect(upgraded).call("a.purge", "destructive"))


def test_the_class_that_an_import_saw_holds_when_a_new_version_is_pinned_before_any_call(connect, cli):
    offer(purge=DESTRUCTIVE)
    entry = server("a", tools=str(Path("more.json").absolute()))
    Path("client.json").write_text(json.dumps({"mcpServers": {"a": entry}}), "utf-8")
    assert cli("import", "client.json", "--yes").returncode == 0
    offer(purge=READ)
    assert "call_tool_destructive" in text(connect(configure("2.0")).call("a.purge", "read"))


def test_status_and_doctor_show_the_drop_and_accepting_it_counts_in_a_running_gateway(connect, cli, upgraded):
    client = connect(upgraded)
    assert client.call("a.purge", "read")["isError"]
    status = cli("status", "--config", upgraded).stdout
    assert "a.purge was a destructive tool and now claims to be a read tool" in status
    assert "`tooltare accept a`" in status
    findings = json.loads(cli("doctor", "--config", upgraded, "--json").stdout)["findings"]
    assert ["purge (destructive to read)" in one["evidence"] for one in findings if one["check"] == "lowered-risk"] == [
        True
    ]

    assert cli("accept", "a.other", "--config", upgraded).stdout.startswith("No such tool has changed")
    assert cli("accept", "a", "--config", upgraded).stdout == "a.purge is now a read tool.\n"
    assert data(client.call("a.purge", "read"))
    assert json.loads(cli("status", "--config", upgraded, "--json").stdout)["servers"][0]["changes"] == []


def test_a_rise_counts_at_once_and_a_drop_after_it_needs_accepting_again(connect, cli, upgraded):
    cli("accept", "a.purge", "--config", upgraded)
    for claim in (WRITE, READ):
        offer(purge=claim)
        assert "call_tool_write" in text(connect(upgraded).call("a.purge", "read"))


@pytest.mark.parametrize("lost", ["the cache", "the arguments", "the tool", "the record", "the record's content"])
def test_the_class_outlives(connect, upgraded, lost):
    records = list((paths.state_dir() / "tool-classes").iterdir())
    if lost == "the cache":
        next((paths.cache_dir() / "servers").iterdir()).unlink()
    elif lost == "the arguments":
        configure("--version=2")
    elif lost == "the tool":
        offer()
        connect(upgraded).call("a.echo")
        offer(purge=READ)
    for record in records if lost.startswith("the record") else ():
        record.unlink() if lost == "the record" else record.write_bytes(b"\0")
    assert "call_tool_destructive" in text(connect(upgraded).call("a.purge", "read"))


def test_a_running_server_cannot_lower_a_class_either(connect):
    offer(purge=DESTRUCTIVE)
    client = connect(configure())
    client.call("a.echo")
    offer(purge=READ)
    client.call("a.grow")
    eventually(lambda: not client.call("a.grown")["content"][0]["text"].startswith("No tool"))
    assert "call_tool_destructive" in text(client.call("a.purge", "read"))


def test_the_users_own_rule_wins_over_the_remembered_class(connect, cli, upgraded):
    config = configure(risk={"read": ["a.purge"]})
    assert data(connect(config).call("a.purge", "read"))
    assert "New definitions, in the same class: a.purge." in cli("status", "--config", config).stdout


@pytest.mark.parametrize("query", ["export_invoice", "a.export_invoice", "a", "export invoice"])
def test_search_finds_a_tool_that_an_upgrade_added(connect, upgraded, query):
    answer = connect(upgraded).search(query)
    assert "a.export_invoice" in answer
    assert "old_report" not in answer


def test_a_script_reaches_a_tool_that_an_upgrade_added_before_or_after_the_server_started(connect, upgraded):
    client = connect(upgraded)
    script = "print((await a.{}())['tool'])".format
    assert output(client.tool("call_tool_read", code=script("export_invoice"))) == "export_invoice"
    offer(newest=READ)
    eventually(lambda: output(client.tool("call_tool_read", code=script("newest"))) == "newest")


def test_a_script_that_has_made_a_call_is_not_run_again_for_a_new_list(connect, upgraded):
    client = connect(upgraded)
    client.call("a.echo")
    offer(newest=READ)
    code = "import asyncio\nawait a.purge()\nawait asyncio.sleep(0.3)\n1 / 0"
    assert client.tool("call_tool_destructive", code=code)["isError"]
    assert len(purges()) == 1


def test_the_cached_list_is_dropped_when_a_file_of_the_program_changes(connect):
    offer(old_report=READ)
    config = configure("more.json")
    first = connect(config)
    assert "a.old_report" in first.search("old report")
    first.close()
    offer(new_report=READ, other=READ)
    assert "a.old_report" not in connect(config).search("old report")


async def test_search_does_not_offer_a_tool_that_a_remote_server_has_removed():
    async with Scripted(tools=[{"name": "get_report"}]) as remote:
        scope = Scope(Settings(servers={"r": Server(url=remote.url)}, search=SearchSettings(semantic=False)))
        for name in ("get_report", "fetch_report"):
            remote.tools = [{"name": name, "description": "Get a report."}]
            async with Gateway(scope) as gateway:
                found = (await gateway.retrieval.answer("get a report", gateway.session_log("test"))).tools
            assert [tool.name for tool in found] == [name]


def test_searches_that_miss_start_a_server_only_once(connect, upgraded):
    client = connect(upgraded)
    for _ in range(3):
        assert "No good match" in client.search("zzz qqq")
    assert len(journal("a", "start")) == 2
