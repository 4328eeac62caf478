"""The one place that decides whether two entries are the same server."""

import os

from msgspec.structs import replace

from tooltare.config.variables import expand_server
from tooltare.errors import TooltareError
from tooltare.settings import Server


def same_server(kept: Server, other: Server) -> bool:
    """Whether `kept` can replace `other`: it starts the same thing with the same credentials, wherever `other` applies.

    The order matters, since a user's entry can replace one project's copy of it, but not the reverse.
    """
    if kept.project is None:
        other = replace(other, project=None, cwd=None if other.cwd == other.project else other.cwd)
    if _identity(kept) == _identity(other):
        return True
    try:  # the user may have put a reference in place of a secret that was imported as it stood
        return _identity(expand_server(kept, os.environ)) == _identity(other)
    except TooltareError:
        return False


def are_duplicates(one: Server, other: Server) -> bool:
    """Whether a client that has both entries has the same server twice."""
    return same_server(one, other) or same_server(other, one)


def same_target(one: Server, other: Server) -> bool:
    """Whether both name the same program or address, and so have the same tools. Their credentials may differ."""
    return _target(one) == _target(other)


def _target(server: Server) -> object:
    return server.command, server.args, (server.url or "").rstrip("/")


def _identity(server: Server) -> str:
    tables = sorted(server.env.items()), sorted(server.headers.items())
    fields = server.command, server.args, server.cwd, server.url, server.oauth, server.project, tables
    return repr(fields).replace(":-}", "}")
