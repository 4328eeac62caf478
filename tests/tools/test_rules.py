from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from tooltare.tools.rules import Rules, union

SERVERS, TOOLS = ["a", "a-b", "a_b", "c.d", "c_d", "1x", "_1x", "if", "if_"], ["get", "get-x", "get_x", "b.get", "put"]
patterns = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "!"]),
    st.sampled_from([*SERVERS, "*", "a*", "*b"]),
    st.sampled_from(["", ".*", ".get*", ":get", "__put", *(f".{tool}" for tool in TOOLS)]),
).filter(lambda pattern: not pattern.endswith("c.d"))


@settings(max_examples=300)
@given(st.lists(patterns, max_size=3), st.lists(patterns, max_size=3))
def test_a_union_matches_all_that_either_list_does(one, other):
    joined, parts = Rules(union(one, other)), [Rules(one), Rules(other)]
    for names in product(SERVERS, TOOLS):
        assert joined.matches(*names) or not any(part.matches(*names) for part in parts)


def test_exceptions_that_relax_nothing_else_are_kept():
    lists = ["a.*", "!a.get"], ["b.*", "!b.get*"], ["a.put"]
    assert union(*lists) == ("a.*", "!a.get", "b.*", "!b.get*", "a.put")
