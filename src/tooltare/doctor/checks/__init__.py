"""The table of checks. Each module of this package looks for one kind of waste."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from tooltare.doctor.checks import (
    broken_server,
    cache_break,
    deferral_off,
    derivable_text,
    duplicate_server,
    duplicate_text,
    early_read,
    failing_tool,
    heavy_results,
    heavy_schema,
    long_description,
    long_file,
    long_procedure,
    lowered_risk,
    no_annotations,
    similar_text,
    similar_tools,
    slow_hook,
    slow_server,
    unused_builtin,
    unused_listed,
    unused_plugin,
    unused_server,
    unused_tools,
    user_only_skill,
)
from tooltare.doctor.context import CheckContext, ServerCheckContext
from tooltare.doctor.finding import Finding
from tooltare.models.tool_costs import tools_basis


@dataclass(frozen=True)
class Check[Context]:
    find: Callable[[Context], Iterable[Finding]]
    common: bool = False  # a fault of the server or the file itself, reported once however many clients have it


# These also apply to the servers behind the gateway.
SERVER_CHECKS: dict[str, Check[ServerCheckContext]] = {
    "unused-server": Check(unused_server.find),
    "unused-tools": Check(unused_tools.find),
    "broken-server": Check(broken_server.find, common=True),
    "duplicate-server": Check(duplicate_server.find),
    "similar-tools": Check(similar_tools.find, common=True),
    "failing-tool": Check(failing_tool.find, common=True),
    "heavy-schema": Check(heavy_schema.find, common=True),
    "no-annotations": Check(no_annotations.find, common=True),
    "heavy-results": Check(heavy_results.find, common=True),
}
CHECKS: dict[str, Check[CheckContext]] = {
    **SERVER_CHECKS,
    "unused-builtin": Check(unused_builtin.find),
    "unused-skill": Check(partial(unused_listed.find, "skill")),
    "unused-agent": Check(partial(unused_listed.find, "agent")),
    "unused-plugin": Check(unused_plugin.find),
    "user-only-skill": Check(user_only_skill.find),
    "long-description": Check(long_description.find, common=True),
    "slow-server": Check(slow_server.find, common=True),
    "deferral-off": Check(deferral_off.find),
    "duplicate-text": Check(duplicate_text.find),
    "similar-text": Check(similar_text.find),
    "long-file": Check(long_file.find, common=True),
    "long-procedure": Check(long_procedure.find, common=True),
    "derivable-text": Check(derivable_text.find, common=True),
    "early-read": Check(early_read.find, common=True),
    "slow-hook": Check(slow_hook.find),
    "cache-break": Check(cache_break.find),
}
GATEWAY_CHECKS: dict[str, Check[ServerCheckContext]] = {"lowered-risk": Check(lowered_risk.find)}


def client_findings(context: CheckContext) -> list[Finding]:
    return _findings(CHECKS, context)


def gateway_findings(context: ServerCheckContext) -> list[Finding]:
    return _findings(SERVER_CHECKS | GATEWAY_CHECKS, context)


def _findings[Context: ServerCheckContext](checks: dict[str, Check[Context]], context: Context) -> list[Finding]:
    return [
        replace(
            finding,
            check=name,
            clients=(context.name,),
            estimated=finding.estimated or (finding.tokens > 0 and tools_basis(context.prices.model) != "counted"),
        )
        for name, check in checks.items()
        for finding in check.find(context)
    ]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Heaviest first. A fault that several clients share is listed once, at its highest price."""
    once: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: -finding.tokens):
        key = (finding.check, finding.subject) if finding.check in CHECKS and CHECKS[finding.check].common else finding
        first = once.get(key, finding)
        once[key] = replace(first, clients=tuple(dict.fromkeys(first.clients + finding.clients)))
    return list(once.values())
