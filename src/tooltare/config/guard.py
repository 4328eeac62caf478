"""What one client's gateway must not reach.

This is worked out each time the gateway starts, so it covers rules that were written after `install`, rules of
projects that `install` never saw, and servers that were imported later from other clients.
"""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from tooltare.clients.base import Client
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import patterns, protecting_rule, silenced_by_gateway
from tooltare.clients.config.reader import read_config
from tooltare.clients.registry import NAMES
from tooltare.config.identity import same_server, same_target
from tooltare.config.variables import referenced
from tooltare.edits.steps import installs, read_steps
from tooltare.errors import TooltareError
from tooltare.settings import Server, Settings
from tooltare.tools.names import identifier
from tooltare.tools.rules import union

logger = logging.getLogger(__name__)

# `run` tells an installed gateway of the rules on the client's command line, which are in no file: a pattern a line.
DENY_VARIABLE = "TOOLTARE_DENY"
_CLASH_SUFFIX = re.compile(rf"-(?:{'|'.join(NAMES)})(?:-\d+)?$")


def guarded(settings: Settings, client: Client, folder: Path) -> Settings:
    """The settings for a gateway that is installed in `client`, with that client's rules added to `deny`."""
    config = readable(read_config(client, folder))
    moved = moved_by_install(client)
    for name in moved.keys() & settings.servers.keys():
        if rule := protecting_rule(config, moved[name], ()):
            logger.warning("%s can't see calls to %s behind the gateway, so those it matches are refused.", rule, name)
    for clause in config.opaque if moved else ():
        logger.warning("Any rule for single tools goes silent behind the gateway: %s.", clause)
    servers, from_run = settings.servers, os.environ.get(DENY_VARIABLE, "").splitlines()
    deny = union(
        settings.deny,
        in_place(servers, config, config.entries, moved),
        misnamed(servers, moved),
        refused(servers, config, moved),
        denied_since_install(settings, config, moved),
        from_run,
    )
    return replace(settings, deny=deny, servers=isolated(servers, config))


def isolated(servers: Mapping[str, Server], config: ClientConfig) -> dict[str, Server]:
    """The gateway gets every server's variables. Hide them from other servers where the client did so."""
    gateways = (entry.server for entry in config.entries if entry.is_gateway and entry.server)
    given = {name for server in (*servers.values(), *gateways) for name in referenced(server)}
    private = {name for name in given if re.match(config.format.withholds, name)}
    return {
        name: replace(server, unset_env=(*server.unset_env, *sorted(private - referenced(server))))
        for name, server in servers.items()
    }


def readable(config: ClientConfig) -> ClientConfig:
    """Raise if a file that may hold rules could not be read."""
    if config.unreadable_rules:
        raise TooltareError(
            f"{config.unreadable_rules[0]} It may hold rules of {config.client.title}'s, so mend it first."
        )
    return config


def moved_by_install(client: Client) -> dict[str, str]:
    """The servers that left a client's own entries, each with the name that it had there."""
    return {name: own for step in installs(client.name, read_steps()) for name, own in (step.moved or {}).items()}


def refused(servers: Mapping[str, Server], config: ClientConfig, moved: Mapping[str, str]) -> tuple[str, ...]:
    """The tools that the client denies, and those that an ask rule or a hook would match, listed today or not."""
    rules = [*(rule for rule in config.rules if rule.effect == "deny"), *silenced_by_gateway(config)]
    matched = (
        patterns(rule, own, name, config.format)
        for name in servers
        for own in names_in_client(name, servers, moved)
        for rule in rules
    )
    return union(*filter(None, matched))


def in_place(
    servers: Mapping[str, Server], config: ClientConfig, staying: Iterable[ServerEntry], moved: Mapping[str, str]
) -> list[str]:
    """The servers for which the client still has an entry, in use or switched off."""
    entries = [entry for entry in staying if not entry.is_gateway and config.format.loads(entry)]

    def has(entry: ServerEntry, name: str, server: Server) -> bool:
        named = entry.name in names_in_client(name, servers, moved)
        if name in moved:  # only an entry that has taken its place
            return entry.enabled and (named or bool(entry.server and same_server(server, entry.server)))
        return named or bool(entry.server and same_target(server, entry.server))

    return [name for name, server in servers.items() if any(has(entry, name, server) for entry in entries)]


def misnamed(servers: Mapping[str, Server], moved: Mapping[str, str]) -> list[str]:
    """The servers whose name, in this client, meant another server that is now served under a different name.

    A call to `db` that was meant for staging must not reach another client's `db`, which may be production.
    """
    old_names = {identifier(own) for name, own in moved.items() if name in servers}
    return [name for name in servers if name not in moved and identifier(name) in old_names]


def denied_since_install(settings: Settings, config: ClientConfig, moved: Mapping[str, str]) -> tuple[str, ...]:
    """The denies of moved servers that the client's own rules don't show, also for other copies of the same program.

    An entry's own filters are kept only in `deny`. The tools that the client hid in its dry run are kept only in the
    `--deny` options of its gateway's entry.
    """
    servers = settings.servers
    gateways = (entry for entry in config.entries if entry.is_gateway and entry.scope == "user")
    on_entry = [value for entry in gateways for flag, value in entry.serve_options if flag == "--deny"]
    lists = []
    for name in sorted(servers.keys() & moved.keys()):
        copies = [other for other in servers if other not in moved and same_target(servers[other], servers[name])]
        for deny, target in (*product([settings.deny], copies), *product([on_entry], [name, *copies])):
            about_it = (pattern for pattern in deny if pattern.removeprefix("!").startswith(f"{name}."))
            renamed = [pattern.replace(name, target, 1) for pattern in about_it]
            lists += [renamed] if any(not pattern.startswith("!") for pattern in renamed) else []
    return union(*lists)


def names_in_client(name: str, servers: Mapping[str, Server], moved: Mapping[str, str]) -> list[str]:
    """What a client's rules may call a server.

    One that the client never had also answers to its name before a clash, and to those of the client's own copies of
    the same program, since it would otherwise be a way round their rules.
    """
    if name in moved:
        return [moved[name]]
    copies = (own for other, own in moved.items() if other in servers and same_target(servers[other], servers[name]))
    return list(dict.fromkeys((name, _CLASH_SUFFIX.sub("", name), *copies)))
