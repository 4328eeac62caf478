"""Servers that don't say which of their tools only read. The gateway must treat them all as destructive."""

import json
from collections.abc import Iterator

from tooltare.doctor.context import ServerCheckContext
from tooltare.doctor.finding import Finding
from tooltare.jsondata import object_at
from tooltare.tools.rules import Rules
from tooltare.tools.search.words import sounds_read_only


def find(context: ServerCheckContext) -> Iterator[Finding]:
    risk = context.settings.risk
    ruled = [Rules(patterns) for patterns in (risk.read, risk.write, risk.destructive)]
    for server in context.servers:
        hints = {hint for tool in server.tools for hint in object_at(tool.definition, "annotations")}
        reviewed = any(rules.matches(tool.server, tool.name, tool.id) for rules in ruled for tool in server.tools)
        if server.tools and not hints & {"readOnlyHint", "destructiveHint"} and not reviewed:
            reading = [tool.id for tool in server.tools if sounds_read_only(tool.name)]
            line = f"read = {json.dumps(reading)}" if reading else f"destructive = {json.dumps([f'{server.name}.*'])}"
            yield Finding(
                server.name,
                0,
                "No tool of it says whether it only reads, so the gateway treats each as destructive.",
                f"Check this guess from the names, then add it to tooltare.toml:\n[risk]\n{line}",
            )
