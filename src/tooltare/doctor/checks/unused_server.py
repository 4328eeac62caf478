"""MCP servers that were offered and never called."""

from collections.abc import Iterator

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.text import plural


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for server in context.servers:
        if not server.tools or context.server_calls(server.name) or server.entry.scope == "plugin":
            continue
        if (evidence := context.server_evidence(server)).enough:
            deferred = "deferred " if context.prices.defers and not server.pinned else ""
            yield context.setting_finding(
                server.name,
                context.prices.servers([server], context.servers),
                f"No call to its {plural(len(server.tools), f'{deferred}tool')} in {evidence}.",
                context.server_off(server.entry),
                f"Turn it off in the client, or remove it from {display_path(server.entry.file)}.",
            )
