"""Servers that hold up the start of a session."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.doctor.servers import SLOW_SECONDS


def find(context: CheckContext) -> Iterator[Finding]:
    for server in context.servers:
        if server.seconds >= SLOW_SECONDS:
            yield Finding(
                server.name,
                0,
                f"It took {server.seconds:.1f} s to list its tools at its last start.",
                "Install it instead of downloading it at each start, or put it behind the gateway, which starts a"
                " server on its first call.",
            )
