import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare.tools.outline import THOROUGH_SEARCH, as_json, infer
from tooltare.tools.signature import type_text

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


def of(value, max_chars=600):
    return type_text(infer(as_json(json.dumps(value, indent=1))), max_chars, with_sizes=True)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([], "list"),
        ([1, -2.5, "a", None, True], "list[str | float | bool | None] (5 items)"),
        ({"rows": [{"a": 1}, {"a": 2, "b-c": []}]}, "{rows: list[{a: int, b-c?: list}] (2 items)}"),
        ({"content": "x" * 5000}, "{content: str (about 5,000 characters)}"),
        ({f"user{n}": {"age": n} for n in range(100)}, "dict[str, {age: int}] (100 keys)"),
        ([{"n": None if n == 501 else n} for n in range(4000)], "list[{n: int | None}] (4,000 items)"),
        ([{"a": None, "b": None if n == 501 else n} for n in range(900)], "list[{a: None, b: int | None}] (900 items)"),
        ({"k" * 100: 1}, '{"<long key>": int}'),
    ],
)
def test_data_is_described_as_a_type(value, text):
    assert sorted(of(value).replace("[", " ").split()) == sorted(text.replace("[", " ").split())


def test_a_thorough_search_finds_a_rare_field():
    rows = [{"a": n} | ({"b": 1} if n == 5001 else {}) for n in range(9000)]
    assert type_text(infer(as_json(json.dumps(rows)), THOROUGH_SEARCH), 99) == "list[{a: int, b?: int}]"


def test_depth_gives_way_to_the_limit_on_length():
    wide = {name: {f"field_{n}": n for n in range(20)} for name in "ab"}
    assert of(wide, max_chars=100) == "{a: {…}, b: {…}}"


@pytest.mark.parametrize("text", ["plain", "12", '"quoted"', "[1, 2", '{"a": 1} {"a": 2}', "[" * 100_000], ids=len)
def test_only_a_whole_object_or_array_counts_as_json(text):
    assert as_json(text) is None


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_json_has_an_outline(value):
    assert of(value).startswith("list")
