import sys
import time

from tests.proxy.record.traffic import exchange, request, stored, turn_writer
from tooltare.processes import workers
from tooltare.proxy.record import worker_client
from tooltare.proxy.record.exchange import Body, Origin

ORIGIN = Origin(keep_days=30)
SMALL = request("hi", model="qwen3")


async def notes_of(*exchanges):
    notes = []
    async with worker_client.start_worker(ORIGIN, notes.append) as desk:
        for one in exchanges:
            desk.keep(one)
    return notes


async def test_the_worker_outlasts_a_bad_request_applies_retention_and_finishes_its_backlog(project):
    (project / "msgspec.py").write_text("raise SystemExit('the project shadowed a module')")
    turn_writer().enter(exchange(SMALL, time=time.time() - 31 * 86_400, session="old"))
    notes = await notes_of(exchange({}, request=Body(b"plain", "gzip")), exchange({}), exchange(SMALL))
    assert [note.stored for note in notes] == [False, True]
    assert "100 tokens (reported)" in notes[1].text
    assert [turn.session for turn in stored()] == ["s1"]


async def test_a_worker_that_dies_is_reported_and_replaced(monkeypatch, tmp_path):
    # It dies once a turn has begun to arrive. One that died sooner would be replaced with nothing lost.
    wait = f"sys.stdin.buffer.read({len(workers.frame(ORIGIN)) + 1})"
    once = f"import os, runpy, sys; os.mkdir({str(tmp_path / 'ran')!r}); {wait}; os._exit(3)"
    script = (
        f"try:\n {once}\nexcept FileExistsError:\n runpy.run_module({worker_client.WORKER[-1]!r}, run_name='__main__')"
    )
    monkeypatch.setattr(worker_client, "WORKER", (sys.executable, "-c", script))
    lost, kept = await notes_of(exchange(SMALL), exchange(SMALL))
    assert ("exited with 3" in lost.text, kept.stored) == (True, True)


async def test_a_backlog_past_the_limit_drops_copies_and_says_so(monkeypatch):
    monkeypatch.setattr(worker_client, "MAX_BACKLOG_BYTES", 1)
    (dropped,) = await notes_of(exchange({}), exchange(SMALL))
    assert "too far behind" in dropped.text
