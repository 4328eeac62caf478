"""A script's background jobs are finished, or else named in its result."""

import pytest

from tooltare.tools.tool import Risk

pytestmark = pytest.mark.asyncio(loop_scope="module")

JOBS = """async def job(n):
    await crm.update(id=n)
    {middle}
    await crm.update(id=-n)
jobs = [asyncio.create_task(job(n)) for n in (1, 2)]
{last}"""


def updated(desk):
    return sorted(arguments["id"] for name, arguments in desk.calls if name == "crm.update")


@pytest.mark.parametrize("middle", ["pass", "await asyncio.sleep(0.02)", "await time.now()"])
async def test_jobs_that_are_still_running_at_the_end_are_finished(desk, middle):
    assert await desk.output(JOBS.format(middle=middle, last="'done'")) == "done"
    assert updated(desk) == [-2, -1, 1, 2]


@pytest.mark.parametrize("middle", ["await asyncio.Event().wait()", "await asyncio.sleep(3600)"])
async def test_jobs_that_cannot_finish_are_named_with_the_writes_that_were_made(desk, middle):
    lines = (await desk.output(JOBS.format(middle=middle, last="'done'"))).splitlines()
    assert lines[1].startswith("Cut off unfinished: 2 background jobs.")
    assert lines[2] == f"  at line 3: {middle}"
    assert lines[4].startswith("  crm.update(id=1): done")
    assert updated(desk) == [1, 2]


async def test_a_job_that_fails_unnoticed_is_reported(desk):
    text = await desk.output(JOBS.format(middle="await test_lab.fail()", last="'done'"))
    assert text.count("A background job failed at line 3: ToolError: 404 not found") == 2


async def test_a_failure_that_the_script_has_seen_is_not_reported_again(desk):
    last = "await asyncio.gather(*jobs, return_exceptions=True)\n'done'"
    assert await desk.output(JOBS.format(middle="await test_lab.fail()", last=last)) == "done"


@pytest.mark.parametrize("ending", ["1 / 0", "exit()"])
async def test_jobs_are_named_when_the_script_fails_or_exits(desk, ending):
    outcome = await desk.run(JOBS.format(middle="await asyncio.sleep(9)", last=f"await asyncio.sleep(0)\n{ending}"))
    assert "Cut off unfinished: 2 background jobs." in outcome.result.text


async def test_a_script_that_can_only_read_does_not_wait_for_its_jobs(desk):
    code = "async def job():\n    await test_lab.hold()\nasyncio.create_task(job())\n'done'"
    assert "Cut off unfinished: 1 background job." in await desk.output(code, Risk.READ)


START = "lambda *_: asyncio.create_task(crm.update(id=1))"


@pytest.mark.parametrize(
    "line",
    [
        f"loop.call_later(0.02, {START})",
        f"loop.call_at(loop.time() + 0.02, {START})",
        "loop.call_later(0.02, asyncio.create_task, crm.update(id=1))",
        f"asyncio.create_task(time.now()).add_done_callback({START})",
    ],
)
async def test_a_job_that_only_a_callback_would_start_is_finished(desk, line):
    assert await desk.output(f"loop = asyncio.get_running_loop()\n{line}\n'done'") == "done"
    assert updated(desk) == [1]


async def test_a_timer_that_does_not_get_to_go_off_is_named(desk):
    line = f"asyncio.get_running_loop().call_later(3600, {START})"
    outcome = await desk.run(f"{line}\nexit()")
    assert f"Cut off unfinished: 1 background job. Await jobs to see them through.\n  at line 1: {line}" in (
        outcome.result.text
    )
    assert updated(desk) == []


async def test_a_timeout_and_a_cancelled_timer_are_no_jobs(desk):
    code = f"""loop, task = asyncio.get_running_loop(), asyncio.create_task(time.now())
loop.call_later(3600, task.cancel)
loop.call_later(3600, {START}).cancel()
await asyncio.wait_for(task, 3600)
'done'"""
    assert await desk.output(code) == "done"
