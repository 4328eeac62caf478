import json
import re
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from tooltare.documents import REMOVE, changed, parse_document
from tooltare.edits.editing import edited, reapplied, same_content
from tooltare.errors import TooltareError

JSON, TOML = Path("settings.json"), Path("config.toml")

keys = st.sampled_from(["a", "b", "c d", "é.x", "//", 'q"', "#", "=", "["])
texts = st.text(st.sampled_from(list("ab é/*\\\"'#,]}{[=\n\t\x1b😀")), max_size=8)
scalars = texts | st.integers(-5, 5) | st.booleans()
values = st.recursive(scalars | st.lists(scalars, max_size=3), lambda inner: st.dictionaries(keys, inner, max_size=3))
documents = st.dictionaries(keys, values, max_size=4)
edits = st.dictionaries(st.lists(keys, min_size=1, max_size=3).map(tuple), values | st.just(REMOVE), max_size=3)


def as_people_write_jsonc(value, random, newline):
    def gap():
        return random.choice(["", " ", f"{newline}  ", f' // "note", }}{newline}\t', " /* a, ] */ "])

    if isinstance(value, dict):
        items = [f"{json.dumps(k)}{gap()}:{gap()}{as_people_write_jsonc(v, random, newline)}" for k, v in value.items()]
    elif isinstance(value, list):
        items = [json.dumps(item) for item in value]
    else:
        return json.dumps(value, ensure_ascii=random.random() < 0.5)
    body = ",".join(gap() + item + gap() for item in items) + (random.choice(["", ","]) if items else "") + gap()
    return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"


def as_people_write_toml(table, random, path=()):
    def dotted(parts):
        return ".".join(json.dumps(part, ensure_ascii=False) for part in parts)

    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{dotted([k])} = {inline(v)}" for k, v in value.items()) + "}"
        return json.dumps(value, ensure_ascii=False, indent=random.choice([None, 2]))

    own, later = "", ""
    for key, value in table.items():
        form = random.choice(["header", "dotted", "inline"]) if isinstance(value, dict) and value else "inline"
        if form == "header":
            later += f"\n# about [it]\n[{dotted([*path, key])}]\n{as_people_write_toml(value, random, (*path, key))}"
        elif form == "dotted":
            own += "".join(f"{dotted([key, k])} = {inline(v)}\n" for k, v in value.items())
        else:
            own += f"{dotted([key])} = {inline(value)}{random.choice(['', '  # why'])}\n"
    return own + later


def written(document, path, random):
    newline = random.choice(["\n", "\r\n"])
    if path == JSON:
        return f"// about it{newline}{as_people_write_jsonc(document, random, newline)}"
    return f"# about it\n{as_people_write_toml(document, random)}".replace("\n", newline)


def expected(document, changes):
    for path, value in changes.items():
        holder = document
        for key in path[:-1]:
            holder = holder.get(key) if isinstance(holder, dict) else None
        if value is not REMOVE or isinstance(holder, dict):
            document = changed(document, path, value)
    return document


@pytest.mark.parametrize("path", [JSON, TOML])
@settings(max_examples=200)
@given(documents, edits, st.randoms(use_true_random=False))
def test_an_edit_changes_its_values_and_keeps_the_rest(path, document, changes, random):
    text = written(document, path, random)
    result = edited(text, path, changes)
    assert same_content(parse_document(result, path), expected(document, changes))
    assert result.count("about ") == text.count("about ")
    assert not re.search("(?<!\r)\n" if "\r\n" in text else "\r", result)


@pytest.mark.parametrize("path", [JSON, TOML])
@given(documents, edits, st.randoms(use_true_random=False))
def test_reversing_an_edit_restores_the_values_and_keeps_a_later_one(path, document, changes, random):
    before = written(document, path, random)
    after = edited(before, path, changes)
    current = edited(after, path, {("later",): 7})
    restored, clashes = reapplied(after, before, current, path)
    assert same_content(parse_document(restored, path), document | {"later": 7})
    assert clashes == []


def test_jsonc_keeps_its_comments_indentation_and_trailing_commas():
    text = '{\n\t// servers\n\t"s": {\n\t\t"a": 1, // one\n\t\t"b": 2,\n\t},\n}\n'
    result = edited(text, JSON, {("s", "c"): {"d": True}, ("s", "b"): REMOVE})
    assert result == '{\n\t// servers\n\t"s": {\n\t\t"a": 1, // one\n\t\t"c": {\n\t\t\t"d": true\n\t\t},\n\t},\n}\n'


def test_a_key_that_is_written_twice_is_removed_both_times():
    assert json.loads(edited('{"a": 1, "b": 2, "a": 3}', JSON, {("a",): REMOVE})) == {"b": 2}


@pytest.mark.parametrize(
    ("path", "text"), [(JSON, '{"deny": [\n  "a" // why\n]}'), (TOML, 'deny = [\n  "a", # why\n]\n')]
)
def test_a_list_that_grows_keeps_its_comments(path, text):
    result = edited(text, path, {("deny",): ["a", "b"]})
    assert "why" in result
    assert parse_document(result, path) == {"deny": ["a", "b"]}


def test_removing_a_toml_table_keeps_the_comment_above_the_next():
    text = '[s.a]\nx = 1\n\n[s.a.env]\nk = "v"\n\n# The second\n[s.b]\nx = 2\n'
    assert edited(text, TOML, {("s", "a"): REMOVE}) == "# The second\n[s.b]\nx = 2\n"


def test_a_new_toml_key_goes_above_the_first_table_and_its_comment():
    result = edited("# Mine\n\n# First\n[s]\nx = 1\n", TOML, {("deny",): ["a"]})
    assert result == '# Mine\n\ndeny = ["a"]\n\n# First\n[s]\nx = 1\n'


def test_text_inside_a_multiline_toml_string_is_not_taken_for_a_table():
    text = 'note = """\n[s.a]\nx = 1\n"""\n[s.a]\nx = 2\n'
    assert tomlkit.parse(edited(text, TOML, {("s", "a"): REMOVE})) == {"note": "[s.a]\nx = 1\n"}


@pytest.mark.parametrize("text", ["", "\n", "// nothing yet"])
def test_an_empty_file_becomes_an_object(text):
    assert parse_document(edited(text, JSON, {("a", "b"): 1}), JSON) == {"a": {"b": 1}}


def test_an_edit_that_would_not_read_back_is_refused():
    with pytest.raises(TooltareError, match="Edit it by hand"):
        edited("[[rule]]\nx = 1\n[[rule]]\nx = 2\n", TOML, {("rule", "x"): 3})


def test_a_key_set_below_the_comments_of_a_removed_table_can_be_changed_again():
    text = edited("# one\n[a]\n# two\n[a.b]\nc = 1\n", TOML, {("a",): 1, ("a", "b"): 2})
    assert (parse_document(text, TOML), text.count("#")) == ({"a": {"b": 2}}, 2)
