import inspect
import typing

import pytest
from hypothesis import given

from tests.tools.schemas import EXPLOSIVE, NONSENSE, SCHEMAS, tool
from tooltare.gateway.sandbox.stubs import IMPORTS, Hints


def stub(schema):
    """The function that a stub file would declare, called `list` so that it hides a built-in."""
    hints = Hints()
    function = f"async def list({hints.parameters(tool(schema))}) -> {hints.of(schema, 'result')}: ..."
    scope = {}
    exec("\n".join([IMPORTS, "def str(): ...", *hints.declarations, function]), scope)
    return scope["list"]


def test_parameters_are_typed_keywords_under_names_that_python_allows():
    row = {"properties": {"a-b": {"type": "integer"}, "c": {"type": "string"}}, "required": ["c"]}
    properties = {"from": {"enum": ["x", 1]}, "row-list": {"type": "array", "items": row}}
    parameters = inspect.signature(stub({"properties": properties, "required": ["from"]})).parameters
    assert [(p.name, p.kind, p.default) for p in parameters.values()] == [
        ("from_", inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty),
        ("row_list", inspect.Parameter.KEYWORD_ONLY, ...),
    ]
    assert parameters["from_"].annotation == typing.Literal["x", 1]
    (item,) = typing.get_args(parameters["row_list"].annotation)
    assert typing.get_type_hints(item) == {"a-b": int, "c": str} and item.__required_keys__ == {"c"}


def test_a_schema_that_invites_other_keys_takes_any_keyword():
    assert inspect.signature(stub({"additionalProperties": True})).bind(anything=1).kwargs == {"anything": 1}


@given(SCHEMAS | NONSENSE)
def test_any_schema_gives_valid_python(schema):
    assert inspect.iscoroutinefunction(stub({"properties": {"a": schema}}))


@pytest.mark.parametrize("schema", EXPLOSIVE)
def test_references_that_multiply_end(schema):
    assert list(inspect.signature(stub(schema)).parameters) == ["tree", "mode"]
