"""The tools that are never called, on a server that is."""

from collections.abc import Iterator

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding, first_few

# Below this, having a tool on the day it is needed is worth more than its place in the prompt.
LEAST_TOKENS = 500


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for server in context.servers:
        hooked = context.hooked_tools(server.name)
        idle = [t for t in server.tools if t.name not in hooked and not context.use.tool_calls(server.name, t.name)]
        if len(idle) == len(server.tools):
            continue
        unused = {tool: evidence for tool in idle if (evidence := context.tool_evidence(server, tool)).enough}
        if (tokens := context.prices.tools(server, unused)) >= LEAST_TOKENS:
            names, least = [tool.name for tool in unused], min(unused.values())
            yield context.setting_finding(
                server.name,
                tokens,
                f"{len(unused)} of its {len(server.tools)} tools had no call in {least}: {first_few(names)}.",
                context.tools_off(server.entry, names),
                "Keep only the tools in use: `tooltare lanes suggest` lists them.",
            )
