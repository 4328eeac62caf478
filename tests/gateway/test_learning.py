"""A gateway learns what tools return and which are used, and tells the model before it has to ask."""

import re

import pytest

from tests.gateway.client import text
from tests.gateway.helpdesk import READ, TICKETS, TOOLS, answer, calls, script, set_up, tool
from tooltare import paths
from tooltare.config.load import load_settings
from tooltare.gateway.gateway import Gateway
from tooltare.gateway.runtime import Runtime
from tooltare.gateway.scope import Scope
from tooltare.models.model import model_named
from tooltare.tools.tool import Risk

SHAPE = "{tickets: list[{id: int, subject: str, score: int|None}], next_cursor: None}"


def use(connect, config, *names):
    client = connect(config)
    for name in names:
        assert not client.call(name).get("isError")
    client.close()


def test_a_later_session_sees_the_return_type_in_signatures_definitions_and_stubs(connect, cli):
    config = set_up()
    use(connect, config, "desk.list_tickets")
    client = connect(config)
    assert f"limit?: int) -> {SHAPE} [read]" in client.search("list support tickets")
    assert f"returns: {SHAPE}" in client.search("desk.list_tickets")
    assert script(client, "len(await desk.list_tickets())") == "2"
    cli("stubs", "out", "--config", str(config))
    assert "'score': _b.int | None" in (config.parent / "out/servers/desk.pyi").read_text("utf-8")


def test_no_value_is_stored_and_forget_clears_the_shapes(connect, cli):
    config = set_up()
    answer("list_agents", {"by_mail": {"SECRET@example.com": 1}, "by_name": {"Secretia": 1, "bob": 2}})
    use(connect, config, "desk.list_tickets", "desk.list_agents")
    (file,) = (paths.state_dir() / "shapes").iterdir()
    assert b"by_mail" in file.read_bytes() and b"secret" not in file.read_bytes().lower()
    cli("forget", "--yes")
    assert " -> " not in connect(config).search("list support tickets")


def test_a_changed_tool_forgets_its_shape(connect):
    use(connect, set_up(), "desk.list_tickets")
    client = connect(set_up(TOOLS | {"desk": [tool("list_tickets", "List support tickets, anew.", READ)]}))
    client.call("desk.nothing")  # makes the server list again
    assert "desk.list_tickets() [read]" in client.search("list support tickets")


async def test_each_owner_learns_alone():
    scope = Scope(load_settings(set_up()))
    runtime = Runtime(scope.settings)
    ann, bob = (Gateway(scope, runtime=runtime, owner=owner) for owner in ("ann", "bob"))
    await ann.call_through(Risk.READ, {"name": "desk.list_tickets"}, ann.session_log(""))
    answers = [await one.retrieval.answer("list support tickets", one.session_log("")) for one in (ann, bob)]
    await runtime.close()
    assert [SHAPE in one.text for one in answers] == [True, False]


def test_a_script_gets_a_new_shape_once_and_again_when_it_has_grown(connect):
    client, code = connect(set_up()), "len((await desk.list_tickets())['tickets'])"
    assert script(client, code) == f"100\nShapes received:\n  desk.list_tickets -> {SHAPE}"
    assert script(client, code) == "100"
    answer("list_tickets", {"tickets": TICKETS, "next_cursor": "abc"})
    assert script(client, code).endswith("next_cursor: str}")


def test_a_shape_that_a_plain_call_or_an_error_has_shown_is_not_appended(connect):
    client = connect(set_up())
    answer("list_agents", [{"name": "a"}])
    client.call("desk.list_tickets")
    assert script(client, "(await desk.list_agents())['x']").count("name: str") == 1
    assert script(client, "len(await desk.list_tickets()) + len(await desk.list_agents())") == "3"


def test_a_failed_scripts_large_results_can_be_used_without_fetching_them_again(connect):
    client = connect(set_up())
    answer("list_tickets", TICKETS * 10)
    error = script(client, "rows = await desk.list_tickets(status='open')\nsum(row['score'] for row in rows)")
    handle = re.search(r'desk.list_tickets\(status="open"\): (res_\w+)', error)[1]
    assert script(client, f"len(await tooltare.read_result(handle={handle!r}))") == "1000"
    assert len(calls()) == 1


def test_only_the_first_search_brings_the_tools_of_three_sessions_and_the_list_is_unchanged(connect):
    config = set_up()
    listed = connect(config).tools()
    use(connect, config, "desk.list_tickets", "desk.list_agents")
    use(connect, config, "desk.list_tickets", "desk.list_agents")
    use(connect, config, "desk.list_tickets")
    client = connect(config)
    first = client.search("send an email")
    assert "  desk.list_tickets(status?, limit?: int) -> {tickets: list[{id: int, subject, score" in first
    assert "list_agents" not in first
    assert "list_tickets" not in client.search("send an email")
    assert client.tools() == listed
    assert "list_tickets" not in connect(set_up(deny=["desk.list_tickets"])).search("send an email")


async def test_the_familiar_tools_stay_within_their_budget():
    many = [tool(f"list_things_{n}", "List.", READ, project_id="string", per_page="integer") for n in range(40)]
    scope = Scope(load_settings(set_up(TOOLS | {"desk": many})))
    async with Gateway(scope) as gateway:
        for log in [gateway.session_log("") for _ in range(3)]:
            for entry in many:
                answer(entry["name"], {"items": [{"id": 1, "createdAt": "x", "owner_name": None}], "total": 1})
                await gateway.call_through(Risk.READ, {"name": f"desk.{entry['name']}"}, log)
        found = (await gateway.retrieval.answer("send an email", gateway.session_log(""))).text
    assert 250 < model_named().count("\n".join(line for line in found.splitlines() if "list_things" in line)) <= 370


def test_one_query_gives_a_signature_for_each_step_and_the_rest_of_a_small_server_once(connect):
    client = connect(set_up())
    found = client.search("list support tickets; send an email")
    assert re.search(r"^desk.list_tickets\(", found, re.M) and re.search(r"^mail.send_message\(", found, re.M)
    assert "  desk.purge() [destructive]" in found
    assert "purge" not in client.search("list support tickets")


@pytest.mark.parametrize(
    "name", ["desk_list_tickets", "mcp__desk__list_tickets", "mcp_desk_list_tickets", "desk-list_tickets"]
)
def test_the_clients_own_spellings_resolve_and_a_deny_rule_covers_them(connect, name):
    assert "SECRET-SUBJECT" in text(connect(set_up()).call(name))
    assert "is denied" in text(connect(set_up(deny=["desk.list_tickets"])).call(name))
    assert len(calls()) == 1


def test_a_guess_is_answered_with_signatures_and_runs_nothing(connect):
    client = connect(set_up())
    wanted = "\nmail.send_message(recipient: str) [write]"
    assert wanted in text(client.call("notify", recipient="a"))
    assert wanted in text(client.tool("email_sender", recipient="a"))
    assert wanted in script(client, "await smtp.deliver(recipient='a')")
    assert wanted in script(client, "await email_someone()")
    assert "\ndesk.list_tickets(" in text(client.call("desk.list_tikets"))
    assert calls() == calls("mail") == []
    assert script(client, "await mcp__mail__send_message(recipient='a')") == "ok"


def test_a_misspelt_parameter_is_named_beside_the_right_one(connect):
    client = connect(set_up())
    assert "no parameter 'to'. Did you mean 'recipient'?" in text(client.call("mail.send_message", to="a"))
    assert "no parameter 'to'. Did you mean 'recipient'?" in script(client, "await mail.send_message(to='a')")
    assert text(client.call("desk.list_tickets", limt=1)).endswith("no parameter 'limt'. Did you mean 'limit'?")


def test_a_search_for_a_second_task_also_brings_the_small_servers_once(connect):
    many = [tool(f"scan_{n}", "Scan a disk.", READ) for n in range(40)]
    client = connect(set_up(TOOLS | {"disks": many}))
    assert "mail" not in client.search("list support tickets") + client.search("list the staff")
    client.call("desk.list_tickets")
    later = client.search("list the staff")
    assert "  mail.send_message(recipient) [write]" in later and "disks" not in later
    assert "mail" not in client.search("list the staff")


def test_a_server_that_is_only_guessed_at_is_shown_without_return_types(connect):
    many = [tool(f"scan_{n}", "Scan a disk.", READ) for n in range(40)]
    typed = tool("now", "Tell the hour.", READ) | {"outputSchema": {"properties": {"hour": {"type": "integer"}}}}
    client = connect(set_up(TOOLS | {"disks": many, "clock": [typed]}))
    client.search("list support tickets")
    client.call("desk.list_tickets")
    assert "  clock.now()" in client.search("list the staff").splitlines()
    assert "clock.now() -> {hour?: int}" in client.search("tell the hour")


def test_a_large_result_shows_its_shape_when_that_is_new_and_when_its_script_fails(connect):
    client = connect(set_up())
    answer("list_tickets", TICKETS * 100)
    assert "score: int|None" in script(client, "len(await desk.list_tickets())")
    answer("list_tickets", [ticket | {"owner": "a"} for ticket in TICKETS * 100])
    assert script(client, "len(await desk.list_tickets())") == "10000"
    assert "owner: str" in script(client, "(await desk.list_tickets())[0]['agent']")
