import time

import pytest

from tests.history.past import Session
from tests.proxy.record.traffic import exchange, reply, request, stored, turn_writer, use
from tooltare import paths
from tooltare.gateway.results.store import ResultStore, StoredResult
from tooltare.settings import ResultSettings
from tooltare.store.database import open_store
from tooltare.store.state import LocalState


@pytest.fixture
def recorded():
    Session(project="/PRIVATE").gateway().turn(2000).logged(name="PRIVATE.tool")
    turn_writer(keep_bodies=True).enter(exchange(request("PRIVATE", model="qwen3"), reply(use("a", "PRIVATE"))))
    ResultStore(LocalState(), "", ResultSettings()).put(StoredResult({"content": "PRIVATE"}, {}))


def private_files():
    return [path for path in paths.state_dir().rglob("*") if path.is_file() and b"PRIVATE" in path.read_bytes()]


def test_nothing_can_be_read_from_disk_afterwards_though_a_gateway_has_the_store_open(cli, recorded):
    with open_store():
        done = cli("forget", stdin="y\n")
        assert private_files() == []
    assert done.stdout.startswith("Deleted 2 turns, 2 body files, 1 logged call, 1 stored result.")


@pytest.mark.parametrize(("answer", "code"), [("n\n", 0), ("", 2)])
def test_nothing_is_deleted_without_a_yes(cli, recorded, answer, code):
    assert cli("forget", stdin=answer).returncode == code
    assert (len(stored()), len(private_files())) == (2, 4)


def test_before_keeps_what_is_newer(cli, recorded):
    assert cli("forget", "--before", "1d", "--yes").stdout.startswith("Deleted 1 turn, 0 body files, 1 logged call.")
    assert [turn.time > time.time() - 3600 for turn in stored()] == [True]
