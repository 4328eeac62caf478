from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare.errors import MessageTooLargeError
from tooltare.sse import MAX_RETRY_SECONDS, MIN_RETRY_SECONDS, EventReader

LINES = [
    b"\xef\xbb\xbfevent: endpoint",
    b"data: /in",
    b"",
    b": alive",
    b"",
    b"id: 7",
    b"retry: 250",
    b"data:{",
    b"data:  }",
    b"",
]


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(0, 100)))
def test_events_are_the_same_whatever_the_line_ends_and_wherever_the_stream_is_cut(end, cuts):
    data = b"".join(line + end for line in LINES)
    edges = [0, *sorted(cuts), len(data) + 100]
    reader = EventReader(100)
    events = [event for start, stop in pairwise(edges) for event in reader.feed(data[start:stop])]
    assert events == [(b"endpoint", b"/in"), (b"message", b"{\n }")]
    assert (reader.last_id, reader.retry) == (b"7", 0.25)


def test_an_unfinished_event_is_not_the_place_to_resume_from():
    reader = EventReader(100)
    assert list(reader.feed(b"id: 1\ndata:\n\nid: 2\ndata: {")) == []
    reader.restart()
    assert list(reader.feed(b"data: whole\n\n")) == [(b"message", b"whole")]
    assert reader.last_id == b"1"


def test_the_limit_is_on_one_event_and_not_on_the_stream():
    reader = EventReader(100)
    assert len(list(reader.feed(b": alive\n" * 50 + b"data: 1234567890\n\n" * 50))) == 50
    with pytest.raises(MessageTooLargeError):
        list(reader.feed(b"data: 1234567890\n" * 50))


@pytest.mark.parametrize(("value", "seconds"), [(b"0", MIN_RETRY_SECONDS), (b"9" * 5000, MAX_RETRY_SECONDS), (b"x", 1)])
def test_the_wait_that_a_server_names_is_bounded(value, seconds):
    reader = EventReader(10_000)
    list(reader.feed(b"retry: " + value + b"\n"))
    assert reader.retry == seconds
