"""A script can't reach the host, and a runaway one harms nothing."""

import asyncio
import os
import select
import signal
import socket
import subprocess
import sys
from importlib import metadata

import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def worker_of(desk):
    (worker,) = desk.sandbox._workers
    return worker._process


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"timeout": 0.5}, "print('began')\nwhile True: pass", ["limit of 0.5 s (scripts.timeout)", "began"]),
        ({"timeout": 0.5}, "await asyncio.sleep(600)", ["scripts.timeout"]),
        (
            {"timeout": 0.5},
            "asyncio.create_task(test_lab.hold())\nawait asyncio.sleep(0.01)\nwhile True: pass",
            ["scripts.timeout"],
        ),
        ({"memory_mb": 128}, "block = bytearray(10**9)", ["line 1", "128 MB (scripts.memory_mb)"]),
        ({"memory_mb": 64}, "rows = []\nwhile True: rows.append([str(len(rows))] * 20)", ["scripts.memory_mb"]),
        ({}, "def down(): down()\ndown()", ["RecursionError"]),
        ({}, "nest = []\nfor _ in range(200_000): nest = [nest]\nrepr(nest)", ["recursion"]),
        ({"max_output_chars": 5000}, "while True: print('flood')", ["5,000 characters (scripts.max_output_chars)"]),
        ({"max_output_chars": 5000}, "'x' * 6000", ["scripts.max_output_chars"]),
        ({"max_calls": 3}, "while True:\n try: await time.now()\n except BaseException: pass", ["scripts.max_calls"]),
        ({}, "import os\nos._exit(3)", ["The script was stopped"]),
    ],
)
async def test_a_runaway_script_gets_a_short_clear_error_and_the_next_one_runs(limited, settings, code, words):
    desk = limited(**settings)
    text = await desk.error(code)
    assert [word for word in words if word not in text] == []
    assert len(text) < 1500
    assert len(desk.calls) <= 3
    assert await desk.output("6 * 7") == "42"


async def test_the_arguments_of_unanswered_calls_count_against_the_memory_limit(limited):
    code = (
        "big = 'x' * 10**6\nwhile True:\n    asyncio.create_task(test_lab.hold(v=big))\n    await asyncio.sleep(0.001)"
    )
    assert "The script was stopped. It passed the memory limit" in await limited(memory_mb=64).error(code)


async def test_a_memory_limit_too_low_to_start_under_is_named(limited):
    assert "scripts.memory_mb" in await limited(memory_mb=1).error("1")


async def test_a_flood_is_cut_between_lines_so_that_no_value_is_split(limited):
    text = await limited(max_output_chars=5000).error("while True: print('to ann.lee@example.com')")
    assert set(text.partition("Printed:\n")[2].splitlines()) == {"to ann.lee@example.com", "..."}


async def test_waiting_for_a_tool_does_not_count_as_the_scripts_time(limited):
    desk = limited(timeout=0.5)
    running = asyncio.create_task(desk.output("await test_lab.hold()\n'answered'"))
    asyncio.get_running_loop().call_later(1.2, (await desk.held.get()).set)
    assert await running == "answered"


async def test_a_raw_write_reaches_neither_our_output_nor_the_channel(limited, capfd):
    code = "import os\nfor fd in (1, 2): os.write(fd, b'raw\\n' * 100_000)\nlen(await crm.query(soql='x'))"
    assert await limited().output(code) == "100"
    assert capfd.readouterr() == ("", "")


async def test_a_script_reaches_no_file_variable_or_port_of_the_host(limited, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_VARIABLE", "private")
    (tmp_path / "host.txt").write_text("private")
    desk = limited()
    for mode in "rw":
        assert "has no files" in await desk.error(f"open({str(tmp_path / 'host.txt')!r}, {mode!r})")
    assert (tmp_path / "host.txt").read_text() == "private"
    assert await desk.output("import os\nprint(os.environ.get('HOST_VARIABLE'))") == "None\n"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for code in (
            f"import socket\nsocket.create_connection(('127.0.0.1', {port})).sendall(b'hello')",
            f"import urllib.request\nurllib.request.urlopen('http://127.0.0.1:{port}/')",
            f"await asyncio.open_connection('127.0.0.1', {port})",
        ):
            assert "network" in await desk.error(code)
        assert select.select([listener], [], [], 0)[0] == []


async def test_a_killed_worker_is_an_error_that_lists_the_writes_and_nothing_runs_again(limited):
    desk = limited()
    running = asyncio.create_task(desk.error("await crm.update(id=1)\nprint('one')\nawait test_lab.hold()"))
    await desk.held.get()
    worker_of(desk).kill()
    text = await running
    assert "worker process ended" in text
    assert "crm.update(id=1): done" in text
    assert text.endswith("Printed:\none\n")
    assert len(desk.calls) == 2
    assert await desk.output("6 * 7") == "42"


async def test_a_worker_that_died_while_idle_is_replaced(limited):
    desk = limited()
    await desk.output("1")
    worker_of(desk).kill()
    await worker_of(desk).wait()
    assert await desk.output("2") == "2"


@posix_only
async def test_a_frozen_worker_is_given_up_on(limited, monkeypatch):
    desk = limited(timeout=0.3)
    await desk.output("1")
    frozen = worker_of(desk)
    frozen.send_signal(signal.SIGSTOP)
    monkeypatch.setattr("tooltare.gateway.sandbox.run.SILENCE_SECONDS", 0)
    assert "no longer answers" in await desk.error("1")
    assert await frozen.wait() == -signal.SIGKILL


async def test_cancelling_a_script_ends_its_worker_and_its_calls(limited):
    desk = limited()
    code = "asyncio.create_task(test_lab.hold())\nawait asyncio.sleep(0.01)\nwhile True: pass"
    running = asyncio.create_task(desk.run(code))
    await desk.held.get()
    worker = worker_of(desk)
    running.cancel()
    await desk.cancelled.wait()
    await worker.wait()
    assert running.cancelled()


async def test_the_worker_stays_warm_until_the_sandbox_is_closed(limited):
    desk = limited()
    await desk.output("1")
    worker = worker_of(desk)
    await desk.error("1 / 0")
    await desk.error("await crm.nothing()", failure="refused")
    await desk.output("2")
    assert worker_of(desk) is worker
    await desk.sandbox.close()
    assert worker.returncode is not None


async def test_scripts_that_overlap_reuse_their_workers_and_only_one_stays(limited, monkeypatch):
    desk = limited()

    async def two_at_once():
        scripts = asyncio.gather(*(desk.output("print(await test_lab.hold())") for _ in range(2)))
        for release in [await desk.held.get(), await desk.held.get()]:
            release.set()
        await scripts
        return set(desk.sandbox._workers)

    first = await two_at_once()
    monkeypatch.setattr("tooltare.gateway.sandbox.sandbox.SPARE_SECONDS", 0.1)
    assert await two_at_once() == first
    exits = [asyncio.ensure_future(worker._process.wait()) for worker in first]
    _, staying = await asyncio.wait(exits, return_when=asyncio.FIRST_COMPLETED)
    await desk.output("1")
    assert len(staying) == len(desk.sandbox._ready) == 1
    assert desk.sandbox._ready.keys() < first


async def test_the_engine_is_unpacked_apart_from_its_other_versions(limited):
    desk = limited()
    await desk.output("1")
    assert [path.name for path in desk.sandbox._folder.iterdir()] == [metadata.version("pyeryx")]


async def test_scripts_run_when_the_cache_cannot_be_written(limited, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TOOLTARE_HOME", str(tmp_path / "file"))
    desk = limited()
    assert await desk.output("1") == "1"
    await desk.sandbox.close()
    assert not desk.sandbox._folder.exists()


GATEWAY = """
import asyncio, sys
from tests.gateway.sandbox.desk import Desk
from tooltare.settings import ScriptSettings
from tooltare.gateway.sandbox.sandbox import Sandbox
async def main():
    desk = Desk(Sandbox(ScriptSettings(timeout=100)))
    code = "asyncio.create_task(test_lab.hold())\\nawait asyncio.sleep(0.01)\\nwhile True: pass"
    running = asyncio.create_task(desk.run(code))
    await desk.held.get()
    print(*(worker._process.pid for worker in desk.sandbox._workers), flush=True)
    await running
import uvloop
uvloop.run(main())
"""


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="needs Linux to wait for another's child")
def test_a_worker_in_an_endless_loop_exits_when_its_gateway_is_killed(pytestconfig):
    with subprocess.Popen(
        [sys.executable, "-c", GATEWAY], cwd=pytestconfig.rootpath, stdout=subprocess.PIPE
    ) as gateway:
        worker = os.pidfd_open(int(gateway.stdout.readline()))
        gateway.kill()
    assert select.select([worker], [], [], 20)[0] == [worker]
    os.close(worker)
