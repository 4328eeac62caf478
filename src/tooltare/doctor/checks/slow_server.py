"""Servers that hold up the start of a session."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.doctor.servers import SLOW_SECONDS

ADVICE = "Install it instead of downloading it each time, or put it behind the gateway, which starts it when called."


def find(context: CheckContext) -> Iterator[Finding]:
    for server in context.servers:
        if server.seconds >= SLOW_SECONDS:
            evidence = f"It took {server.seconds:.1f} s to list its tools at its last start."
            yield Finding(server.name, 0, evidence, ADVICE)
