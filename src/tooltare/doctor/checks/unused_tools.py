"""The tools that are never called, on a server that is."""

from collections.abc import Iterator

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding
from tooltare.doctor.removal import LEAST_TOKENS_PER_TOOL, Removal, judge, trivial_for_tools
from tooltare.edits.steps import RemovedName
from tooltare.text import first_few

# Below this, having a tool on the day it is needed is worth more than its place in the prompt.
LEAST_TOKENS = 500


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for server in context.servers:
        hooked = context.hooked_tools(server.name)
        idle = [t for t in server.tools if t.name not in hooked and not context.use.tool_calls(server.name, t.name)]
        if len(idle) == len(server.tools):
            continue
        unused = {tool: evidence for tool in idle if (evidence := context.tool_evidence(server, tool)).enough}
        tools = [tool for tool in unused if not context.mentions().files("tool", tool.name)]
        tokens, names = context.prices.tools(server, tools), [tool.name for tool in tools]
        if tokens >= max(LEAST_TOKENS, LEAST_TOKENS_PER_TOOL * len(tools)):
            yield from judge(
                context,
                Removal(
                    server.name,
                    tokens,
                    f"{len(tools)} of its {len(server.tools)} tools had no call",
                    min(unused[tool] for tool in tools),
                    tuple(RemovedName("tool", f"{server.name}.{name}") for name in names),
                    context.tools_off(server.entry, names),
                    "Keep only the tools in use: `tooltare lanes suggest` lists them.",
                    names=first_few(names),
                    trivial=trivial_for_tools(context, server, tools, tokens),
                    parts=context.prices.tool_parts(server, tools),
                ),
            )
