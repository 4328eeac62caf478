"""The tools that are never called, on a server that is."""

from collections.abc import Iterator

from tooltare.doctor.exam import Exam
from tooltare.doctor.finding import Finding, some

# Below this, having a tool on the day it is needed is worth more than its place in the prompt.
LEAST_TOKENS = 500


def find(exam: Exam) -> Iterator[Finding]:
    for server in exam.servers:
        unused = [tool for tool in server.tools if not exam.use.tool_calls(server.name, tool.name)]
        if not 0 < len(unused) < len(server.tools) or not (evidence := exam.server_evidence(server)).enough:
            continue
        if (tokens := exam.prices.tools(server, unused)) >= LEAST_TOKENS:
            names = [tool.name for tool in unused]
            yield exam.switching(
                server.name,
                tokens,
                f"{len(unused)} of its {len(server.tools)} tools had no call in {evidence}: {some(names)}.",
                exam.context.tools_off(server.entry, names),
                "Keep only the tools in use: `tooltare lanes suggest` lists them.",
            )
