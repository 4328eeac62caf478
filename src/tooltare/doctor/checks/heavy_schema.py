"""Tool definitions that could say the same in far fewer tokens."""

import json
from collections.abc import Iterator

from tooltare.doctor.context import CheckContext, ServerCheckContext
from tooltare.doctor.finding import Finding
from tooltare.doctor.servers import ListedServer
from tooltare.text import first_few, plural, summary
from tooltare.tools.shape import without_unused_defs
from tooltare.tools.tool import Tool

WORDY_CHARS = 1500
SUMMARY_CHARS = 200
LEAST_TOKENS = 200


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for server in context.servers:
        if isinstance(context, CheckContext):  # the gateway makes this cut by itself
            yield from _unused_definitions(context, server)
        for tool in server.tools:
            if len(tool.description) > WORDY_CHARS:
                yield _wordy(context, server, tool)


def _unused_definitions(context: ServerCheckContext, server: ListedServer) -> Iterator[Finding]:
    lean = {tool: without_unused_defs(tool.input_schema) for tool in server.tools}
    savings = {
        tool: context.prices.schema(tool) - context.prices.schema(tool, tool.definition | {"inputSchema": schema})
        for tool, schema in lean.items()
        if schema is not tool.input_schema
    }
    if (total := sum(savings.values())) >= LEAST_TOKENS:
        standing = sum(saving for tool, saving in savings.items() if context.prices.loaded(server, tool))
        yield Finding(
            server.name,
            standing,
            f"{total:,} tokens of `$defs` that nothing refers to, in {plural(len(savings), 'tool')}: "
            f"{first_few([tool.name for tool in savings], 3)}.{_deferred(standing)}",
            "Ask the server's authors to drop them. The gateway does so by itself, and `fit` sends few tools.",
        )


def _wordy(context: ServerCheckContext, server: ListedServer, tool: Tool) -> Finding:
    short = summary(tool.description, SUMMARY_CHARS)
    saving = context.prices.schema(tool) - context.prices.schema(tool, tool.definition | {"description": short})
    standing = saving if context.prices.loaded(server, tool) else 0
    line = " = ".join(json.dumps(text, ensure_ascii=False) for text in (tool.id, short))
    return Finding(
        tool.id,
        standing,
        f"Its description has {len(tool.description):,} characters; its opening alone would save {saving:,} tokens."
        f"{_deferred(standing)}",
        f"Behind the gateway, give it shorter words in tooltare.toml:\n[descriptions]\n{line}",
    )


def _deferred(standing: int) -> str:
    return "" if standing else " It is deferred, so that is paid only once it is loaded."
