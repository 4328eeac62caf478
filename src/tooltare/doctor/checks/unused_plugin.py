"""Plugins of which no skill, agent or server is used."""

from collections.abc import Iterator

from tooltare.doctor.exam import Exam
from tooltare.doctor.finding import Finding, some


def find(exam: Exam) -> Iterator[Finding]:
    for plugin, root in exam.setup.plugins.items():
        known = [item for item in exam.known if item.plugin == plugin]
        listed = [item for item in known if item in exam.listed]
        entries = [entry for entry in exam.setup.active if entry.file.is_relative_to(root)]
        servers = [server for server in exam.servers if server.entry in entries]
        evidence = [exam.evidence(item.kind, item.name, item.path) for item in listed]
        evidence += map(exam.server_evidence, servers)
        used = (
            not all(map(exam.is_unused, listed))
            or any(exam.use.typings(item.name) or item.last_used > exam.since for item in known)
            or any(exam.use.server_calls(entry.name) for entry in entries)
        )
        if evidence and all(one.enough for one in evidence) and not used and not exam.context.works_unseen(plugin):
            least = min(evidence, key=lambda one: one.sessions)
            yield exam.switching(
                plugin,
                sum(map(exam.price, listed)) + sum(map(exam.prices.server, servers)),
                f"Nothing of it was used in {least}: {some([i.name for i in listed] + [s.name for s in servers])}.",
                exam.context.plugin_off(plugin),
                "Disable it in the client.",
            )
