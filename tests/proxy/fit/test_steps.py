import pytest

from tooltare.proxy.fit.steps import bare, joints_in, source_in


@pytest.mark.parametrize(
    ("words", "rests"),
    [
        ("Comment on ticket 6, and then close it.", ["close it"]),
        ("List the pods. Also, which channels are there?", ["which channels are there"]),
        ("Take a picture. After that you can quit the browser.", ["After that you can quit the browser"]),
        ("It is approved, go ahead and merge it.", []),
        ("Fetch the page and summarise it for me", []),
        ("Commit it as 'Tidy up and fix the docs'", []),
        ("Answer in the thread and say that the printer works", []),
        ("Close ticket 4 and say so in #general", ["say so in #general"]),
        ("The build broke and I want the log", []),
    ],
)
def test_a_message_may_be_cut_only_before_a_further_request_for_a_tool(words, rests):
    assert [bare(words[at:]) for at in joints_in(words)] == rests


@pytest.mark.parametrize(
    ("words", "source"),
    [
        ("Post the title of ticket 4 to #general", "the title of ticket 4"),
        ("Send ticket 4's title to the team", "ticket 4's title"),
        ("Book a meeting with the same title as ticket 4.", "the same title as ticket 4"),
        ("Tell the team that the fix of ticket 4 is out", None),
        ('Post "Read the title of ticket 4" to the team', None),
    ],
)
def test_a_value_may_be_given_by_its_source_but_not_inside_a_text_to_write(words, source):
    span = source_in(words)
    assert (span and words[slice(*span)]) == source
