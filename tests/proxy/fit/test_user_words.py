import pytest

from tooltare.proxy.fit.user_words import penalty, split_at_action, without_values


@pytest.mark.parametrize(
    ("words", "searched"),
    [
        ("What does /etc/app/config.yaml say?", "What does file say?"),
        ("Summarise ~/papers/one.pdf, then tidy ./out.", "Summarise pdf file, then tidy folder."),
        (r"Open C:\notes\a.txt", "Open file"),
        ("Review https://www.github.com/a/b/pull/1 now", "Review github URL now"),
        ("Is acme/shop read and/or written?", "Is acme/shop read and/or written?"),
    ],
)
def test_paths_and_urls_are_searched_as_what_they_are(words, searched):
    assert without_values(words) == searched


def test_a_tool_that_deletes_or_changes_loses_unless_the_words_ask_for_that():
    assert penalty("delete_issue", "Is it open?") > penalty("updateIssue", "Is it open?") > 0
    assert penalty("get_issue", "Is it open?") == penalty("delete_issue", "Get rid of it") == 0
    assert penalty("update_issue", "Check it and update it") == penalty("update_issue", "It is urgent now") == 0


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("In /srv/api, check the status, then make a branch.", ("In /srv/api, check the status", "make a branch.")),
        ("What does issue 5 say? Post that in sales", ("What does issue 5 say", "Post that in sales")),
        ("Show the log, it failed last night", None),
        ("Check the status and commit if it is clean", None),
    ],
)
def test_a_message_is_split_between_its_look_up_and_its_action(words, parts):
    found = split_at_action(words)
    assert (found and tuple(part.strip() for part in found)) == parts
