"""The tools that are never called, on a server that is."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, some

# Below this, having a tool on the day it is needed is worth more than its place in the prompt.
LEAST_TOKENS = 500


def find(exam: CheckContext) -> Iterator[Finding]:
    for server in exam.servers:
        hooked = exam.hooked_tools(server.name)
        idle = [t for t in server.tools if t.name not in hooked and not exam.use.tool_calls(server.name, t.name)]
        if len(idle) == len(server.tools):
            continue
        unused = {tool: evidence for tool in idle if (evidence := exam.tool_evidence(server, tool)).enough}
        if (tokens := exam.prices.tools(server, unused)) >= LEAST_TOKENS:
            names = [tool.name for tool in unused]
            yield exam.switching(
                server.name,
                tokens,
                f"{len(unused)} of its {len(server.tools)} tools had no call in {min(unused.values())}: {some(names)}.",
                exam.context.tools_off(server.entry, names),
                "Keep only the tools in use: `tooltare lanes suggest` lists them.",
            )
