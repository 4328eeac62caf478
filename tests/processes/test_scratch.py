import os
import signal
import subprocess
import sys
import tempfile
import time

import pytest

from tests.launch.launching import posix_only
from tooltare.processes.scratch import scratch_folder

HOLDER = """
import time
from tooltare.processes.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "secret").write_text("hush")
    print(flush=True)
    time.sleep(100)
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@posix_only
def test_the_folder_goes_when_its_whole_process_group_is_killed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE, start_new_session=True) as holder:
        holder.stdout.readline()
        with scratch_folder():
            assert len(list(tmp_path.rglob("secret"))) == 1
        os.killpg(holder.pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(tmp_path.iterdir())


def test_a_folder_that_a_power_cut_left_goes_at_the_next_start(tmp_path):
    (tmp_path / "tooltare-scratch-old/files").mkdir(parents=True)
    with scratch_folder() as folder:
        assert list(tmp_path.iterdir()) == [folder.parent]
    assert not any(tmp_path.iterdir())
