"""A client that could keep MCP schemas out of the prompt, and sends them all."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.clients.context import NoDeferral
from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding
from tooltare.doctor.prices import tool_part
from tooltare.text import plural

UNEXPLAINED = NoDeferral("no setting turns it off, so the provider may refuse it, or the client may be an old one")


def find(context: CheckContext) -> Iterator[Finding]:
    sources = context.sources
    if not sources.search_tokens or not (context.servers or sources.no_deferral()) or context.prices.defers:
        return
    prices, reason = context.prices, sources.no_deferral() or UNEXPLAINED
    tools = [(server, tool) for server in context.servers for tool in server.tools if tool.name not in server.pinned]
    parts = {tool_part(server, t): prices.tools(server, [t]) - prices.deferred_name(t) for server, t in tools}
    parts |= prices.seen_parts(("builtin_tools", name) for name in sources.deferrable)
    if (tokens := sum(parts.values()) - sources.search_tokens) > 0:
        finding = context.setting_finding(
            "tool search",
            tokens,
            f"The schemas of {plural(len(tools), 'MCP tool')} are in every request: {reason.cause}.",
            reason.fix,
            "Unset that variable, or set ENABLE_TOOL_SEARCH=true. If the provider refuses it, use `tooltare install`.",
            mechanical=reason.harmless,
        )
        yield replace(finding, parts=parts)
