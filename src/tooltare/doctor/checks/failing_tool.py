"""MCP tools whose calls often fail. Each failure costs a turn."""

from collections import Counter
from collections.abc import Iterator

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding

LEAST_FAILURES = 3
FAILING_SHARE = 0.3
ADVICE = "Check the server's credentials. If the model calls it wrongly, explain it under [descriptions]."


def find(context: ServerCheckContext) -> Iterator[Finding]:
    calls = [call for call in context.current_calls if call.server]
    made = Counter(call.name for call in calls)
    for name, failed in Counter(call.name for call in calls if call.failed).items():
        if failed >= LEAST_FAILURES and failed >= FAILING_SHARE * made[name]:
            yield Finding(name, 0, f"{failed:,} of {made[name]:,} calls failed.", ADVICE)
