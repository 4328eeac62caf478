"""Ending a server with all that it started, also after the gateway itself was killed. POSIX only.

Run as a program, it reads lines from a pipe: `MARK GROUP` to watch a server, and `MARK` alone to forget it. When the
pipe closes, which the death of the gateway causes, it ends every server still watched. It imports nothing of
tooltare, so that it starts fast and stays small.
"""

import os
import signal
import sys
import time
from collections.abc import Mapping

assert sys.platform != "win32"

# Time to flush a file after SIGTERM, and short enough that a client's own SIGKILL doesn't come first.
GRACE_SECONDS = 1.0
POLL_SECONDS = 0.02


def end(servers: Mapping[str, int]) -> None:
    """End each server's process group and, on Linux, whatever left the group but inherited the server's mark."""
    targets = _targets(servers)
    if not (targets := _signal(targets, signal.SIGTERM)):
        return
    deadline = time.monotonic() + GRACE_SECONDS
    while (targets := _signal(targets, 0)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    _signal(targets | _marked(servers), signal.SIGKILL)


def _targets(servers: Mapping[str, int]) -> set[int]:
    return {-group for group in servers.values() if group > 1} | _marked(servers)


def _marked(servers: Mapping[str, int]) -> set[int]:
    marks = [f"{mark}=".encode() for mark in servers]
    found = set()
    for name in os.listdir("/proc") if sys.platform == "linux" and marks else ():  # noqa: PTH208
        if name.isdigit():
            try:
                with open(f"/proc/{name}/environ", "rb") as file:  # noqa: PTH123
                    environment = file.read()
            except OSError:
                continue
            if any(mark in environment for mark in marks):
                found.add(int(name))
    return found


def _signal(targets: set[int], number: int) -> set[int]:
    """Those that exist."""
    reached = set()
    for target in targets:
        try:
            os.kill(target, number)
        except OSError:
            continue
        reached.add(target)
    return reached


def _watch() -> None:
    servers: dict[str, int] = {}
    for line in sys.stdin:
        mark, _, group = line.strip().partition(" ")
        if group:
            servers[mark] = int(group)
        else:
            servers.pop(mark, None)
    end(servers)


if __name__ == "__main__":
    _watch()
