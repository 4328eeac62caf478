import copy

import pytest

from tooltare.tools.shape import without_unused_defs


def uses(reference, **definitions):
    return {"properties": {"a": {"$ref": reference}}, "$defs": definitions}


def test_definitions_that_nothing_reaches_are_dropped_and_the_argument_is_unchanged():
    schema = uses("#/$defs/A", A={"items": {"$ref": "#/$defs/B"}}, B={"$ref": "#/$defs/A"}, C={"$ref": "#/$defs/C"})
    before = copy.deepcopy(schema)
    assert list(without_unused_defs(schema)["$defs"]) == ["A", "B"]
    assert schema == before


def test_an_emptied_table_goes_too():
    assert without_unused_defs({"type": "object", "definitions": {"A": {}}}) == {"type": "object"}


@pytest.mark.parametrize(
    ("reference", "name"),
    [("#/$defs/a~1b", "a/b"), ("#/$defs/a~0b", "a~b"), ("#/$defs/a%20b", "a b"), ("#/$defs/A/items", "A")],
)
def test_escaped_and_inner_references_keep_their_definition(reference, name):
    assert list(without_unused_defs(uses(reference, **{name: {"items": {}}, "other": {}}))["$defs"]) == [name]


@pytest.mark.parametrize("reference", ["#node", "https://example.com/schema#/$defs/A", "node.json", "#/$defs"])
def test_nothing_is_dropped_when_a_reference_might_lead_anywhere(reference):
    schema = uses(reference, A={"$anchor": "node"}, B={})
    assert without_unused_defs(schema) is schema


def test_a_reference_from_one_table_into_the_other_is_followed():
    schema = uses("#/$defs/A", A={"$ref": "#/definitions/B"}) | {"definitions": {"B": {}, "C": {}}}
    assert without_unused_defs(schema)["definitions"] == {"B": {}}


def test_a_parameter_that_is_called_definitions_stays():
    schema = {"properties": {"definitions": {"type": "string"}, "$ref": {"type": "string"}}, "$defs": {"A": {}}}
    assert without_unused_defs(schema) == {"properties": schema["properties"]}
