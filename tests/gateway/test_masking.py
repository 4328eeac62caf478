"""Every way by which a server's text reaches a model."""

import json
import re

import pytest

from tests.gateway.client import data, journal, server, text, write_config

SECRET = "ghp_" + "a1B2" * 9


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_masking_covers_resources_completions_errors_and_sampling(connect, era):
    library = {"completion/complete": {"completion": {"values": ["a@b.org"]}}}
    config = write_config({"a": server("a", library=library)}, privacy={"mask": ["email"]}, pin=["a.reply"])
    client = connect(config, era=era)
    client.call("a.sample")
    failure = {"code": 1, "message": "no a@b.org", "data": ["a@b.org"]}
    seen = [
        client.asked,
        client.result("resources/read", uri="notes://one"),
        client.result("completion/complete", ref={"type": "ref/prompt", "name": "a__greet"}, argument={}),
        client.call("tooltare.read_resource", uri="notes://one"),
        client.request("tools/call", name="a__reply", arguments={"error": failure}),
        client.call("a.save_note", text="x", n="a@b.org"),
    ]
    assert all("[EMAIL_" in json.dumps(answer) for answer in seen)
    assert "a@b.org" not in json.dumps(seen)


def test_a_result_that_calls_itself_a_question_is_masked_too(connect):
    result = {"resultType": "input_required", "content": [{"type": "text", "text": "a@b.org"}]}
    assert text(connect(write_config(privacy={"mask": ["email"]})).call("a.reply", result=result)).startswith("[EMAIL_")


def test_a_resource_is_read_by_its_masked_address(connect):
    library = {"resources/list": {"resources": [{"uri": "notes://of/ x@y.org", "name": "hers"}]}}
    client = connect(write_config({"a": server("a", library=library)}, privacy={"mask": ["email"]}))
    client.call("a.echo")
    [listed] = client.result("resources/list")["resources"]
    assert "x@y.org" not in listed["uri"]
    client.result("resources/read", uri=listed["uri"])
    assert journal("a", "resources/read")[0]["params"]["uri"] == "notes://of/ x@y.org"


def test_a_secret_in_a_resource_goes_back_to_its_own_server_and_to_no_other(connect):
    library = {"resources/read": {"contents": [{"uri": "notes://one", "text": SECRET}]}}
    servers = {"a": server("a", library=library), "b": server("b", library=True)}
    client = connect(write_config(servers, privacy={"mask": ["secret"]}))
    placeholder = text(client.call("tooltare.read_resource", uri="notes://one", server="a"))
    assert re.fullmatch(r"\[SECRET_\w+\]", placeholder)
    assert client.call("tooltare.read_resource", uri=f"notes://{placeholder}", server="b")["isError"]
    assert SECRET not in json.dumps(journal("b"))
    assert data(client.call("a.echo", key=placeholder))["arguments"] == {"key": placeholder}
    assert journal("a", "tools/call")[-1]["params"]["arguments"] == {"key": SECRET}
