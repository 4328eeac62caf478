"""Plugins of which no skill, agent or server is used."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, first_few


def find(context: CheckContext) -> Iterator[Finding]:
    for plugin, root in context.config.plugins.items():
        known = [item for item in context.known if item.plugin == plugin]
        listed = [item for item in context.listed if item.plugin == plugin]
        entries = [entry for entry in context.config.active if entry.file.is_relative_to(root)]
        servers = [server for server in context.servers if server.entry in entries]
        evidence = [context.evidence(item.kind, item.name, item.path) for item in listed]
        evidence += map(context.server_evidence, servers)
        used = any(map(context.is_needed, known)) or any(context.server_calls(entry.name) for entry in entries)
        if evidence and all(one.enough for one in evidence) and not used and not context.sources.works_unseen(plugin):
            names = [item.name for item in listed] + [server.name for server in servers]
            yield context.setting_finding(
                plugin,
                sum(map(context.price, listed)) + context.prices.servers(servers, context.servers),
                f"Nothing of it was used in {min(evidence)}: {first_few(names)}.",
                context.sources.plugin_off(plugin),
                "Disable it in the client.",
            )
