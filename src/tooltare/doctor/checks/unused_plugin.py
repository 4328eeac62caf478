"""Plugins of which no skill, agent or server is used."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, some


def find(exam: CheckContext) -> Iterator[Finding]:
    for plugin, root in exam.setup.plugins.items():
        known = [item for item in exam.known if item.plugin == plugin]
        listed = [item for item in exam.listed if item.plugin == plugin]
        entries = [entry for entry in exam.setup.active if entry.file.is_relative_to(root)]
        servers = [server for server in exam.servers if server.entry in entries]
        evidence = [exam.evidence(item.kind, item.name, item.path) for item in listed]
        evidence += map(exam.server_evidence, servers)
        used = any(map(exam.is_needed, known)) or any(exam.server_calls(entry.name) for entry in entries)
        if evidence and all(one.enough for one in evidence) and not used and not exam.context.works_unseen(plugin):
            names = [item.name for item in listed] + [server.name for server in servers]
            yield exam.switching(
                plugin,
                sum(map(exam.price, listed)) + exam.prices.servers(servers, exam.servers),
                f"Nothing of it was used in {min(evidence)}: {some(names)}.",
                exam.context.plugin_off(plugin),
                "Disable it in the client.",
            )
