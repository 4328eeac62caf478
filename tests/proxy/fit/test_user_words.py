import pytest

from tooltare.proxy.fit.steps import bare
from tooltare.proxy.fit.user_words import agrees_to, penalty, rules_out, split_at_action, with_tool_verbs


@pytest.mark.parametrize(
    ("words", "searched"),
    [
        ("Pull up the invoice, then get rid of it", "show the invoice, then delete it"),
        ("File an urgent bug about the login", "create an urgent bug about the login"),
        ("Tell the team that it works", "post a message to the team that it works"),
        ("Let the team know", "post a message to the team"),
        ("Can you tell whether it works?", "Can you tell whether it works?"),
        ("Has anyone mentioned it?", "Has anyone mentioned search it?"),
        (
            "Tell me the time, and let me know which file is open",
            "Tell me the time, and let me know which file is open",
        ),
    ],
)
def test_everyday_wording_is_searched_with_the_verb_that_tools_have(words, searched):
    assert with_tool_verbs(words) == searched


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
        ("Archive the page without deleting it", "delete_page"),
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
        ("Fix the title without updating the status", "update_ticket"),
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
        ("In /srv/api, check the status, then make a branch.", ("In /srv/api, check the status", "make a branch")),
        ("What does issue 5 say? Post that in sales", ("What does issue 5 say", "Post that in sales")),
        ("Find the ticket and close it, I don't know its id", ("Find the ticket", "close it, I don't know its id")),
        ("Show the log, it failed last night", None),
        ("How big is the events table? Postgres, database shop.", None),
        ("What is in the log? And what time is it?", None),
        ("Check the status and commit if it is clean", None),
    ],
)
def test_a_message_is_split_between_its_look_up_and_its_action(words, parts):
    found = split_at_action(words)
    assert (found and tuple(bare(part) for part in found)) == parts
