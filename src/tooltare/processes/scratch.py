"""Temporary folders that may hold secrets, and so must go even when this process is killed."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tooltare.processes import workers

_PREFIX = "tooltare-scratch-"
_LOCK = "lock"
JANITOR_SECONDS = 10  # after that, it is left to finish by itself
# It waits for its input to close, which the death of its parent causes.
_JANITOR = "import sys; sys.stdin.read(); import shutil; shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An owner-only folder that is deleted when the block ends.

    If this process is killed, a small helper process deletes it. If that is killed too, the next call does.
    """
    from filelock import FileLock

    _delete_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        root = Path(name).resolve()
        janitor = workers.start_blocking(
            [sys.executable, "-I", "-S", "-c", _JANITOR, str(root)], os.environ, background=True
        )
        try:
            with FileLock(root / _LOCK):
                (root / "files").mkdir(mode=0o700)
                yield root / "files"
        finally:
            with suppress(subprocess.TimeoutExpired):
                janitor.communicate(timeout=JANITOR_SECONDS)


def _delete_abandoned() -> None:
    """A folder gets its `files` only once it is locked, so one with `files` and a free lock has lost its process."""
    from filelock import FileLock

    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or it is another user's
            if not root.is_symlink() and (root / "files").is_dir():
                with FileLock(root / _LOCK, timeout=0):
                    shutil.rmtree(root / "files")
                shutil.rmtree(root)
