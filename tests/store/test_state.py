import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.client import eventually
from tests.redis_server import RedisServer
from tooltare import paths
from tooltare.errors import StateUnavailableError, TooltareError
from tooltare.git import may_be_committed
from tooltare.store import redis_state
from tooltare.store.state import open_state

HOUR = 3600


@pytest.fixture(params=["files", "redis"])
def url(request):
    if request.param == "files":
        yield None
    else:
        with RedisServer() as server:
            yield server.url


def test_a_value_that_one_process_put_is_read_by_another_under_its_own_key_only(url):
    open_state(url).bucket("notes").put(("ann", "one"), bytes(range(256)))
    notes = open_state(url).bucket("notes")
    assert notes.get_all([("ann", "one"), ("bob", "one"), ("annone",)]) == [bytes(range(256)), None, None]
    assert (notes.has(("ann", "one")), notes.has(("bob", "one")), notes.get_all([])) == (True, False, [])
    assert open_state(url).bucket("other").get(("ann", "one")) is None


def test_a_value_expires(url):
    open_state(url).bucket("notes", keep_seconds=0.05).put(("brief",), b"1")
    notes = open_state(url).bucket("notes", keep_seconds=HOUR)
    notes.put(("lasting",), b"2")
    eventually(lambda: not notes.has(("brief",)))
    assert notes.get_all([("brief",), ("lasting",)]) == [None, b"2"]


def test_past_the_cap_the_values_that_expire_soonest_go(url):
    for number in range(30):
        notes = open_state(url).bucket("notes", keep_seconds=HOUR + number, max_bytes=1000)
        notes.put((str(number),), b"x" * 100)
    kept = [number for number in range(30) if notes.has((str(number),))]
    assert kept in (list(range(20, 30)), list(range(21, 30)))
    with pytest.raises(StateUnavailableError, match="the limit is 1,000"):
        notes.put(("huge",), b"x" * 1001)


def test_a_new_value_is_kept_even_if_it_expires_before_all_the_others(url):
    open_state(url).bucket("notes", keep_seconds=9 * HOUR, max_bytes=1000).put(("old",), b"x" * 800)
    notes = open_state(url).bucket("notes", keep_seconds=HOUR, max_bytes=1000)
    notes.put(("new",), b"x" * 800)
    assert (notes.has(("old",)), notes.has(("new",))) == (False, True)


def test_writing_one_key_again_does_not_use_up_the_cap(url):
    notes = open_state(url).bucket("notes", keep_seconds=HOUR, max_bytes=1000)
    notes.put(("other",), b"x" * 100)
    for _ in range(30):
        notes.put(("same",), b"x" * 100)
    assert notes.has(("other",))


def test_updates_from_many_processes_lose_nothing(url):
    def add(number):
        open_state(url).bucket("notes").update(("all",), lambda old: (old or b"") + bytes([number]))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(add, range(24)))
    assert sorted(open_state(url).bucket("notes").get(("all",))) == list(range(24))


def test_clearing_empties_one_bucket(url):
    state = open_state(url)
    notes = state.bucket("notes", keep_seconds=HOUR, max_bytes=1000)
    notes.put_all({("ann",): b"1", ("bob",): b"2"})
    state.bucket("other").put(("ann",), b"3")
    state.check()
    assert (notes.clear(), notes.get(("ann",)), state.bucket("other").get(("ann",))) == (2, None, b"3")


def test_a_result_file_of_the_first_release_is_found_and_an_expired_one_is_swept():
    folder = paths.state_dir() / "results"
    folder.mkdir(parents=True)
    for handle, expires in (("res_new", time.time() + HOUR), ("res_old", time.time() - HOUR)):
        path = folder / hashlib.sha256(f"('', '{handle}')".encode()).hexdigest()[:32]
        path.write_bytes(b"{}")
        os.utime(path, (0, expires))
    results = open_state(None).bucket("results", keep_seconds=HOUR)
    results.sweep()
    assert (results.get(("", "res_new")), len(list(folder.iterdir()))) == (b"{}", 1)


def test_a_redis_that_was_restarted_is_used_again(monkeypatch):
    monkeypatch.setattr(redis_state, "PAUSE_SECONDS", 0)
    with RedisServer() as server:
        notes = open_state(server.url).bucket("notes")
        notes.put(("a",), b"1")
        server.kill()
        with pytest.raises(StateUnavailableError, match=f"Redis at 127.0.0.1:{server.port}"):
            notes.get(("a",))
        server.start()
        assert notes.get(("a",)) is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_redis_that_hangs_is_given_up_on():
    with RedisServer() as server:
        state = open_state(f"{server.url}?socket_timeout=0.1")
        state.check()
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(StateUnavailableError, match="Timeout"):
            state.check()


def test_a_password_comes_from_the_url_and_is_never_quoted():
    with RedisServer("--requirepass", "open-sesame") as server:
        open_state(server.url.replace("//", "//:open-sesame@")).check()
        with pytest.raises(StateUnavailableError) as refusal:
            open_state(server.url.replace("//", "//:wrong-word@")).check()
    assert "password" in str(refusal.value)
    assert "wrong-word" not in str(refusal.value)


@pytest.mark.parametrize("bad", ["localhost:6379", "redis://:hunter2/x@127.0.0.1", "redis://127.0.0.1?colour=hunter2"])
def test_a_url_that_is_not_one_is_refused_without_quoting_it(bad):
    with pytest.raises(TooltareError, match="is not a Redis URL") as refusal:
        open_state(bad)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
def test_a_repository_around_the_state_folder_would_not_take_what_is_stored():
    open_state(None).bucket("results").put(("owner", "handle"), b"private")
    subprocess.run(["git", "init", "-q"], cwd=paths.state_dir().parent, check=True)
    [stored] = (paths.state_dir() / "results").iterdir()
    assert not may_be_committed(stored)
    assert may_be_committed(paths.config_file())
