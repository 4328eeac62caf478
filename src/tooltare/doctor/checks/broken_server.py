"""Servers that don't start."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext
from tooltare.doctor.finding import Finding, shown
from tooltare.doctor.servers import GATEWAY, Served
from tooltare.history.tally import plain_name


def find(exam: CheckContext) -> Iterator[Finding]:
    for server in exam.servers:
        if server.error and not _only_for_us(exam, server):
            said = f"It {server.error.rstrip('.')}."
            if failed := sum(server.name in session.broken for session in exam.use.sessions):
                said += f" The client could not start it in {failed} of {len(exam.use.sessions)} sessions."
            yield Finding(server.name, 0, said, f"Repair or remove its entry in {shown(server.entry.file)}.")


def _only_for_us(exam: CheckContext, server: Served) -> bool:
    """The client holds its own logins, and may be started with variables that this shell lacks."""
    if exam.setup.client == GATEWAY:
        return False
    latest = exam.use.latest
    worked = latest is not None and plain_name(server.name) in map(plain_name, latest.offered.get("server", ()))
    return "login" in str(server.error) or (worked and "is not set" in str(server.error))
