"""A server's process and all its descendants, none of which outlives this process."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

if sys.platform == "win32":
    from tooltare.processes.job import JobObject

    class ProcessTree:
        def __init__(self) -> None:
            self.environment: dict[str, str] = {}
            self.options: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
            self._job = JobObject()

        def adopt(self, pid: int) -> None:
            self._job.add(pid)

        def end(self) -> None:
            self._job.close()

else:
    import threading

    from tooltare.processes import reaper

    class _Reaper:
        """The one reaper of this process: started for the first tree, and let go after the last."""

        def __init__(self) -> None:
            self._lock = threading.Lock()
            self._process: subprocess.Popen[bytes] | None = None
            self._groups: dict[str, int] = {}

        def watch(self, mark: str, group: int) -> None:
            with self._lock:
                self._groups[mark] = group
                if self._process and self._process.poll() is None:
                    self._tell(f"{mark} {group}\n")
                    return
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", reaper.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                    cwd="/",
                    # Where this process is itself another gateway's server, that one's mark must not end our reaper.
                    env={name: value for name, value in os.environ.items() if not name.startswith(_MARK)},
                )
                self._tell("".join(f"{name} {number}\n" for name, number in self._groups.items()))

        def forget(self, mark: str) -> None:
            with self._lock:
                self._groups.pop(mark, None)
                self._tell(f"{mark}\n")
                if self._process and not self._groups:
                    process, self._process = self._process, None
                    process.communicate()

        def _tell(self, lines: str) -> None:
            if self._process and self._process.stdin:
                with suppress(OSError):
                    self._process.stdin.write(lines.encode())

    _MARK = "TOOLTARE_CHILD_"
    _REAPER = _Reaper()

    class ProcessTree:
        """Start a process with `environment` and `options`, `adopt` its id, and `end` it with all its descendants."""

        def __init__(self) -> None:
            self._mark, self._group = _MARK + os.urandom(8).hex(), 0
            self.environment = {self._mark: "1"}
            self.options: dict[str, Any] = {"start_new_session": True}
            _REAPER.watch(self._mark, self._group)

        def adopt(self, pid: int) -> None:
            self._group = pid
            _REAPER.watch(self._mark, pid)

        def end(self) -> None:
            """Blocks for up to the grace period."""
            reaper.end({self._mark: self._group})
            _REAPER.forget(self._mark)
