import json
from pathlib import Path

import pytest

from tooltare.edits.change import Change, diff_lines


def shown(before, after):
    return "\n".join(diff_lines(Change(Path("mcp.json"), json.dumps(before).encode(), json.dumps(after).encode())))


@pytest.mark.parametrize(
    "entry",
    [
        {"env": {"ANYTHING": "hunter2"}},
        {"environment": {"A": "${A:-hunter2}"}},
        {"headers": {"X-Team": "hunter2"}},
        {"oauth": {"clientSecret": "hunter2"}},
        {"args": ["--api-key", "hunter2"]},
        {"args": ["--token=hunter2"]},
        {"args": ["-e", "DB=hunter2"]},
        {"args": ["--header", "X-Team: hunter2"]},
        {"args": ["--config", '{"apiKey": "hunter2"}']},
        {"args": ["postgres://me:hunter2@db/x"]},
        {"args": ["sk-hunter2aaaaaaaaaaaaaaaaaaaa"]},
        {"command": ["sh", "-c", "TOKEN=hunter2 run"]},
        {"url": "https://a.test/mcp?k=hunter2"},
        {"url": "https://a.test/hunter2aaaaaaaaaaaaaaaaaaaa/mcp"},
    ],
)
def test_a_literal_secret_is_never_shown(entry):
    document = {"mcpServers": {"a": {"command": "x"} | entry}}
    for text in (shown({}, document), shown(document, {"mcpServers": {"a": {"command": "y"}}})):
        assert "hunter2" not in text and "<hidden>" in text


def test_references_commands_and_rules_stay_readable():
    entry = {"command": "npx", "args": ["-y", "@scope/auth-server", "/srv/keys"], "env": {"TOKEN": "${TOKEN}"}}
    text = shown({}, {"deny": ["auth0.delete_key"], "servers": {"auth0": entry}})
    assert "<hidden>" not in text and "${TOKEN}" in text


def test_values_that_dont_change_are_not_shown():
    assert shown({"note": "mine", "a": 1}, {"note": "mine", "a": 2}).splitlines()[2:] == ["- a = 1", "+ a = 2"]


def test_prose_is_compared_by_lines():
    assert diff_lines(Change(Path("AGENTS.md"), b"a\nb\n", b"a\n"))[-1] == "-b"
