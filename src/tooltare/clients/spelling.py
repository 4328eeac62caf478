"""Finding a server's name in the name under which a client sends one of its tools."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

type Owner = tuple[str, str]  # an MCP server, and its own name for a tool

_VERBS = frozenset({"get", "list", "search", "read", "create", "add", "update", "set", "delete", "run", "query"})


def by_prefix(name: str, separator: str, servers: Collection[str]) -> Owner | None:
    """Split a name after the longest known server that starts it."""
    starting = [server for server in servers if _plain(name).startswith(_plain(server) + separator)]
    server = max(starting, key=lambda server: (len(server), name.startswith(server), server), default=None)
    return None if server is None else (server, name[len(server) + len(separator) :])


def spelled(server: str, servers: Collection[str]) -> str:
    """A server's name as the user wrote it, given the form in which a client sends it."""
    return server if server in servers else min((s for s in servers if _plain(s) == _plain(server)), default=server)


def pattern_of(server: str) -> str:
    """A pattern for any spelling of a server's name."""
    return _plain(server).replace("_", r"[^A-Za-z0-9\n]")


def guess_servers(names: Iterable[str]) -> set[str]:
    """The likeliest servers behind names of the form `server_tool`, where either half can hold `_`."""
    groups: dict[str, list[list[str]]] = defaultdict(list)
    for name in names:
        first, *rest = name.split("_")
        if rest:
            groups[first].append(rest)
    return {_extended(first, tools) for first, tools in groups.items()}


def _extended(server: str, tools: list[list[str]]) -> str:
    """A word that all of a server's tools start with is part of its name, unless it reads as part of theirs."""
    while len(tools) > 1 and len({words[0] for words in tools}) == 1:
        word = tools[0][0]
        if word in _VERBS or word in server or not all(re.search("[-_]", "_".join(words[1:])) for words in tools):
            break
        server, tools = f"{server}_{word}", [words[1:] for words in tools]
    return server


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)
