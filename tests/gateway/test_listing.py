import json
import re

import ctok
import pytest

from tests.gateway.client import data, eventually, journal, server, text, write_config
from tooltare.gateway.compat import portable
from tooltare.gateway.listing import listed_tools
from tooltare.settings import Server, Settings
from tooltare.tools.tool import Listing

FOUR = ["retrieve_tools", "call_tool_read", "call_tool_write", "call_tool_destructive"]
REFERENCE_SERVERS = (
    "context7 fetch filesystem github google-maps kubernetes memory mongodb notion playwright postgres"
    " sequential-thinking slack time"
)


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_whole_reply_for_fourteen_servers_is_at_most_400_tokens(connect, era):
    client = connect(write_config({name: {"command": "absent"} for name in REFERENCE_SERVERS.split()}), era=era)
    reply = client.request("tools/list")
    assert [tool["name"] for tool in reply["result"]["tools"]] == FOUR
    assert "google_maps" in reply["result"]["tools"][0]["description"]
    assert ctok.token_count(json.dumps(reply, separators=(",", ":")), "3.0") <= 400


@pytest.mark.parametrize("mode", ["search", "direct"])
def test_the_list_is_the_same_whatever_the_order_and_pace_of_servers(connect, mode):
    first = connect(write_config({"a": server("a", start=0.3), "b": server("b")}, mode=mode)).result("tools/list")
    second = connect(write_config({"b": server("b", start=0.3), "a": server("a")}, mode=mode)).result("tools/list")
    assert json.dumps(first) == json.dumps(second)


def test_direct_mode_keeps_definitions_and_instructions(connect):
    config = write_config(descriptions={"a.wipe": "Short."}, risk={"read": ["a.wipe"]})
    client = connect(config, "--mode", "direct")
    tools = client.tools()
    assert tools["a__save_note"]["x-vendor"] == 7
    assert tools["a__wipe"]["description"] == "Short."
    assert tools["a__wipe"]["annotations"]["readOnlyHint"] is True
    assert client.greeting["instructions"] == "Mind the gap."
    assert client.tool("call_tool_destructive", name="a.wipe")["isError"]


def test_no_prefix_keeps_own_names_and_a_clash_is_an_error(connect):
    assert data(connect(write_config(mode="direct"), "--no-prefix").tool("save-note", text="x"))["tool"] == "save-note"
    clashing = connect(write_config({"a": server("a"), "b": server("b")}, mode="direct"), "--no-prefix")
    assert "Both a and b" in clashing.request("tools/list")["error"]["message"]


def test_listed_names_fit_every_provider_and_stay_distinct():
    names = ["x" * 80 + "1", "x" * 80 + "2", "a-b", "a_b", "a.b", "検索", "探索", "class"]
    settings = Settings(servers={"my server": Server(command="c")}, mode="direct")
    listed = [
        tool["name"] for tool in listed_tools(settings, [Listing("my server", tuple({"name": n} for n in names))])
    ]
    assert len(set(listed)) == len(names)
    assert all(re.fullmatch(r"[a-zA-Z0-9_]{1,64}", f"mcp__tooltare__{name}") for name in listed)


def test_a_listed_schema_has_no_combinator_or_boolean_at_its_top():
    branches = [
        {"properties": {"id": {"type": kind}, kind: True}, "required": ["id", kind]} for kind in ("string", "integer")
    ]
    assert portable({"anyOf": branches}) == {
        "type": "object",
        "properties": {"id": {"anyOf": [{"type": "string"}, {"type": "integer"}]}, "string": {}, "integer": {}},
        "required": ["id"],
    }
    ordinary = {"type": "object", "properties": {"a": {"anyOf": [{}]}}, "required": ["a"], "title": "T"}
    assert portable(ordinary) == ordinary


def test_a_clients_file_pins_with_always_load(connect, project):
    servers = {"a": server("a") | {"alwaysLoad": True}, "b": server("b") | {"defer_loading": True}}
    (project / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    names = list(connect(project / "mcp.json").tools())
    assert names[:4] == FOUR
    assert {name[:3] for name in names[4:]} == {"a__"}


LANES = {"notes": {"tools": ["a.*", "!a.wipe", "a.typo"], "pin": ["a.echo"]}}


def test_a_lane_serves_its_tools_alone_and_never_starts_another_server(connect):
    client = connect(write_config({"a": server("a"), "b": server("b")}, lanes=LANES), env={"TOOLTARE_LANE": "notes"})
    assert list(client.tools()) == [*FOUR, "a__echo"]
    assert "wipe" not in client.search("erase everything")
    for name in ("a.wipe", "b.echo"):
        assert "outside this lane" in text(client.call(name))
    assert client.tool("call_tool_destructive", code="await a.wipe()")["isError"]
    eventually(lambda: "'a.typo' in lane 'notes' matches no tool" in client.stderr)
    assert not journal("b")
    assert not journal("a", "tools/call")


def test_an_unknown_lane_serves_everything_with_a_warning(connect):
    client = connect(write_config({"a": server("a"), "b": server("b")}, lanes=LANES), "--lane", "note")
    assert data(client.call("b.wipe"))
    assert "Did you mean 'notes'?" in client.stderr


@pytest.mark.parametrize(("settings", "env"), [({"enabled": False}, {}), ({}, {"TOOLTARE": "off"})])
def test_the_off_switch_lists_every_tool_as_its_server_words_it(connect, settings, env):
    config = write_config({"a": server("a"), "b": server("b")}, lanes=LANES, descriptions={"a.wipe": "x"}, **settings)
    tools = connect(config, "--lane", "notes", env=env).tools()
    assert tools["a__wipe"]["description"] == tools["b__wipe"]["description"] == "Erase everything."
    assert "retrieve_tools" not in tools


def test_a_listed_tool_has_no_null_field_and_no_bare_reference_for_a_schema():
    schema = {"$ref": "#/$defs/Node", "$defs": {"Node": {"properties": {"next": {"$ref": "#/$defs/Node"}}}}}
    tool = {"name": "t", "title": None, "annotations": {"title": None, "readOnlyHint": True}, "inputSchema": schema}
    settings = Settings(mode="direct", servers={"a": Server(command="a")})
    [listed] = listed_tools(settings, [Listing("a", (tool,))])
    flat = {"type": "object", "$defs": schema["$defs"], **schema["$defs"]["Node"]}
    assert listed == {"name": "a__t", "annotations": {"readOnlyHint": True}, "inputSchema": flat}


def test_rules_that_come_from_a_client_are_not_reported_as_mistyped(connect, home):
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text('{"permissions": {"deny": ["mcp__a__gone", "mcp__a__wipe"]}}')
    client = connect(write_config(deny=["a.typo"], pin=["a.last"]), "--client", "claude")
    assert "denied" in client.call("a.wipe")["content"][0]["text"]
    eventually(lambda: "a.last" in client.stderr)
    assert "a.typo" in client.stderr
    assert "gone" not in client.stderr
