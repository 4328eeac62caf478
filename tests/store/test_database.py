import shutil
import stat
import subprocess
import sys

from tooltare.store import database
from tooltare.store.calls import Call, add_calls, forget_calls, read_calls
from tooltare.store.database import open_store, store_path

CALL = Call("s", 5.0, "call", "a", "echo", "ok", 0.1, 1, 2, 2)
WRITER = f"""
from tooltare.store.calls import *
from tooltare.store.database import open_store
for _ in range(20):
    with open_store() as store:
        add_calls(store, [{CALL!r}] * 50)
"""


def test_ten_processes_create_and_fill_one_private_store():
    writers = [subprocess.Popen([sys.executable, "-c", WRITER]) for _ in range(10)]
    assert [writer.wait() for writer in writers] == [0] * 10
    with open_store() as store:
        assert len(read_calls(store)) == 10_000
        modes = {stat.S_IMODE(file.stat().st_mode) for file in store_path().parent.glob("store.db*")}
    assert sys.platform == "win32" or modes == {0o600}


def test_a_later_migration_runs_once_and_keeps_the_rows(tmp_path, monkeypatch):
    with open_store() as store:
        add_calls(store, [CALL])
    later = shutil.copytree(database.MIGRATIONS, tmp_path / "migrations")
    (later / "999_later.sql").write_text("ALTER TABLE calls ADD COLUMN later TEXT")
    monkeypatch.setattr(database, "MIGRATIONS", later)
    for _ in range(2):
        with open_store() as store:
            assert read_calls(store) == [CALL]
            assert store.execute("SELECT later FROM calls").fetchall() == [(None,)]


def test_only_what_is_older_is_forgotten():
    with open_store() as store:
        add_calls(store, [CALL])
        assert (forget_calls(store, before=5), forget_calls(store, before=6)) == (0, 1)
