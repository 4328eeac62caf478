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
    heavy_tools,
    long_description,
    long_file,
    long_procedure,
    lowered_risk,
    missed_cut,
    no_annotations,
    output_limit,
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
    title: str
    find: Callable[[Context], Iterable[Finding]]
    common: bool = False  # a fault of the server or the file itself, reported once however many clients have it


# These also apply to the servers behind the gateway.
SERVER_CHECKS: dict[str, Check[ServerCheckContext]] = {
    "missed-cut": Check("Cuts that hurt", missed_cut.find, common=True),
    "unused-server": Check("Servers that are never called", unused_server.find),
    "unused-tools": Check("Tools that are never called", unused_tools.find),
    "broken-server": Check("Servers that don't start", broken_server.find, common=True),
    "duplicate-server": Check("Servers that are configured twice", duplicate_server.find),
    "similar-tools": Check("Tools that are hard to tell apart", similar_tools.find, common=True),
    "failing-tool": Check("Tools that often fail", failing_tool.find, common=True),
    "heavy-schema": Check("Needlessly heavy tool definitions", heavy_schema.find, common=True),
    "no-annotations": Check("Servers that mark no tool as read-only", no_annotations.find, common=True),
    "heavy-results": Check("Tools with heavy results", heavy_results.find, common=True),
}
CHECKS: dict[str, Check[CheckContext]] = {
    **SERVER_CHECKS,
    "unused-builtin": Check("Unused parts of the client", unused_builtin.find),
    "unused-skill": Check("Unused skills", partial(unused_listed.find, "skill")),
    "unused-agent": Check("Unused agents", partial(unused_listed.find, "agent")),
    "unused-plugin": Check("Unused plugins", unused_plugin.find),
    "user-only-skill": Check("Skills that only you invoke", user_only_skill.find),
    "long-description": Check("Long descriptions of skills and agents", long_description.find, common=True),
    "slow-server": Check("Servers that start slowly", slow_server.find, common=True),
    "heavy-tools": Check("MCP tools that are all sent every time", heavy_tools.find),
    "deferral-off": Check("Tool search is off", deferral_off.find),
    "duplicate-text": Check("Text that loads twice", duplicate_text.find),
    "similar-text": Check("Nearly the same text in two files", similar_text.find),
    "long-file": Check("Long instruction files", long_file.find, common=True),
    "long-procedure": Check("Procedures that could be skills", long_procedure.find, common=True),
    "derivable-text": Check("Text that the repository already tells", derivable_text.find, common=True),
    "early-read": Check("Documents that every session reads", early_read.find, common=True),
    "output-limit": Check("No limit on long tool results", output_limit.find),
    "slow-hook": Check("Slow hooks", slow_hook.find),
    "cache-break": Check("Breaks in the cached prefix", cache_break.find),
}
GATEWAY_CHECKS: dict[str, Check[ServerCheckContext]] = {
    "lowered-risk": Check("Tools that now claim to be safer", lowered_risk.find)
}
EVERY_CHECK: dict[str, Check[CheckContext]] = {**CHECKS, **GATEWAY_CHECKS}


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
        key = (finding.check, finding.subject) if EVERY_CHECK[finding.check].common else finding
        first = once.get(key, finding)
        once[key] = replace(first, clients=tuple(dict.fromkeys(first.clients + finding.clients)))
    return list(once.values())
