import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare.markdown import blocks_of, front_matter, imports_in, lines_of, without

PIECES = ["# A\n", "\n", "- b\n", "  c\n", "1. d\n", "```\n", "e:\n", "<!-- f\n", "-->\n", "---\n", "g\r\n", "h"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.integers(0, 2**25))
def test_cutting_blocks_loses_no_other_line(text, choice):
    removed = [block for at, block in enumerate(blocks_of(text)) if choice >> at & 1]
    gone = {line for block in removed for line in range(block.start, block.end)}
    expected = [line for at, line in enumerate(lines_of(text)) if at not in gone and line.strip()]
    assert [line for line in lines_of(without(text, removed)) if line.strip()] == expected


@pytest.mark.parametrize(
    "text", ["---\r\nname: no\r\n---\r\n", "---\nname: >\n  no\n---", "---\nname: no\nx: [a: b: c\n---\n"]
)
def test_front_matter_is_read_as_people_write_it(text):
    assert front_matter(text)["name"].strip() == "no"


def test_a_heading_may_be_underlined_after_two_lines_and_is_none_inside_code():
    blocks = blocks_of("---\na: b\n---\nLong\ntitle\n-----\n\n````\n```\n# no\n````\n")
    assert [(block.kind, block.start, block.level) for block in blocks] == [("heading", 3, 2), ("code", 7, 7)]
    assert blocks[0].title == "Long title"


def test_a_path_in_code_or_a_comment_is_no_import():
    assert imports_in("See @a.md and `@b.md` <!-- @c.md -->\n\n~~~\n@d.md\n~~~\n- @my\\ e.md\n") == ["a.md", "my e.md"]
