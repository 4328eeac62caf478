import pytest

from tooltare.proxy.fit.values import evidence_for, without_values
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Listing


@pytest.mark.parametrize(
    ("words", "searched"),
    [
        ("What does /etc/app/config.yaml say?", "What does file say?"),
        ("Summarise ~/papers/one.pdf, then tidy ./out.", "Summarise pdf file, then tidy folder."),
        (r"Open C:\notes\a.txt", "Open file"),
        ("Review https://www.github.com/a/b/pull/1 now", "Review GitHub a/b pull 1 now"),
        ("Read https://docs.python.org/3/ now", "Read python URL now"),
        ("Show me Cargo.toml and src/app.py.", "Show me file and file."),
        ("Is Node.js on example.com?", "Is Node.js on example.com?"),
        ("Add a page called 'Delete old files' to the team's wiki", "Add a page called to the team's wiki"),
        ("Is acme/shop read and/or written?", "Is acme/shop read and/or written?"),
    ],
)
def test_paths_and_urls_are_searched_as_what_they_are_and_titles_not_at_all(words, searched):
    assert without_values(words) == searched


@pytest.mark.parametrize(
    ("name", "required", "fitting", "other"),
    [
        ("get_account", ["account_id"], "Where is account 26?", "Show 26 accounts"),
        ("close", ["issueNumber"], "Close ticket #6", "Close deal 6"),
        ("read_page", ["id"], "Read the page with id home", "Read the home page"),
        ("merge", ["pullNumber"], "Merge PR 12", "Merge my PR"),
        ("get_commit", ["owner", "repo", "sha"], "Show commit 4f2a of acme/shop", "Show commit 4f2a"),
        ("list_tags", ["owner", "repo"], "Tags of acme/shop?", "Tags and/or branches?"),
    ],
)
def test_a_tool_gains_when_the_words_hold_the_id_or_repository_that_it_requires(name, required, fitting, other):
    schema = {"type": "object", "properties": {parameter: {} for parameter in required}, "required": required}
    [tool] = Catalog.of([Listing("server", ({"name": name, "inputSchema": schema},))]).tools
    assert evidence_for(tool, fitting) > evidence_for(tool, other) == 0
