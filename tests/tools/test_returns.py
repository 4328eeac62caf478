import json

import pytest

from tooltare.tools import returns
from tooltare.tools.outline import as_json, infer
from tooltare.tools.signature import type_text
from tooltare.tools.tool import Risk, Tool


def learned(*values, arguments=()):
    shape = returns.merge(returns.without_data(infer(as_json(json.dumps(value))), arguments) for value in values)
    assert returns.from_json(json.loads(json.dumps(returns.to_json(shape)))) == shape
    return shape


@pytest.mark.parametrize(
    "key",
    [
        "ENG-42",
        "a@example.com",
        "/usr/bin",
        "notes.txt",
        "U024BE7LH",
        "2026-01-31",
        "user_42",
        "10.0.0.1",
        "alice",
        "Acme Inc",
        "EMEA",
    ],
)
def test_keys_that_are_data_collapse(key):
    assert type_text(learned({"total": 1, "by": {key: {"id": 1}}}), 999) == "{total: int, by: dict[str, {id: int}]}"


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([{"widgets": [1]}], "{widgets: list[int]}"),
        ([{"sha256": "a", "ok": True, "ENG-1": 2}], "{sha256: str, ok: bool, …}"),
        ([[{"Foo": 1, "bar baz": "a"}, {"Foo": 2.5}]], 'list[{Foo: float, "bar baz"?: str}]'),
        ([[{"tags": {"tada": 1}}, {"tags": {}}, {"tags": {"eyes": 2}}]], "list[{tags: dict[str, int]}]"),
        ([{"rows": [], "next": None}, {"rows": [{"id": 1}], "next": "a"}], "{rows: list[{id: int}], next: str|None}"),
        ([{"name": 1}, {"a/b": 1}, {"name": 2}], "dict[str, int]"),
    ],
)
def test_fields_are_kept_and_results_add_up(values, text):
    assert type_text(learned(*values), 999) == text


def test_a_key_that_was_an_argument_is_data():
    assert type_text(learned({"billing_team": 3}, arguments={"billing_team"}), 99) == "dict[str, int]"


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"properties": {"name": {"type": "string"}}}, "{name?: str}"),
        ({"type": "object"}, "{id: int}"),
        ({"properties": {"result": {"type": "string"}}, "title": "getOutput"}, "{id: int}"),
    ],
)
def test_an_output_schema_wins_unless_it_says_nothing_or_is_the_sdks_wrapper(schema, text):
    tool = Tool("s", "t", "s.t", Risk.READ, {"outputSchema": schema})
    assert type_text(returns.return_shape(tool, learned({"id": 1})), 99) == text
