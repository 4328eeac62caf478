import pytest

from tooltare.proxy.fit.user_words import agrees_to, penalty, rules_out, split_at_action, without_values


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
    assert penalty("create_issue", "Read the log and file a bug") == penalty("post_search", "Is it there?") == 0


@pytest.mark.parametrize(
    ("words", "tool"),
    [
        ("Don't delete anything. I only want to know how old it is.", "delete_file"),
        ("Write a note for the team, but don\N{RIGHT SINGLE QUOTATION MARK}t send it yet.", "post_message"),
        ("How do I remove a label? Just explain.", "deleteLabel"),
        ("Should we merge this? The checks are green.", "merge_pull_request"),
        ("I'm thinking about closing the ticket. Any thoughts?", "update_ticket"),
        ("Archive the old logs. Never delete the backups.", "remove_file"),
        ("Thanks, no need to post that.", "post_message"),
    ],
)
def test_words_that_forbid_or_only_discuss_a_change_rule_out_its_tool_but_no_read(words, tool):
    assert rules_out(words, tool)
    assert not rules_out(words, "get_ticket") and not rules_out(words, "maps_directions")


@pytest.mark.parametrize(
    ("words", "tool"),
    [
        ("Don't forget to delete the branch", "delete_branch"),
        ("Retitle the ticket, but don't change its status", "update_ticket"),
        ("Fix the title and don't change anything else", "update_ticket"),
        ("Close the ticket. Don't delete it.", "update_ticket"),
        ("Get rid of the draft, but don't delete the final copy", "delete_file"),
        ("Suggest a title and file the ticket", "create_ticket"),
        ("Should I delete it? Yes, do it.", "delete_ticket"),
        ("We don't use that release any more.", "uninstall_chart"),
        ("Post that we don't ship on Fridays", "post_message"),
    ],
)
def test_a_change_that_is_asked_for_is_not_ruled_out_by_other_words_near_it(words, tool):
    assert not rules_out(words, tool)


def test_a_go_ahead_is_a_yes_or_an_order_for_that_change():
    assert all(agrees_to(words, "delete_file") for words in ("Yes please", "Fine, go ahead", "Remove it"))
    assert not any(agrees_to(words, "delete_file") for words in ("Thanks", "No", "OK, don't delete it", "Send it"))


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
