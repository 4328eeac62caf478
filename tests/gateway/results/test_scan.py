import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare import redact
from tooltare.gateway.results import personal, scan


@pytest.mark.parametrize("pattern", [r"a+", r"(?<!b)ab(?!a)", r"\bab?\b", r"a$", r"ab{0,3}c", r"a(?=b\b)"])
@given(text=st.text("abc \n", max_size=80))
def test_windows_find_exactly_what_one_pass_finds(pattern, text):
    with patch.multiple(scan, WINDOW=4, REACH=5):
        found = [match.span() for match in scan.scan(re.compile(pattern), text)]
    assert found == [match.span() for match in re.finditer(pattern, text)]


@pytest.mark.parametrize("before_the_edge", [1, 10, 8000])
@pytest.mark.parametrize("edge", [scan.WINDOW, scan.WINDOW + scan.REACH])
def test_private_values_across_a_windows_edge_are_found_whole(edge, before_the_edge):
    key = "-----BEGIN PRIVATE KEY-----\n" + "Ab1 " * 3900 + "\n-----END PRIVATE KEY-----"
    start = edge - before_the_edge
    for find, value in (
        (lambda text: redact.find_known_formats(text, scan.scan), key),
        (personal.emails, "someone@example.org"),
    ):
        text = " " * start + value + " " * 2 * scan.REACH
        assert list(find(text)) == [(start, start + len(value))]
