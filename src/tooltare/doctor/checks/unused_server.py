"""MCP servers that were offered and never called."""

from collections.abc import Iterator
from functools import partial

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.doctor.removal import Removal, judge, trivial_for_tools
from tooltare.edits.steps import RemovedName
from tooltare.text import plural


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for server in context.servers:
        if not server.tools or context.server_calls(server.name) or server.entry.scope == "plugin":
            continue
        tokens = context.prices.servers([server], context.servers)
        tools = plural(len(server.tools), "deferred tool" if context.prices.defers and not server.pinned else "tool")
        yield from judge(
            context,
            Removal(
                server.name,
                tokens,
                f"No call to its {tools}",
                context.server_evidence(server),
                (
                    RemovedName("server", server.name),
                    *(RemovedName("tool", f"{server.name}.{t.name}") for t in server.tools),
                ),
                context.server_off(server.entry),
                f"Turn it off in the client, or remove it from {display_path(server.entry.file)}.",
                about=tools,
                named_in=partial(context.files_naming_server, server),
                trivial=trivial_for_tools(context, server, server.tools, tokens),
                parts=context.prices.tool_parts(server, server.tools),
            ),
        )
