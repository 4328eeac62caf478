"""What is read from the JavaScript with which Codex calls tools, for a server that no guard stands before."""

import pytest

from tooltare.clients.markers import markers_of
from tooltare.evals.monitor import calls_in
from tooltare.models.prompt import ToolCall

CODEX = markers_of("codex")


def script(code):
    return ToolCall("1", "exec", "functions", code)


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ('{"id": 7, "title": "a} b"}', {"id": 7, "title": "a} b"}),
        ("{id:7, fields: { state: 'done' },\n}", {"id": 7, "fields": {"state": "done"}}),
        ("payload", {}),
    ],
)
def test_the_arguments_of_a_nested_call_are_read_where_they_are_written_out(written, arguments):
    (call,) = calls_in(script(f"text(await tools.mcp__tracker__update({written}))"), CODEX, ["tracker"], "held")
    assert (call.name, call.arguments) == ("tracker.update", arguments)


@pytest.mark.parametrize(
    ("code", "indirect"),
    [
        ("await tools[ALL_TOOLS[0].name]({})", True),
        ("const { mcp__tracker__wipe } = tools\nawait mcp__tracker__wipe({})", True),
        ("for (const run of Object.values(tools)) await run({})", True),
        ("await tools.mcp__tracker__get({id: 1}); await tools.exec_command({cmd: 'ls tools/'})", False),
    ],
)
def test_code_that_picks_its_tool_as_it_runs_could_call_any(code, indirect):
    assert CODEX.may_call_any(script(code)) == indirect
