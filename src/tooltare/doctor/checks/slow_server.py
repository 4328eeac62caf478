"""Servers that hold up the start of a session."""

from collections.abc import Iterator

from tooltare.doctor.exam import Exam
from tooltare.doctor.finding import Finding

# Codex gives up on a server after 10 s, and an ordinary `npx` start takes 1 to 3.
SLOW_SECONDS = 5


def find(exam: Exam) -> Iterator[Finding]:
    for server in exam.servers:
        if server.seconds >= SLOW_SECONDS:
            yield Finding(
                server.name,
                0,
                f"It took {server.seconds:.1f} s to list its tools at its last start.",
                "Install it instead of downloading it at each start, or put it behind the gateway, which starts a"
                " server on its first call.",
            )
