"""Tools whose server now calls them safer than it did. The gateway keeps the old class until the user accepts."""

import shlex
from collections.abc import Iterator

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for server in context.servers:
        risks = {tool.name: tool.risk for tool in server.tools}
        if held := [change for change in server.changes if change.is_held(risks.get(change.tool))]:
            yield Finding(
                server.name,
                0,
                f"It now claims a lower risk: {', '.join(map(str, held))}. The gateway keeps the old class.",
                f"Read the new definitions. If they are right, run `tooltare accept {shlex.quote(server.name)}`.",
            )
