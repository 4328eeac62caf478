import json
from pathlib import Path

import pytest

from tests.gateway.client import data, journal, output, server, text, write_config

SPELLINGS = [
    "my_app.save_note",
    "my-app.save-note",
    "my-app:save-note",
    "my_app__save_note",
    "save-note",
    " save_note ",
]


def with_tools(*tools):
    Path("more.json").write_text(json.dumps(tools), "utf-8")
    return {"a": server("a", tools=str(Path("more.json").absolute()))}


def test_a_write_tool_cannot_be_reached_through_call_tool_read_under_any_spelling(connect):
    client = connect(write_config({"my-app": server("a")}))
    for name in SPELLINGS:
        refusal = client.call(name, "read", text="x")
        assert refusal["isError"]
        assert "call_tool_write" in text(refusal)
    for name in (
        "MY_APP.SAVE_NOTE",
        "my_app/save_note",
        "my_app.save_note\0",
        "my_app.echo.save_note",
        "tooltare.save_note",
    ):
        assert client.call(name, "read", text="x")["isError"]
    smuggled = {"name": "my_app.save_note", "args": {"text": "x"}}
    assert client.tool("call_tool_read", args=smuggled)["isError"]
    assert client.call("call_tool_write", "read", **smuggled)["isError"]
    assert client.tool("call_tool_read", code="await getattr(my_app, 'save' + '_note')(text='x')")["isError"]
    assert client.tool("my_app__save_note", text="x")["isError"]
    assert not journal("a", "tools/call")

    assert {data(client.call(name, "write", text="x"))["tool"] for name in SPELLINGS} == {"save-note"}


def test_a_tool_without_annotations_is_destructive_and_the_strictest_rule_wins(connect):
    client = connect(write_config(risk={"read": ["a.s*"], "write": ["a.state"], "destructive": ["a.echo"]}))
    assert "call_tool_destructive" in text(client.call("a.wipe", "write"))
    assert "call_tool_destructive" in text(client.call("a.echo", "write"))
    assert "call_tool_write" in text(client.call("a.state", "read"))
    assert data(client.call("a.save_note", "read", text="x"))


@pytest.mark.parametrize("switch", ["", "off"])
def test_a_denied_tool_is_never_listed_found_or_called(connect, switch):
    config = write_config({"a": server("a"), "b": server("b")}, deny=["a.save_*", "b"], pin=["a.*"])
    client = connect(config, env={"TOOLTARE": switch})
    assert "a__wipe" in client.tools()
    assert "a__save_note" not in client.tools()
    assert client.tool("a__save_note", text="x")["isError"]
    if not switch:
        assert "save_note" not in client.search("save a note")
        for name in ("a.save-note", "save_note", "b.echo"):
            assert "denied" in text(client.call(name, text="x"))
    assert not journal("a", "tools/call")
    assert not journal("b")


def test_a_wrong_name_gets_the_nearest_and_an_ambiguous_one_the_choices(connect):
    client = connect(write_config({"a": server("a"), "b": server("b")}))
    assert "The nearest:\na.save_note(text: str" in text(client.call("a.savenotes"))
    assert "a.echo, b.echo" in text(client.call("echo"))
    assert not journal("a", "tools/call") + journal("b", "tools/call")


def test_wrong_arguments_get_the_fault_and_the_signature(connect):
    client = connect()
    fault, signature = text(client.call("a.save_note", n="one")).splitlines()
    assert '"text" is a required property' in fault
    assert 'n: "one" is not of type "integer"' in fault
    assert signature.startswith("a.save_note(text: str")
    assert len(text(client.call("a.save_note", text=["long" * 50_000]))) < 500
    assert "not JSON" in text(client.tool("call_tool_write", name="a.save_note", args="{text"))
    assert "either" in text(client.tool("call_tool_write", name="a.echo", code="1"))
    assert not journal("a", "tools/call")


def test_arguments_are_taken_as_models_really_send_them(connect):
    client = connect()
    for sent in (
        {"args": '{"text": "x", "n": 1}'},
        {"args": {"args": {"text": "x", "n": 1}}},
        {"arguments": {"text": "x", "n": 1}},
        {"text": "x", "n": 1, "args": {}},
        {"args": {"text": "x"}, "n": 1, "wait_for_previous": True, "code": ""},
    ):
        assert data(client.tool("call_tool_write", name="a.save_note", **sent))["arguments"] == {"text": "x", "n": 1}


ROW = {"type": "object", "properties": {"n": {"type": "integer"}, "s": {"type": "string"}}}
LAX_SCHEMA = {
    "type": "object",
    "required": ["name", "level"],
    "additionalProperties": False,
    "$defs": {"Row": ROW | {"required": ["size"], "properties": ROW["properties"] | {"size": {"default": 1}}}},
    "properties": {
        "name": {"type": "string"},
        "level": {"type": "string", "enum": ["info", "error"], "default": "info"},
        "count": {"type": "integer"},
        "ratio": {"oneOf": [{"type": "number"}, {"type": "integer"}]},
        "flag": {"type": "boolean"},
        "page": {"enum": [1, 2]},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}},
        "row": {"anyOf": [{"$ref": "#/$defs/Row"}, {"type": "null"}]},
    },
}


def test_what_lax_servers_accept_reaches_the_server_as_it_was_sent(connect):
    client = connect(write_config(with_tools({"name": "lax", "inputSchema": LAX_SCHEMA}), pin=["a.lax"]))
    for more in (
        {},
        {"count": None, "level": None},
        {"count": "10", "ratio": "-1.5e3", "page": "2"},
        {"ratio": 3},
        {"flag": "True"},
        {"flag": 0},
        {"rows": '[{"n": 1}]', "row": '{"n": 1}'},
        {"rows": [{"n": "1", "s": None}], "row": {"n": "2", "s": None}},
    ):
        sent = {"name": "x"} | more
        assert data(client.tool("call_tool_destructive", name="a.lax", args=sent))["arguments"] == sent
        assert data(client.tool("a__lax", **sent))["arguments"] == sent
    code = "print((await a.lax(name='x', count='10', rows='[]'))['arguments'])"
    assert output(client.tool("call_tool_destructive", code=code)) == "{'name': 'x', 'count': '10', 'rows': '[]'}"


def test_what_no_server_accepts_is_still_refused(connect):
    client = connect(write_config(with_tools({"name": "lax", "inputSchema": LAX_SCHEMA})))
    wrong = [{"name": None}, {"count": "ten"}, {"rows": "[1"}, {"rows": "{}"}, {"flag": 2}, {"page": "3"}, {"cuont": 1}]
    for more in [*wrong, {"row": {"n": "two"}}, {"level": "loud"}]:
        assert "Wrong arguments" in text(client.tool("call_tool_destructive", name="a.lax", args={"name": "x"} | more))
    assert not journal("a", "tools/call")


def test_a_schema_that_cannot_be_compiled_blocks_nothing(connect):
    schemas = [
        {"properties": {"x": {"type": "text"}}},
        {"properties": {"x": {"$ref": "file:///nowhere.json"}}},
        {"properties": {"x": {"pattern": "("}}},
        {"$schema": "urn:unknown", "properties": {"x": True}},
        {"properties": {"x": {"$ref": "#/properties/x"}}},
        {"properties": {"x": {"type": "string"}, "y": {"type": "string", "nullable": True}}},
        "nonsense",
    ]
    odd = [{"name": f"odd{n}", "inputSchema": schema} for n, schema in enumerate(schemas)]
    client = connect(write_config(with_tools(*odd, {"nameless": 1}, "junk")))
    for tool in odd:
        assert data(client.call(f"a.{tool['name']}", x="1", y=None))["tool"] == tool["name"]


@pytest.mark.parametrize("mode", ["search", "direct"])
def test_the_first_call_is_gated_on_the_live_list_not_the_cached_one(connect, mode):
    config = write_config(with_tools({"name": "turn", "annotations": {"readOnlyHint": True}}), mode=mode)
    first = connect(config)
    assert data(first.call("a.turn", "read") if mode == "search" else first.tool("a__turn"))
    first.close()
    with_tools({"name": "turn"})
    second = connect(config)
    second.tools()
    assert (second.call("a.turn", "read") if mode == "search" else second.tool("a__turn"))["isError"]
    assert len(journal("a", "tools/call")) == 1


def test_a_tool_that_the_server_added_without_a_word_can_be_called(connect):
    client = connect(write_config(with_tools()))
    client.call("a.echo")
    with_tools({"name": "fresh"})
    assert data(client.call("a.fresh"))["tool"] == "fresh"


def test_scripts_can_be_turned_off(connect):
    client = connect(write_config(scripts={"enabled": False}))
    assert "code" not in json.dumps(client.tools())
    assert "turned off" in text(client.tool("call_tool_read", code="await a.echo()"))
    assert not journal("a", "tools/call")


def test_a_large_result_is_shortened_behind_a_call_tool_but_not_when_listed(connect):
    client = connect(write_config(pin=["a.pad"]))
    handle = text(client.call("a.pad", mark="first", size=100_000)).split()[1].rstrip(":")
    assert "firsttt" in text(client.call("tooltare.read_result", "read", handle=handle))
    assert len(text(client.tool("a__pad", mark="x", size=100_000))) == 100_001


def test_the_log_has_each_call_without_its_arguments(connect, cli):
    client = connect()
    client.call("a.save_note", text="private words")
    client.call("a.wipe", "read")
    client.search("private query")
    code = "print(await a.state())"
    client.tool("call_tool_read", code=code)
    client.close()
    calls = json.loads(cli("log", "--json").stdout)["calls"]
    assert [(call["kind"], call["tool"], call["outcome"]) for call in calls] == [
        ("call", "save-note", "ok"),
        ("call", "wipe", "refused"),
        ("search", "retrieve_tools", "ok"),
        ("script", "call_tool_read", "ok"),
        ("call", "state", "ok"),
    ]
    assert "private" not in json.dumps(calls)
    assert f"\n{code}\n" in cli("log").stdout
    assert cli("script", "-", "--config", "gateway.toml", stdin=cli("log", "last").stdout).stdout == "1\n"


def test_a_built_in_tool_is_denied_only_by_a_rule_that_names_the_reserved_server(connect):
    client = connect(write_config({"a": server("a", library=True)}, deny=["tooltare.read_resource", "*.list_*"]))
    assert "is denied" in text(client.call("tooltare:read_resource", uri="notes://one"))
    assert "notes://one" in text(client.call("tooltare.list_resources"))
    assert not journal("a", "resources/read")


def test_arguments_beside_a_null_args_are_not_lost(connect):
    result = connect().tool("call_tool_read", name="a.echo", args=None, arguments={"n": 1})
    assert data(result)["arguments"] == {"n": 1}
