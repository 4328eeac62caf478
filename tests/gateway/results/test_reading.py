"""Whatever is in a stored result can be found, and no selection drops anything unsaid."""

import json
import random

import pytest

from tests.gateway.results.test_shortening import page, result, results, store, whole
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.results import reading

PAD = "x" * 30_000
WORDS = ["id", "a b", "Zoë", "😀", 'say "hi"', "a/b", "back\\slash", "line\nbreak", "{", "İ", "ß", "", "long " * 500]


def value(chance, depth):
    kind = chance.randrange(5 if depth else 3)
    if kind == 3:
        return [value(chance, depth - 1) for _ in range(chance.randrange(6))]
    if kind == 4:
        return {chance.choice(WORDS): value(chance, depth - 1) for _ in range(chance.randrange(6))}
    return chance.choice([WORDS, [None, True, -7, 2.5e-9, float("nan")], WORDS][kind])


def selected(handle, **arguments):
    return results().read({"handle": handle, **arguments}, whole=True).to_dict()["structuredContent"]


@pytest.mark.parametrize("seed", range(42))
def test_any_substring_of_a_stored_result_is_found(seed):
    chance = random.Random(seed)
    data = {"rows": [value(chance, 3) for _ in range(30)], "more": value(chance, 4), "pad": "pad " * 300}
    text = json.dumps(data, indent=chance.choice([None, 2, "\t"]), ensure_ascii=chance.random() < 0.5)
    strict = json.loads(text, parse_constant=lambda _: None)
    original = [
        result(text),
        result(f"Rows:\n{text}"),
        result(text, None, {"type": "text", "text": "That is all."}),
        result(text, {"result": text}),
        result(text, {"name": "a.json"}),
        result(text, strict),
        result(f"# Rows\n{data!r}", strict),
    ][seed % 7]
    handle = store(original, max_chars=1000)
    for part in filter(None, [original.text, original.structured and str(original.structured, "utf-8")]):
        for start in [0, len(part) - 1, *chance.sample(range(len(part)), 12)]:
            needle = part[start : start + chance.choice([1, 3, 12, 60, 3000])]
            heading, _ = page(handle, search=needle)
            assert heading.startswith("Matches: ") and not heading.startswith("Matches: 0."), needle
            assert selected(handle, search=needle), needle


@pytest.mark.parametrize("needle", ['"status": "failed"', '"status":"failed"', "FAILED"])
def test_text_from_a_preview_or_a_selection_finds_the_same_records(needle):
    rows = [{"id": n, "status": "failed" if n % 400 == 1 else "passed"} for n in range(1000)]
    handle = store(result(json.dumps(rows, indent=2)))
    assert selected(handle, search=needle) == [rows[1], rows[401], rows[801]]
    assert [line.partition(":")[0] for line in whole(handle, search=needle).splitlines()] == ["[1]", "[401]", "[801]"]


@pytest.mark.parametrize(
    ("written", "needle"),
    [("Closed WON", "cLOSED won"), ("É ß Won", "WON"), ("İstanbul", "istanbul"), ("5 \u212a", "5 k"), ("ZOË", "zoë")],
)
def test_a_search_ignores_case_and_names_the_right_record(written, needle):
    rows = [{"name": "Éé😀" * 20}] * 450 + [{"name": written}] * 450
    handle = store(result(json.dumps(rows, ensure_ascii=False, indent=1)))
    expected = [f'[{at}]: {{"name":"{written}"}}' for at in range(450, 900)]
    assert whole(handle, search=needle).splitlines() == expected


def test_the_key_of_a_large_value_is_found():
    assert page(store(result(json.dumps({"outer": {"rare_key": [PAD]}}))), search="rare_key")[1].startswith(
        "outer.rare_key: "
    )


def test_fields_are_the_records_own_and_not_those_of_an_object_inside_it():
    rows = [{"id": n, "by": {"id": 7, "login": f"u{n % 20}."}, "notes": [{"id": 8, "n": n}]} for n in range(40)]
    del rows[23]["id"]
    handle = store(
        result(json.dumps({"id": 9, "rows": [row | {"body": "u3. " * (row is rows[3]) + PAD} for row in rows]}))
    )
    assert selected(handle, search="u3.", fields=["id"]) == [{"id": 3}, {}]
    assert selected(handle, search='"n": 12', fields=["n"]) == [{"n": 12}]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"number": 5, "by": {"id": 7}, "pad": PAD}, {"by": {"id": 7}}),
        ([{"number": 5, "by": None, "pad": PAD}, {"number": 6, "by": {"id": 7}}], {"[1].by": {"id": 7}}),
        ([{"labels": [], "pad": PAD}, {"labels": [{"id": 7}]}], {"[1].labels": [{"id": 7}]}),
    ],
)
def test_a_field_that_only_something_inside_a_record_has_comes_with_its_path(data, expected):
    assert selected(store(result(json.dumps(data))), fields=["id"]) == expected


def test_fields_come_from_every_list_that_has_them():
    data = {"total": 3, "open": [{"id": 1}, {"id": 2}], "old": {"closed": [{"id": 3}]}, "tags": ["a"], "pad": PAD}
    handle = store(result(json.dumps(data)))
    lists = {"open": [{"id": 1}, {"id": 2}], "old.closed": [{"id": 3}]}
    assert selected(handle, fields=["id"]) == lists
    assert selected(handle, fields=["total", "id"]) == {"total": 3} | lists


def test_a_list_that_fields_pass_over_is_named():
    heading, body = page(store(result(json.dumps({"id": 1, "rows": [{"id": 2}], "pad": PAD}))), fields=["id"])
    assert "add path (rows)" in heading
    assert body == '{"id":1}'


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("[*].labels[0]", ["a", None, "c"]),
        ("labels[-1]", ["b", None, "c"]),
        ("[1:].labels[0]", [None, "c"]),
        ("[*].labels[:1]", [["a"], [], ["c"]]),
        ("[0].labels[1]", "b"),
        ("[*].by.*", [[1], None, None]),
    ],
)
def test_the_rest_of_a_path_applies_to_each_item(path, expected):
    rows = [{"labels": ["a", "b"], "by": {"x": 1}}, {"labels": [], "pad": PAD}, {"labels": ["c"]}]
    assert selected(store(result(json.dumps(rows))), path=path) == expected


@pytest.mark.parametrize(
    ("wrap", "shape"),
    [
        (lambda text: result(text, {"result": text}), "Shape: {rows: list[{id: int"),
        (lambda text: result(text, None, {"type": "text", "text": "More pages follow."}), "Shape: list[{rows: list["),
    ],
    ids=["the SDK's wrapper", "prose after it"],
)
def test_the_shape_paths_fields_and_search_read_the_same_data(wrap, shape):
    original = wrap(json.dumps({"rows": [{"id": n, "note": f"note {n}."} for n in range(2000)]}))
    assert shape in results().shorten(original).text
    handle = store(original)
    assert selected(handle, path="rows[5].id") == 5
    assert selected(handle, fields=["id"])[:2] == [{"id": 0}, {"id": 1}]
    assert selected(handle, search="note 7.", fields=["id"]) == [{"id": 7}]


def test_matches_in_the_other_part_are_mentioned():
    handle = store(result(f"needle\n{PAD}", {"rows": [{"a": "needle"}, {"a": PAD}]}))
    assert page(handle, search="needle")[0].startswith('Matches: 1. The text part has 1 too: add part="text".')


def test_later_pages_neither_load_nor_select_again(monkeypatch):
    handle, reader = store(result(json.dumps([{"id": n} for n in range(9000)]))), results()
    first = reader.read({"handle": handle, "fields": ["id"]}, whole=False)
    monkeypatch.delattr(reading, "view")
    second = reader.read({"handle": handle, "fields": ["id"], "offset": 20_000}, whole=False)
    assert [first.text[:15], second.text[:16]] == ["Characters 0 to", "Characters 20000"]


def test_numbers_keep_their_digits_beside_nan():
    original = ToolResult.saying(f'{{"n": [3.10, -0], "mean": NaN, "pad": "{PAD}"}}')
    assert page(store(original), path="n")[1] == "[3.10,-0]"
