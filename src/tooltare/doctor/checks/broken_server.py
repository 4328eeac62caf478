"""Servers that don't start."""

from collections.abc import Iterator

from tooltare.doctor.context import CheckContext, ServerCheckContext
from tooltare.doctor.finding import Finding, display_path
from tooltare.doctor.servers import ListedServer
from tooltare.history.tally import plain_name


def find(context: ServerCheckContext) -> Iterator[Finding]:
    for server in context.servers:
        if server.error and not _fails_only_for_tooltare(context, server):
            reason = f"It {server.error.rstrip('.')}."
            if failed := sum(server.name in session.broken for session in context.use.sessions):
                reason += f" The client could not start it in {failed} of {len(context.use.sessions)} sessions."
            yield Finding(server.name, 0, reason, f"Repair or remove its entry in {display_path(server.entry.file)}.")


def _fails_only_for_tooltare(context: ServerCheckContext, server: ListedServer) -> bool:
    """The client holds its own logins, and may be started with variables that this shell lacks."""
    if not isinstance(context, CheckContext):
        return False
    latest = context.use.latest
    worked = latest is not None and plain_name(server.name) in map(plain_name, latest.offered.get("server", ()))
    return "login" in str(server.error) or (worked and "is not set" in str(server.error))
