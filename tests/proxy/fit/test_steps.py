import pytest

from tooltare.proxy.fit.steps import bare, joints_in


@pytest.mark.parametrize(
    ("words", "rests"),
    [
        ("Comment on ticket 6, and then close it.", ["close it"]),
        ("List the pods. Also, which channels are there?", ["which channels are there"]),
        ("Take a picture. After that you can quit the browser.", ["After that you can quit the browser"]),
        ("It is approved, go ahead and merge it.", []),
        ("Fetch the page and summarise it for me", []),
        ("Commit it as 'Tidy up and fix the docs'", []),
        ("The build broke and I want the log", []),
    ],
)
def test_a_message_may_be_cut_only_before_a_further_request_for_a_tool(words, rests):
    assert [bare(words[at:]) for at in joints_in(words)] == rests
