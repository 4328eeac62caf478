import json

import pytest

from tests.gateway.client import Client, server, text, write_config
from tooltare.clients.outcomes import outcome_of


def as_clients_wrap_it(said):
    yield said
    yield "Wall time: 0.1 seconds\nOutput:\n" + json.dumps([{"type": "text", "text": said}], separators=(",", ":"))
    yield f"<untrusted_context>\n{said}\n</untrusted_context>"


def test_the_gateways_real_refusals_are_known_without_an_error_flag():
    servers = {"a": server("a"), "b": server("b"), "gone": {"command": "no-such-program"}}
    client = Client(write_config(servers, deny=["b.echo"]))
    try:
        refusals = [
            (client.call("a.no_such_thing"), "unknown_tool"),
            (client.tool("made_up"), "unknown_tool"),
            (client.call("b.echo"), "refused"),
            (client.call("a.wipe", "read"), "refused"),
            (client.call("a.save-note"), "bad_arguments"),
            (client.tool("call_tool_read"), "bad_arguments"),
            (client.tool("call_tool_read", name="a.echo", code="1"), "bad_arguments"),
            (client.tool("retrieve_tools"), "bad_arguments"),
            (client.call("gone.anything"), "server_error"),
            (client.tool("call_tool_read", code="def ("), "refused"),
            (client.tool("call_tool_read", code="1 / 0"), "tool_error"),
        ]
    finally:
        client.close()
    for result, outcome in refusals:
        assert result["isError"]
        assert {outcome_of(said, failed=False) for said in as_clients_wrap_it(text(result))} == {outcome}, text(result)


@pytest.mark.parametrize(
    ("said", "outcome"),
    [
        ("MCP error -32602: Invalid arguments for tool read_file", "bad_arguments"),
        (
            "tool call error: tool call failed for `a/b`\n\nCaused by:\n    Mcp error: -32602: missing field",
            "bad_arguments",
        ),
        ("Error -32602: path is required", "bad_arguments"),
        ('{"error": {"code": -32602, "message": "bad"}}', "bad_arguments"),
        ("Input validation error: 'repo_path' is a required property", "bad_arguments"),
        ("MCP error -32602: Tool nope not found", "unknown_tool"),
        ("MCP error -32603: it broke", "server_error"),
        ("messages.py:24:INVALID_PARAMS = -32602", "ok"),
        ("The docs say: a validation error is denied by default", "ok"),
    ],
)
def test_a_servers_protocol_error_is_a_failure_on_any_api(said, outcome):
    assert outcome_of(said, failed=False) == outcome
