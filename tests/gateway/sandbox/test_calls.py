"""Calling tools from a script."""

import asyncio
import json

import pytest

from tests.gateway.sandbox.desk import IMAGE, Desk

pytestmark = pytest.mark.asyncio(loop_scope="module")


def text(value):
    return {"type": "text", "text": value}


@pytest.mark.parametrize(
    "code",
    [
        "len(await crm.query(soql='x'))",
        "len(await servers.crm.query(soql='x'))",
        "from servers import crm as c\nlen(await c.query(soql='x'))",
        "from servers.crm import query\nlen(await query(soql='x'))",
        "from servers.crm import *\nlen(await query(soql='x'))",
        "from servers import *\nlen(await crm.query(soql='x'))",
        "import servers.crm\nlen(await servers.crm.query(soql='x'))",
        "import crm\nlen(await crm.query(soql='x'))",
        "len(await getattr(crm, 'query')(soql='x'))",
        "len(await crm.query('x'))",
        "len(await crm.query({'soql': 'x'}))",
        "len(await crm.query(soql='x', limit=None))",
    ],
)
async def test_every_way_of_naming_and_calling_a_tool_reaches_it(desk, code):
    assert await desk.output(code) == "100"
    assert desk.calls == [("crm.query", {"soql": "x"})]


async def test_a_server_named_like_a_standard_module_takes_nothing_from_it(desk):
    assert await desk.output("await time.now()") == "{}"
    assert await desk.output("import time\ntime.time() > 0, await servers.time.now()") == "(True, {})"
    assert "The tool is servers.time.now" in await desk.error("import time\nawait time.now()")


async def test_a_parameter_that_is_no_identifier_can_be_passed_either_way(desk):
    await desk.output("await test_lab.echo(from_='a', max_size=1)\nawait test_lab.echo(**{'from': 'a', 'max-size': 1})")
    assert [arguments for _, arguments in desk.calls] == [{"from": "a", "max-size": 1}] * 2


async def test_arguments_keep_their_order_and_digits_and_common_types_become_json(desk):
    await desk.output(
        "import datetime, decimal\n"
        "await test_lab.echo(value={'z': 2**70, 'a': None, 'd': datetime.date(2025, 1, 2), 's': {1},"
        " 'm': decimal.Decimal('1.5')}, max_size=None)"
    )
    value = {"z": 2**70, "a": None, "d": "2025-01-02", "s": [1], "m": 1.5}
    assert json.dumps(desk.calls[0][1]) == json.dumps({"value": value, "max-size": None})


@pytest.mark.parametrize("arguments", ["value=object()", "value=float('nan')", "'a', from_='b'", "1, 2, 3, 4, 5"])
async def test_arguments_that_cannot_be_sent_are_an_error_and_no_call(desk, arguments):
    assert "line 1" in await desk.error(f"await test_lab.echo({arguments})")
    assert desk.calls == []


@pytest.mark.parametrize(
    ("result", "value"),
    [
        ({"content": [text('{"z": 1, "a": 2}')], "structuredContent": {"z": 1, "a": 2}}, {"z": 1, "a": 2}),
        ({"content": [text("the body")], "structuredContent": {"name": "a"}}, {"name": "a", "text": "the body"}),
        ({"content": [text("[1]")], "structuredContent": {"name": "a"}}, {"name": "a", "data": [1]}),
        ({"content": [text("body")], "structuredContent": {"text": "a"}}, {"text": "a", "_text": "body"}),
        ({"content": [text("[1]")], "structuredContent": {"rows": [1]}}, {"rows": [1]}),
        ({"content": [text("the body")], "structuredContent": {"content": "the body"}}, {"content": "the body"}),
        ({"content": [text("500 rows")], "structuredContent": {"rows": [10] * 500}}, {"rows": [10] * 500}),
        ({"content": [text('{"a": 1}')], "structuredContent": {"result": '{"a": 1}'}}, {"a": 1}),
        ({"content": [text("3.10")], "structuredContent": {"result": "3.10"}}, "3.10"),
        ({"content": [text("Two rows")], "structuredContent": {"result": 2}}, {"result": 2, "text": "Two rows"}),
        ({"content": [text("[1, 2]")], "structuredContent": {"result": True}}, {"result": True, "data": [1, 2]}),
        ({"content": [text('{"a": 1}')], "structuredContent": {"result": [{"a": 1}]}}, [{"a": 1}]),
        ({"content": [text("7")], "structuredContent": {"result": 7}}, 7),
        ({"content": [], "structuredContent": {"result": []}}, []),
        ({"content": [text('{"result": 7}')], "structuredContent": {"result": 7}}, {"result": 7}),
        ({"content": [text("[1]"), text("One row.")]}, [[1], "One row."]),
        ({"content": [text("12e34")]}, "12e34"),
        ({"content": [text("null")]}, "null"),
        ({"content": [], "structuredContent": []}, []),
        ({"content": [text('[{"id": 12345678901234567890123}]')]}, [{"id": 12345678901234567890123}]),
        ({"content": [text("plain {text}")]}, "plain {text}"),
        ({"content": [text("007")]}, "007"),
        ({"content": [text("NaN")]}, "NaN"),
        ({"content": [text('[Infinity, "\\ud83d"]')]}, [float("inf"), "\ud83d"]),
        ({"content": [text("one"), text("2")]}, "one\n2"),
        ({"content": [text('{"a": 1}'), text('{"a": 2}')]}, [{"a": 1}, {"a": 2}]),
        ({"content": [{"type": "resource", "resource": {"uri": "x:y", "text": "body"}}]}, "body"),
        ({"content": []}, ""),
    ],
)
async def test_a_call_returns_data_and_not_the_envelope(desk, result, value):
    assert await desk.output(f"ascii(await test_lab.reply(result={result!r}))") == ascii(value)


async def test_data_larger_than_one_transfer_arrives_whole(desk):
    code = "sent = [str(n) * 1000 for n in range(2000)]\n(await test_lab.echo(value=sent))['value'] == sent"
    assert await desk.output(code) == "True"


@pytest.mark.parametrize(
    ("result", "ending"),
    [
        ({"content": [IMAGE]}, "shot"),
        ({"content": [IMAGE]}, "print(shot)"),
        ({"content": [IMAGE]}, "dict(shot)"),
        ({"content": [text("a page"), IMAGE]}, "shot"),
        ({"content": [IMAGE], "structuredContent": {"width": 3}}, "shot"),
        ({"content": [IMAGE], "structuredContent": {"content": [IMAGE]}}, "{'page': shot}"),
    ],
)
async def test_an_image_that_the_script_returns_stays_an_image(desk, result, ending):
    outcome = await desk.run(f"shot = await test_lab.reply(result={result!r})\n{ending}")
    assert [block for block in outcome.result.content if block["type"] != "text"] == [IMAGE]
    assert IMAGE["data"] not in outcome.result.text


async def test_an_image_that_is_only_passed_on_is_not_shown(desk):
    code = f"shot = await test_lab.reply(result={{'content': [{IMAGE}]}})\nlen(shot['data'])"
    assert (await desk.run(code)).result.content == [text("8")]


async def test_a_tools_error_can_be_caught_and_has_the_tools_own_text(desk):
    code = "try:\n    await test_lab.fail()\nexcept ToolError as error:\n    print(error, error.tool)"
    assert await desk.output(code) == "404 not found test_lab.fail\n"


async def test_gathered_calls_run_at_once_up_to_the_cap_and_keep_their_order(desk):
    running = asyncio.create_task(
        desk.output("await asyncio.gather(*(test_lab.hold(n=n) for n in range(20)), return_exceptions=True)")
    )
    first = [await desk.held.get() for _ in range(16)]
    assert len(desk.calls) == 16
    for release in reversed(first):
        release.set()
    for _ in range(4):
        (await desk.held.get()).set()
    assert json.loads(await running) == [{"n": n} for n in range(20)]


async def test_a_script_that_polls_still_gets_its_answer(desk):
    code = "task = asyncio.create_task(time.now())\nwhile not task.done():\n    await asyncio.sleep(0)\n'got it'"
    assert await desk.output(code) == "got it"


async def test_a_call_that_the_script_gives_up_on_is_cancelled(desk):
    code = "try:\n    await asyncio.wait_for(test_lab.hold(), 0.2)\nexcept TimeoutError:\n    await test_lab.hold()"
    running = asyncio.create_task(desk.output(code))
    await desk.cancelled.wait()
    for _ in range(2):
        (await desk.held.get()).set()
    await running


async def test_a_write_that_the_script_leaves_behind_is_finished(desk):
    running = asyncio.create_task(desk.output("asyncio.create_task(test_lab.hold_write())\nprint('bye')"))
    (await desk.held.get()).set()
    assert await running == "bye\n"
    assert not desk.cancelled.is_set()


async def test_a_write_that_fails_after_the_script_has_ended_is_reported(desk):
    code = "for call in [*(test_lab.hold() for _ in range(16)), test_lab.fail_write()]:\n    asyncio.create_task(call)"
    assert (await desk.output(code)).endswith("how these writes ended:\n  test_lab.fail_write(): error, 404 not found")


async def test_a_write_that_the_script_gives_up_on_is_reported(desk):
    code = "try:\n    await asyncio.wait_for(test_lab.hold_write(), 0.2)\nexcept TimeoutError:\n    print('done')"
    assert (await desk.output(code)).endswith("test_lab.hold_write(): no answer yet, so it may have happened")


async def test_scripts_run_side_by_side(desk, warm_sandbox):
    waiting = asyncio.create_task(desk.output("await test_lab.hold()\n'first'"))
    release = await desk.held.get()
    assert await Desk(warm_sandbox).output("'second'") == "second"
    release.set()
    assert await waiting == "first"


async def test_placeholders_in_the_source_stand_for_their_values(desk):
    literals = {"[EMAIL_0123456789]": "o'neil@example.com"}
    code = """n = 1\nf'{n} [EMAIL_0123456789]' == "1 o'neil@example.com\""""
    assert await desk.output(code, literals=literals) == "True"


async def test_none_clears_a_parameter_that_is_nullable_in_openapis_spelling(desk):
    assert await desk.output("await test_lab.assign(to=None)") == '{"to": null}'
