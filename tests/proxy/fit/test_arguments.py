import pytest

from tooltare.proxy.fit.arguments import arguments_in, choices_in, destination_in
from tooltare.proxy.fit.values import repository_in

LISTED = {
    "properties": {
        "status": {"enum": ["open", "closed"]},
        "priority": {"anyOf": [{"enum": ["low", "urgent"]}, {"type": "null"}]},
        "labels": {"type": "array", "items": {"enum": ["urgent"]}},
        "method": {"enum": ["get", "get_comments"]},
    }
}
UUID = "5c07e9ab-d361-42f8-b5a9-c48f20d6e713"
FORMED = {
    "properties": {
        "url": {"type": "string"},
        "channel": {"type": "string"},
        "thread_ts": {"type": "string"},
        "account_id": {"type": "integer"},
        "draft": {"type": "boolean"},
        "title": {"type": "string"},
        "labels": {"type": "array"},
        "parent": {"type": "object", "properties": {"page_id": {"type": "string"}}},
    }
}


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("Raise an urgent ticket", {"priority": "urgent"}),
        ("Get the comments of ticket 4", {"method": "get_comments"}),
        ("Get ticket 4", {}),
        ("Open a ticket about the printer", {}),
        ("Ticket 4 was closed by mistake, reopen it", {}),
        ("It isn't urgent any more", {}),
        ("Move it from urgent to low", {}),
        ("List the open and the closed ones", {}),
        ("Create a non-urgent ticket", {}),
        ("Reply and say I think it urgent", {}),
        ("Rename it 'Close button broken'", {}),
        ("Add a ticket titled 'Shop closed'", {}),
    ],
)
def test_a_listed_value_counts_only_if_the_user_wants_it(words, arguments):
    assert choices_in(words, LISTED) == arguments


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("Read https://example.com/a/ please", {"url": "https://example.com/a/"}),
        ("Read https://example.com/a?b=1.", {"url": "https://example.com/a?b=1"}),
        ("Read https://example.com/Mercury_(planet)", {}),
        ("Compare https://example.com/a and https://example.com/b", {}),
        ("Let #general know", {"channel": "general"}),
        ("Post it in #sales.", {"channel": "sales"}),
        ("Tell the general channel that we moved to #random", {}),
        ("Answer 1767013452.204519 in C03", {"thread_ts": "1767013452.204519"}),
        ("The deals of Account 73?", {"account_id": 73}),
        ("The deals of account 7-3", {}),
        ("Open a draft PR", {"draft": True}),
        ("Open it, not a draft PR", {}),
        ('File a ticket called "No ink" and label it bug.', {"title": "No ink", "labels": ["bug"]}),
        ('Rename the ticket titled "No ink" to "No toner"', {}),
        ("Assign the ticket labelled bug.", {}),
        ("Forward the message in #hr to the team", {}),
        ("File a ticket and label it good first issue", {}),
        (f"Start a page under page {UUID}", {"parent": {"page_id": UUID}}),
        (f"Start a page under block {UUID}", {}),
    ],
)
def test_a_value_counts_by_its_form_if_there_is_just_one(words, arguments):
    assert arguments_in(words, FORMED, reads=True) == arguments


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("Reopen the closed ticket 7", {}),
        ("Assign ticket 7 about low disk space to me", {}),
        ("Assign ticket 7 to me, the customer closed their account", {}),
        ("Give ticket 7 the low priority", {"priority": "low"}),
    ],
)
def test_a_listed_value_that_only_describes_the_thing_is_not_written_to_it(words, arguments):
    assert choices_in(words, LISTED, reads=False) == arguments


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("File a bug in acme/shop.", {"owner": "acme", "repo": "shop"}),
        ("File a bug on CI/CD, due on 10/15", {}),
        ("Work on fix/totals", {}),
        ("Move it from the list of acme/shop to the one in acme/web", {}),
    ],
)
def test_a_repository_is_split_only_if_the_words_plainly_name_one(words, arguments):
    assert repository_in(words) == arguments


def test_an_optional_id_is_not_given_to_a_change():
    assert arguments_in("File the bug of account 73", FORMED, reads=False) == {}


@pytest.mark.parametrize(
    ("before", "step", "destination"),
    [
        ("", "Move /srv/in/a.csv into /srv/old/.", "/srv/old/a.csv"),
        ("Make the folder /srv/old", "and move /srv/in/a.csv into it", "/srv/old/a.csv"),
        ("Make /srv/old and /srv/new", "and move /srv/in/a.csv into it", None),
        ("", "Move /srv/in/a.csv into /srv/old/b.csv", None),
        ("", "Move /srv/in/a.csv to /srv/NOTES", None),
    ],
)
def test_a_file_that_is_moved_into_a_folder_keeps_its_name(before, step, destination):
    schema = {"properties": {"source": {}, "destination": {}}}
    assert destination_in(step, before, schema).get("destination") == destination
