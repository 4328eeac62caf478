"""The Python that models write runs as it would anywhere else."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")

LIKE_CPYTHON = {
    "asyncio.run under a main guard": """
import asyncio
async def main():
    await asyncio.sleep(0.001)
    print("done")
if __name__ == "__main__":
    asyncio.run(main())
""",
    "asyncio.run inside plain functions": """
from asyncio import run, sleep
def fetch(n):
    return run(sleep(0, n * 2))
def main():
    print([fetch(n) for n in range(3)], sum(fetch(n) for n in range(3)))
main()
""",
    "a loop made by hand": """
import asyncio as aio
loop = aio.new_event_loop()
aio.set_event_loop(loop)
print(loop.run_until_complete(aio.sleep(0, "ok")))
loop.close()
""",
    "task groups, timeouts, queues and threads": """
import asyncio
async def slow():
    try:
        await asyncio.sleep(60)
    finally:
        print("cleaned up")
async def main():
    queue = asyncio.Queue()
    async with asyncio.TaskGroup() as group:
        task = group.create_task(queue.get(), name="reader")
        group.create_task(queue.put(await asyncio.to_thread(len, "abc")))
    print(task.get_name(), task.result())
    try:
        async with asyncio.timeout(0.01):
            await slow()
    except TimeoutError:
        print("timed out")
    asyncio.create_task(slow())
    await asyncio.sleep(0)
asyncio.run(main())
""",
    "classes that other modules look up": """
from __future__ import annotations
import dataclasses, pickle, typing
@dataclasses.dataclass(order=True)
class Node:
    value: int
    parent: Node | None = None
print(pickle.loads(pickle.dumps(Node(1))), typing.get_type_hints(Node)["value"])
""",
    "time zones": """
from datetime import datetime, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones
print(datetime(2025, 7, 1, tzinfo=timezone.utc).astimezone(ZoneInfo("Asia/Kathmandu")))
print("Europe/Paris" in available_timezones())
try:
    ZoneInfo("Mars/Olympus")
except ZoneInfoNotFoundError as error:
    print(error)
""",
    "an early exit": "import sys\nprint('a', end='')\nsys.exit(0)\nprint('b')",
    "the exit builtin": "print('a')\nexit()",
    "writers as the last line": "import csv, sys\ncsv.writer(sys.stdout, lineterminator='\\n').writerow(['é', 1])",
    "prints in a comprehension": "[print(n) for n in range(2)]",
    "bytes and logging": """
import logging, sys
sys.stdout.buffer.write("ü\\n".encode())
sys.stdout.reconfigure(encoding="utf-8")
logging.basicConfig(stream=sys.stdout, format="%(message)s")
logging.warning("careful")
""",
    "temporary files and sqlite": """
import pathlib, sqlite3, tempfile
with tempfile.TemporaryDirectory() as folder:
    path = pathlib.Path(folder, "a.txt")
    path.write_text("kept")
    print(path.read_text(), sqlite3.connect(":memory:").execute("select 2 + 2").fetchone())
""",
    "deprecated calls and loose escapes": "import datetime, re\nprint(datetime.datetime.utcnow().year > 2000, '\\d')",
    "recursion through a cache": """
import functools
@functools.cache
def depth(n):
    return n and 1 + max(depth(m) for m in [n - 1])
@functools.lru_cache(maxsize=None)
def count(n):
    return n and 1 + count(n - 1)
print(depth(100), count(450), count.cache_info())
""",
    "a thread pool": """
from concurrent.futures import ThreadPoolExecutor, as_completed
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(len, ["a", "bc"])), [repr(f.exception()) for f in as_completed([pool.submit(next, iter(""))])])
""",
    "a large sort in sqlite": """
import sqlite3
db = sqlite3.connect(":memory:")
db.execute("create table t(a)")
db.executemany("insert into t values(?)", [(f"{n % 7}" * 1000,) for n in range(5000)])
print(db.execute("select count(*) from (select a from t group by a)").fetchone())
""",
    "a very long expression": "print(" + " + ".join(["1"] * 400) + ")",
    "many lines": "for n in range(3000):\n    print(n)",
}


@pytest.mark.parametrize("code", LIKE_CPYTHON.values(), ids=LIKE_CPYTHON)
async def test_a_script_prints_what_cpython_does(desk, code):
    cpython = subprocess.run([sys.executable, "-X", "utf8", "-c", code], capture_output=True, encoding="utf-8")
    assert cpython.returncode == 0
    assert await desk.output(code) == cpython.stdout


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("700 + 4", "704"),
        ("print('a', end='')\n'b'", "a\nb"),
        ("print('a')\n{'é': [1, None]}", 'a\n{"é": [1, null]}'),
        ("{1, 2}, 0.5", "({1, 2}, 0.5)"),
        ("0", "0"),
        ("async def main():\n    return 3\nmain()", "3"),
        ("async def main():\n    return 3\nasyncio.run(main())", "3"),
        ("try:\n    return 'early'\nexcept:\n    print('caught')\n'late'", "early"),
        ("x = 1", "The script ran and printed nothing."),
        ("", "The script ran and printed nothing."),
        ("```python\nprint(1)\n```", "1\n"),
        ("\n    if True:\n        print(1)\n", "1\n"),
        ("if True:\r\n    print(1)\r\n", "1\n"),
        ("  \nprint(repr('''\n \n'''))", "'\\n \\n'\n"),
        ("import datetime\nf'{datetime.time(15, 4):%l:%M%P %-l %k %^b %Q 5%}'", " 3:04pm 3 15 JAN %Q 5%"),
        ("asyncio.gather(asyncio.sleep(0.001, 3))", "[3]"),
        ("crm.query is crm.query", "True"),
        ("print('\\ud83d')", "\\ud83d\n"),
    ],
)
async def test_the_last_value_follows_what_was_printed(desk, code, text):
    assert await desk.output(code) == text


async def test_stderr_is_a_block_of_its_own(desk):
    outcome = await desk.run("import sys\nprint('skipped 3', file=sys.stderr)\nprint(7)")
    assert [block["text"] for block in outcome.result.content] == ["7\n", "skipped 3\n"]


async def test_syntax_newer_than_the_gateways_python_runs(desk):
    assert await desk.output("try:\n    1 / 0\nexcept KeyError, ZeroDivisionError:\n    print('ok')") == "ok\n"


async def test_nothing_is_left_over_from_the_script_before(desk):
    await desk.output("import json\njson.mark = leftover = 1\nopen('/data/mark', 'w').close()")
    code = "import json, os\nprint(hasattr(json, 'mark'), 'leftover' in dir(), os.listdir('/data'))"
    assert await desk.output(code) == "False False []\n"
