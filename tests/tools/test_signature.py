import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.schemas import ENUMS, EXPLOSIVE, KEYS, NAMES, NONSENSE, SCHEMAS, VALUES, tool
from tooltare.text import compact_json, summary
from tooltare.tools.shape import Choice, Dictionary, Either, Items, Record, Scalar, shape_of
from tooltare.tools.signature import definition, signature

TREE = {
    "properties": {"root": {"$ref": "#/$defs/Node"}},
    "required": ["root"],
    "$defs": {
        "Node": {
            "type": "object",
            "properties": {
                "size": {"type": "integer", "minimum": 1, "default": 3, "description": "In\nbytes"},
                "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
            },
        }
    },
}


def one(schema):
    return signature(tool({"properties": {"a": schema}, "required": ["a"]})).removeprefix("s.t(a: ")[:-1]


def test_required_parameters_come_first_and_optional_ones_show_their_default():
    properties = {"limit": {"type": "integer", "default": 0}, "repo": {"type": "string"}, "a b": True, "never": False}
    schema = {"properties": properties, "required": ["repo", "unlisted"]}
    assert signature(tool(schema)) == 's.t(repo: str, unlisted: Any, limit?: int=0, "a b"?: Any)'


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        ({"type": ["string", "null"]}, "str|None"),
        ({"type": "string", "nullable": True}, "str|None"),
        ({"enum": ["1", 1, True]}, '"1"|1|true'),
        ({"oneOf": [{"const": "a"}, {"const": "b"}, {"type": "number"}]}, '"a"|"b"|float'),
        ({"allOf": [{"enum": ["a", "b"]}, {"enum": ["b", "c"]}]}, '"b"'),
        ({"type": "array", "items": {"enum": ["a", "b"]}}, 'list["a"|"b"]'),
        ({"type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "integer"}}, "list[…]"),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, "dict[str, int]"),
        ({"properties": {"x": {"type": "boolean"}}, "required": ["x"]}, "{x: bool}"),
        ({"$ref": "https://example.com/elsewhere"}, "…"),
        ({"type": "datetime"}, "…"),
    ],
)
def test_types_are_stated_as_the_schema_has_them(schema, shown):
    assert one(schema) == shown


def test_a_recursive_schema_is_spelled_out_once():
    assert signature(tool(TREE)) == "s.t(root: {size?: int=3, children?: list[dict[str, …]]})"


def test_alternative_sets_of_arguments_require_only_what_all_of_them_do():
    forms = [
        {"properties": {"by": {"const": by}, by: {"type": "string"}}, "required": ["by", by]} for by in ("id", "url")
    ]
    assert signature(tool({"anyOf": forms})) == 's.t(by: "id"|"url", id?: str, url?: str, …)'


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        ({"additionalProperties": {"type": "string"}}, "s.t(…)"),
        ({"$ref": "https://example.com/elsewhere"}, "s.t(…)"),
        ({"properties": {"a": {}}, "if": {"required": ["a"]}, "then": {"required": ["b"]}}, "s.t(a?: Any, …)"),
        ({"properties": {"a": {}}, "dependentRequired": {"a": ["b"]}}, "s.t(a?: Any, …)"),
    ],
)
def test_a_signature_shows_that_the_schema_has_parameters_or_demands_beyond_it(schema, shown):
    assert signature(tool(schema)) == shown


def test_a_long_signature_gives_up_optional_parameters_and_says_how_many():
    properties = {f"option_{n}": {"type": "string"} for n in range(100)} | {"order": {"enum": ["up", "down"]}}
    text = signature(tool({"properties": properties, "required": ["option_99"]}))
    assert text.startswith("s.t(option_99: str, ") and 'order?: "up"|"down"' in text
    assert text.endswith(f"…{100 - text.count('?')} more)") and len(text) < 700


def test_a_huge_enum_says_that_it_goes_on():
    text = one({"enum": [f"zone{n}" for n in range(5000)]})
    assert text.endswith(f"|…{5000 - text.count('zone')} more") and len(text) < 1100


@given(st.dictionaries(NAMES, st.tuples(ENUMS, st.integers(0, 3)), max_size=30), st.dictionaries(NAMES, SCHEMAS))
def test_required_names_and_their_enums_survive_however_they_are_reached(required, optional):
    properties = {
        name: [enum, {"$ref": f"#/$defs/{n}"}, {"allOf": [enum]}, {"anyOf": [enum, {"type": "null"}]}][way]
        for n, (name, (enum, way)) in enumerate(required.items())
    }
    definitions = {str(n): enum for n, (enum, _) in enumerate(required.values())}
    text = signature(tool({"properties": optional | properties, "required": list(required), "$defs": definitions}))
    assert len(text.splitlines()) == 1
    for name, (enum, _) in required.items():
        choices = "|".join(map(compact_json, enum["enum"]))
        assert f"{name}: {choices}" in text or f"{compact_json(name)}: {choices}" in text


def accepts(shape, value):
    match shape:
        case Scalar(name):
            return name in ("Any", type(value).__name__.removesuffix("Type")) or (name, type(value)) == ("float", int)
        case Choice(values):
            return value in values
        case Items(item):
            return isinstance(value, list) and all(accepts(item, part) for part in value)
        case Dictionary(item):
            return isinstance(value, dict) and all(accepts(item, part) for part in value.values())
        case Record(fields):
            return isinstance(value, dict) and all(
                accepts(field.shape, value[field.name]) if field.name in value else not field.required
                for field in fields
            )
        case Either(options):
            return any(accepts(option, value) for option in options)


def typed(schema):
    """With the type that `properties` or `items` imply, as a signature takes it."""
    if isinstance(schema, list):
        return [typed(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    implied = {"type": "object"} if "properties" in schema else {"type": "array"} if "items" in schema else {}
    return implied | {key: typed(part) for key, part in schema.items()}


@settings(max_examples=200)
@given(
    SCHEMAS, st.lists(st.recursive(VALUES, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v), max_leaves=4))
)
def test_a_type_never_rules_out_a_value_that_the_schema_allows(schema, values):
    schema = {"allOf": [typed(schema)]}
    valid = jsonschema_rs.Draft202012Validator(schema).is_valid
    assert all(accepts(shape_of(schema), value) for value in filter(valid, [*values, [], {}, "a", 1, None]))


@given(NONSENSE)
def test_any_json_at_all_renders(schema):
    assert definition(tool(schema, outputSchema=schema)).startswith("s.t(")


@pytest.mark.parametrize("schema", EXPLOSIVE)
def test_references_that_multiply_end_and_spare_the_other_parameters(schema):
    text = signature(tool(schema))
    assert text.startswith("s.t(tree: ") and text.endswith('mode: "a"|"b")') and len(text) < 1000


def test_a_huge_value_that_many_parameters_share_is_not_read_for_each():
    names = [f"p{n}" for n in range(5000)]
    properties = {name: {"$ref": "#/$defs/big"} for name in names}
    text = signature(tool({"properties": properties, "required": names, "$defs": {"big": {"const": "x" * 10**6}}}))
    assert text.startswith("s.t(p0: …1 more, ") and text.endswith("p4999: …)")


def test_a_schema_nested_past_the_recursion_limit_renders():
    schema = {"type": "string"}
    for _ in range(20_000):
        schema = {"properties": {"a": schema}, "required": ["a"]}
    assert definition(tool(schema)).startswith("s.t(a: {a: {a: {a: {…}}}})")


def test_the_definition_keeps_the_whole_description_and_every_part_of_the_schema_that_is_used():
    schema = TREE | {"$defs": TREE["$defs"] | {"Unused": {}}, "$schema": "draft"}
    output = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    lines = definition(tool(schema, description="Walks.\n\nSlowly.", outputSchema=output)).splitlines()
    assert lines[0].endswith(") [read]") and lines[1:3] == ["  | Walks.", "  | Slowly."]
    assert json.loads(lines[3].removeprefix("  args: ")) == TREE
    assert lines[4] == "  returns: {count: int}"


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Reads a file (e.g. a log). Then more.", "Reads a file (e.g. a log)"),
        ("\n  Wrapped over\r\n  two lines\r\n\r\nArgs: none", "Wrapped over two lines"),
        ("法令をキーワードで検索します。詳しい説明。", "法令をキーワードで検索します"),
        ("word " * 30, "word " * 7 + "word…"),
    ],
)
def test_a_summary_is_the_first_sentence(text, first):
    assert summary(text, 40) == first


def test_every_sample_tool_has_a_signature_with_its_required_names(shared):
    rows = [json.loads(line) for file in shared.glob("data/*/*/tools.jsonl") for line in file.read_bytes().splitlines()]
    rows += [row for file in shared.glob("data/catalogs/*.json") for row in json.loads(file.read_bytes())["tools"]]
    assert len(rows) > 5000
    for row in rows:
        text = definition(tool(**row, schema=None)).partition("\n")[0]
        assert all(f"{name}: " in text or f'{name}": ' in text for name in row["inputSchema"].get("required") or [])
