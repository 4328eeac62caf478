import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.test_listing import REFERENCE_SERVERS
from tooltare.tools.catalog import Catalog
from tooltare.tools.names import identifiers
from tooltare.tools.rules import Rules
from tooltare.tools.tool import Listing, Risk


@given(st.lists(st.text("a-_. 1é検", min_size=1, max_size=3) | st.sampled_from(["class", "class_"]), unique=True))
def test_every_name_gets_its_own_identifier_whatever_the_order(names):
    chosen = identifiers(names)
    assert chosen == identifiers(reversed(names))
    assert len(set(chosen.values())) == len(names)
    assert all(compile(f"x.{word}", "", "eval").co_names == ("x", word) for word in chosen.values())


@pytest.mark.parametrize(
    "pattern",
    ["my-app.API-del*", "my_app.API_del*", "my-app:API_delete", "my_app__API-delete", "my-app", "*.API-*", "*delete*"],
)
def test_a_rule_matches_under_either_spelling(pattern):
    rules = Rules([pattern])
    assert rules.matches("my-app", "API-delete")
    assert rules.may_match("my-app", "my_app")
    assert not rules.matches("other", "list")
    assert not Rules(["*", f"!{pattern}"]).matches("my-app", "API-delete")


def test_a_rule_tells_which_servers_need_not_start():
    rules = Rules(["git.*", "hub.list_*", "!git.push"])
    assert [rules.may_match(name, name) for name in ("git", "hub", "github")] == [True, True, False]
    assert [Rules(patterns).covers("git", "git") for patterns in (["git"], ["git.*", "!git.log"], ["git.p*"])] == [
        True,
        False,
        False,
    ]


def test_a_name_listed_twice_is_as_dangerous_as_its_worst_claim():
    entries = (
        {"name": "t", "annotations": {"readOnlyHint": True}},
        {"name": "t", "annotations": {"readOnlyHint": "yes"}},
    )
    assert [tool.risk for tool in Catalog.of([Listing("s", entries)]).tools] == [Risk.DESTRUCTIVE]


def test_the_risks_of_real_catalogues(shared):
    files = [shared / "data" / "catalogs" / f"{name}.json" for name in REFERENCE_SERVERS.split()]
    catalog = Catalog.of(Listing(file.stem, tuple(json.loads(file.read_bytes())["tools"])) for file in files)
    assert Counter(tool.risk.label for tool in catalog.tools) == {"read": 87, "write": 9, "destructive": 91}


def test_a_star_never_reaches_from_a_tools_name_into_a_servers():
    assert not Rules(["docs.*"]).matches("docs.admin", "wipe")
    assert not Rules(["docs.*"]).may_match("docs.admin", "docs_admin")
    assert not Rules(["docs.get*"]).matches("docs.get", "wipe")
    assert not Rules(["*.read*"]).matches("my.readers", "wipe")
    fitting = ("docs.admin", "docs.admin.*", "*.wipe", "docs*")
    assert all(Rules([pattern]).matches("docs.admin", "files.wipe") for pattern in fitting)
