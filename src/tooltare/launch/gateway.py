"""The gateway of a lane: one of its own that lasts for the session, or the one that is installed."""

import os
from collections.abc import Sequence
from dataclasses import replace as with_fields

import msgspec
import tomlkit
from msgspec.structs import replace

from tooltare.clients.config.model import ServerEntry
from tooltare.clients.config.protection import denied
from tooltare.clients.launch.base import COMMAND, ClientLaunchBuilder
from tooltare.config.guard import DENY_VARIABLE, isolated, moved_by_install, refused
from tooltare.config.variables import referenced
from tooltare.jsondata import JsonObject
from tooltare.launch.gateway_entry import gateway_entry
from tooltare.launch.servers import Candidate
from tooltare.settings import HttpSettings, Settings
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.rules import union

# What the gateway needs of our environment, from a client that passes on only the variables that an entry names.
_NEEDED = ("TOOLTARE", "HF_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def temporary_gateway(
    draft: ClientLaunchBuilder, settings: Settings, lane: str, served: Sequence[Candidate], *, searching: bool
) -> JsonObject:
    """Its entry. It reads a config that has only the servers it may serve, so nothing can reach the others."""
    setup = draft.config
    servers = {c.name: replace(c.server, project=None) for c in served if c.server}
    entries = {c.name: c.entry for c in served if c.entry}
    moved = moved_by_install(setup.client) | {name: entry.name for name, entry in entries.items()}
    filters = (patterns for name, entry in entries.items() for patterns in denied(setup, entry, name))
    own = replace(
        settings,
        servers=isolated(servers, setup),
        deny=union(settings.deny, refused(servers, setup, moved), *filters),
        pin=union(settings.pin, (f"{name}.*" for name, entry in entries.items() if entry.pinned)),
        lanes={lane: settings.lanes[lane]},
        http=HttpSettings(),
    )
    file = draft.write_text("gateway.toml", tomlkit.dumps(msgspec.to_builtins(own)))
    variables = {variable for server in servers.values() for variable in referenced(server)}
    variables |= {variable for variable in os.environ | draft.variables if variable.upper().startswith(_NEEDED)}
    asked_as = f"{setup.format.prefix(RESERVED_SERVER)}*"
    draft.notes.append(f"Behind the gateway (to the client's rules, {asked_as}): {', '.join(servers)}.")
    arguments = ["--config", str(file), "--lane", lane]
    return gateway_entry(setup, arguments, variables, always_load=searching, replaces=entries.values())


def brief_installed(draft: ClientLaunchBuilder, settings: Settings, installed: Sequence[ServerEntry]) -> None:
    """It reads the lane's name from its environment and the client's rules from their files, but can't see flags."""
    words = {word for entry in installed if entry.server for word in entry.server.args}
    if fixed := [flag for flag in ("--lane", "--mode") if flag in words]:
        draft.notes.append(f"The installed gateway keeps the {' and '.join(fixed)} that it was installed with.")
    # A flag that only may bring a rule is no reason to refuse every tool.
    rules = tuple(rule for rule in draft.config.rules if (rule.effect, rule.file) != ("conditional", COMMAND))
    setup = with_fields(draft.config, rules=rules)
    if patterns := refused(settings.servers, setup, moved_by_install(setup.client)):
        draft.variables[DENY_VARIABLE] = "\n".join(patterns)
