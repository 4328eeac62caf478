"""What the model is told when a script fails."""

import asyncio

import pytest

from tooltare.tools.tool import Risk

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_failure_midway_tells_all_that_the_next_try_needs(desk):
    code = """rows = await crm.query(soql="x")
await crm.update(id=7, data={"note": "long " * 50})
print("updated")
def total():
    return sum(row["amount"] for row in rows)
total()
"""
    assert (await desk.error(code)).splitlines() == [
        'The script failed at line 5: return sum(row["amount"] for row in rows)',
        "  called from line 6: total()",
        "TypeError: unsupported operand type(s) for +: 'float' and 'NoneType'",
        "Writes so far (don't repeat those that are done):",
        "  crm.update(id=7, data=...): done",
        "Results received:",
        "  crm.query: list[{id: int, amount: float | None}] (100 items)",
        "  crm.update: {id: int, data: {note: str (about 300 characters)}}",
        "Printed:",
        "updated",
    ]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("await test_lab.fail()", "line 1: await test_lab.fail()\nToolError: 404 not found\ntest_lab.fail("),
        ("async with asyncio.TaskGroup() as group:\n    group.create_task(test_lab.fail())", "ToolError: 404"),
        ("await getattr(crm, 'qeury')()", "The nearest:\ncrm.query("),
        ("rows = crm.query(soql='x')\nrows[0]", "missing its `await`"),
        ("console.log(1)", "JavaScript"),
        ("import pandas", "the standard library and these servers: crm, test_lab, time"),
        ("import sys\nsys.exit('no rows')", "SystemExit: no rows"),
        ("list(map(lambda n: asyncio.run(asyncio.sleep(n)), [0]))", "Use `await` here"),
        ("await asyncio.Event().wait()", "can never happen"),
        ("x = '\u2028\x0c'\n1 / 0", "line 2: 1 / 0"),
    ],
)
async def test_an_error_names_its_cause_and_the_way_out(desk, code, words):
    assert words in await desk.error(code)


async def test_the_text_of_an_exception_is_never_cut(desk):
    assert "x" * 50_000 + " ann@example.com" in await desk.error("raise ValueError('x' * 50_000 + ' ann@example.com')")


async def test_a_write_that_was_refused_is_not_listed(desk):
    assert "Writes" not in await desk.error("await getattr(crm, 'erase')(id=1)", Risk.READ)


async def test_after_a_failure_queued_writes_are_not_sent_and_unanswered_ones_are_in_doubt(desk, monkeypatch):
    monkeypatch.setattr("tooltare.gateway.sandbox.calls.WRITE_GRACE_SECONDS", 0.01)
    code = "for n in range(20):\n    asyncio.create_task(test_lab.hold_write(n=n))\nawait asyncio.sleep(0.05)\n1 / 0"
    text = await desk.error(code)
    await desk.cancelled.wait()
    await asyncio.sleep(0)
    assert text.count("it may have happened") == len(desk.calls) == 16


async def test_a_second_event_loop_is_answered_with_the_advice_to_await(desk):
    assert "Use `await`" in await desk.error("with asyncio.Runner() as runner:\n    runner.run(time.now())")
