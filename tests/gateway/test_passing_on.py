"""Through a real gateway: numbers keep their digits, the log outlasts a SIGKILL, and expired results leave the disk."""

import json

from tests.gateway.client import eventually, text
from tests.gateway.helpdesk import TICKETS, answer, calls, script, set_up
from tooltare import paths


def test_a_plain_calls_numbers_reach_the_server_with_their_digits_and_are_still_checked(connect):
    client = connect(set_up())
    for number, arguments in enumerate(['{"title":"a","price":19.90}', '{"title":1.50}'], 100):
        params = f'{{"name":"call_tool_write","arguments":{{"name":"desk.create_ticket","args":{arguments}}}}}'
        client.write(f'{{"jsonrpc":"2.0","id":{number},"method":"tools/call","params":{params}}}'.encode())
    assert "Wrong arguments" in text(client.reply_to(101)["result"])
    client.reply_to(100)
    assert ['"price":19.90' in call for call in calls()] == [True]


def test_a_script_that_never_ends_is_in_the_log_with_every_write_that_it_sent(connect, cli):
    client = connect(set_up())
    script(client, "await desk.create_ticket(title='first')")
    code = "for title in ['a', 'b', 'hang']: await desk.create_ticket(title=title)"
    client.begin("tools/call", name="call_tool_write", arguments={"code": code})

    def logged():
        return [(row["kind"], row["outcome"]) for row in json.loads(cli("log", "--json").stdout)["calls"]]

    expected = [
        ("script", "ok"),
        ("call", "ok"),
        ("script", "unfinished"),
        *[("call", "ok")] * 2,
        ("call", "unfinished"),
    ]
    eventually(lambda: logged() == expected)
    client.process.kill()
    assert cli("log").stdout.count("desk.create_ticket\n") == 4


def test_an_idle_gateway_deletes_a_result_when_it_expires(connect):
    client = connect(set_up(results={"keep_hours": 1 / 3600}))
    answer("list_tickets", TICKETS * 10)
    assert text(client.call("desk.list_tickets")).startswith("Handle ")
    eventually(lambda: not list((paths.state_dir() / "results").iterdir()))
