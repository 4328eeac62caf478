"""The check before a script runs."""

import pytest

from tooltare.tools.tool import Risk

pytestmark = pytest.mark.asyncio(loop_scope="module")

FIRST_A_WRITE = "await crm.update(id=1)\n"
IN_MAIN = "async def main():\n    await crm.erase(id=1)\nif __name__ == '__main__':\n    asyncio.run(main())"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("print(1", ["Line 2: print(1", "SyntaxError"]),
        ("def f():\n    await crm.query(soql='x')", ["Line 3", "'await' outside async function"]),
        ("const rows = await crm.query({soql: 'x'});", ["JavaScript"]),
        ("rows.map(row => row.id)", ["JavaScript"]),
        ("await crm.qeury(soql='x')", ["no tool crm.qeury", "crm.query(soql: str, limit?: int)"]),
        ("from servers.crm import qeury", ["Line 2", "no tool crm.qeury"]),
        ("from servers import crn\nawait crn.query(soql='x')", ["no tool crn.query", "crm.query("]),
        ("await crn.query(soql='x')", ["no tool crn.query", "crm.query("]),
        ("time.sleep(1)", ["`import time`"]),
        ("await crm.query(sql='x')", ["no parameter 'sql'", "Did you mean 'soql'?", "crm.query(soql: str"]),
        ("await crm.query(limit=1)", ["needs 'soql'"]),
        ("crm.update(id=2)", ["Line 2: crm.update(id=2)", "`await`"]),
        ("for n in range(3):\n    if n:\n        crm.update(id=n)", ["Line 4", "`await`"]),
        ("from servers.crm import update as change\nchange(id=2)", ["`await`"]),
        ("await crm.erase(id=1)", ["destructive", "call_tool_destructive"]),
        ("for n in range(3):\n    await crm.erase(id=n)", ["call_tool_destructive"]),
        ("await asyncio.gather(*(crm.erase(id=n) for n in range(3)))", ["call_tool_destructive"]),
        ("ids = [1, 2]\nfor n in ids:\n    await crm.erase(id=n)", ["call_tool_destructive"]),
        ("[row for row in await crm.query(sql='x') if row]", ["no parameter 'sql'"]),
        ("pending = [crm.qeury(soql='x')]", ["no tool crm.qeury"]),
        ("for row in await crm.query(soql='x'):\n    await crm.update(key=1)", ["no parameter 'key'"]),
        ("[crm.update(id=n) for n in range(3)]\nprint('done')", ["`await`"]),
        ("answer = crm.update(id=2)\nprint('done')", ["`await`"]),
        (IN_MAIN, ["Line 3", "call_tool_destructive"]),
    ],
)
async def test_what_is_certainly_wrong_is_refused_before_any_tool_runs(desk, code, words):
    text = await desk.error(FIRST_A_WRITE + code, Risk.WRITE, failure="refused")
    assert [word for word in words if word not in text] == []
    assert desk.calls == []


@pytest.mark.parametrize(
    "code",
    [
        "crm = {}\ncrm.clear()",
        "for time in ['9:00']:\n    time.split(':')",
        "def f(crm):\n    crm.update(a=1)\nf({})",
        "[crm.upper() for crm in 'ab']",
        "match {}:\n    case crm:\n        crm.update(a=1)",
        "import time\ntime.sleep(0)",
        "from datetime import time\ntime.fromisoformat('09:00')",
        "globals()['crm'] = {}\ncrm.update(a=1)",
        "crm.total = len\ncrm.total('ab')",
        "crm.__dir__()",
        "if False:\n    crm.update(nope=1)",
        "DRY_RUN = True\nif not DRY_RUN:\n    await crm.erase(id=1)",
        "if len(await crm.query(soql='x')) > 1000:\n    await crm.erase(id=1)",
        "if hasattr(crm, 'search'):\n    await crm.search()",
        "False and await crm.erase(id=1)",
        "for n in []:\n    await crm.erase(id=n)",
        "stale = [n for n in range(3) if n > 5]\nfor n in stale:\n    await crm.erase(id=n)",
        "ids = [1]\nids.clear()\nfor n in ids:\n    await crm.erase(id=n)",
        "await asyncio.gather(*[crm.erase(id=n) for n in (await crm.query(soql='x'))[:0]])",
        "plan = [crm.erase(id=n) for n in range(3)]\nif len(plan) > 5:\n    await asyncio.gather(*plan)",
        "def a():\n    b()\ndef b():\n    exit()\na()\nawait crm.erase(id=1)",
        "await time.now(zone='UTC')",
        "for n in range(3):\n    if n < 5:\n        continue\n    await crm.erase(id=n)",
        "[await crm.erase(id=n) for n in range(3) if n > 5]",
        "import sys\ndef stop():\n    sys.exit()\nif 2 > 1:\n    stop()\nawait crm.erase(id=1)",
        "async def main():\n    if 2 > 1:\n        return\n    await crm.erase(id=1)\nawait main()",
        "async def unused():\n    crm.erase(nope=1)",
        "later = lambda: crm.erase(id=1)",
        "try:\n    await crm.search()\nexcept Exception:\n    pass",
        "try:\n    from servers.crm import search\nexcept ImportError:\n    pass",
        "try:\n    await crm.erase(id=1)\nexcept ToolError:\n    pass",
        "try:\n    await crm.query(sql='x')\nexcept ToolError:\n    pass",
        "async def f():\n    await crm.erase(id=1)\ntry:\n    await f()\nexcept ToolError:\n    pass",
        "import contextlib\nwith contextlib.suppress(ToolError):\n    await crm.erase(id=1)",
        "await asyncio.gather(crm.erase(id=1), return_exceptions=True)",
        "pending = []\npending.append(crm.query(soql='x'))\nawait asyncio.gather(*pending)",
        "pending = crm.query(soql='x')\nawait pending",
        "await crm.query(**{'soql': 'x'})",
        "class Report:\n    async def run(self):\n        return await crm.query(soql='x')\nawait Report().run()",
        "note = 'const x = () => 1'",
    ],
)
async def test_a_valid_script_is_never_refused(desk, code):
    assert await desk.output(f"{code}\n", Risk.READ) is not None
    assert {name for name, _ in desk.calls} <= {"crm.query", "time.now"}


async def test_a_call_that_the_check_cannot_see_still_meets_the_gate(desk):
    assert "above the ceiling" in await desk.error("await getattr(crm, 'era' + 'se')(id=1)", Risk.WRITE)
    assert desk.calls == []


@pytest.mark.parametrize("code", ["#" * 1_000_001, "print(1)\0"], ids=len)
async def test_source_that_cannot_be_compiled_is_refused(desk, code):
    assert "The script was not run" in await desk.error(code, failure="refused")
