"""MCP servers that were offered and never called."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown
from tooltare.text import plural


def find(exam: CheckContext) -> Iterator[Finding]:
    for server in exam.servers:
        if not server.tools or exam.server_calls(server.name) or server.entry.scope == "plugin":
            continue
        if (evidence := exam.server_evidence(server)).enough:
            deferred = "deferred " if exam.prices.defers and not server.pinned else ""
            yield exam.switching(
                server.name,
                exam.prices.servers([server], exam.servers),
                f"No call to its {plural(len(server.tools), f'{deferred}tool')} in {evidence}.",
                exam.context.server_off(server.entry),
                f"Turn it off in the client, or remove it from {shown(server.entry.file)}.",
            )
