"""The gateway's entry in a client's format, and the gateway that serves a lane: a temporary or the installed one."""

import os
import shutil
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace as with_fields

import msgspec
import tomlkit
from msgspec.structs import replace

from tooltare import paths
from tooltare.clients.base import TerminalClient
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import denied
from tooltare.clients.launch.base import COMMAND, ClientLaunchBuilder
from tooltare.clients.registry import all_clients
from tooltare.config.guard import DENY_VARIABLE, denied_since_install, isolated, moved_by_install, refused
from tooltare.config.variables import referenced
from tooltare.jsondata import JsonObject
from tooltare.processes import workers
from tooltare.settings import HttpSettings, Mode, Server, Settings, StoreSettings
from tooltare.tools.names import RESERVED_SERVER
from tooltare.tools.rules import union

# These say where tooltare's files are, and a client may start the gateway without them.
_FOLDER_VARIABLES = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
# Up to this size, a search and its answer before each new tool cost about what they save.
SMALL_TOOLS = 25
SMALL_TOKENS = 5000
CUT_SHARE = 0.9  # of the client's own cut, which leaves room for the note on how to read the rest


def _command() -> list[str]:
    """This installation, by absolute path, since a desktop client's PATH is not the shell's."""
    script = shutil.which(os.path.join(sysconfig.get_path("scripts"), "tooltare"))  # noqa: PTH118
    return [script] if script else workers.command("tooltare")


def gateway_entry(
    config: ClientConfig,
    serve_args: Sequence[str],
    variables: Iterable[str],
    *,
    always_load: bool,
    replaces: Iterable[ServerEntry],
) -> JsonObject:
    """`variables` are passed on by name. The entry gets the longest timeouts of those that it `replaces`."""
    command, *args = _command()
    places = [*_FOLDER_VARIABLES, *(client.home_variable for client in all_clients() if client.home_variable)]
    env = {name: os.environ[name] for name in places if os.environ.get(name)}
    if os.environ.get("TOOLTARE_HOME"):
        env = {"TOOLTARE_HOME": str(paths.config_file().parent)} | {n: v for n, v in env.items() if "XDG" not in n}
    cut = ["--max-chars", str(int(config.format.output_cut * CUT_SHARE))] if config.format.output_cut else []
    plain: JsonObject = {"command": command, "args": [*args, "serve", *serve_args, *cut]} | (
        {"env": env} if env else {}
    )
    entry: JsonObject = config.format.write(plain, sorted(set(variables) - env.keys())) | dict(
        config.format.gateway_keys
    )
    for raw in (replaced.raw for replaced in replaces):
        for key in config.format.timeout_keys:
            if isinstance(raw.get(key), int | float):
                entry[key] = max(raw[key], entry.get(key, 0))
    return entry | dict(config.format.always_load if always_load else {})


# What the gateway needs of our environment, from a client that passes on only the variables that an entry names.
_NEEDED_VARIABLES = ("TOOLTARE", "HF_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def temporary_gateway(
    builder: ClientLaunchBuilder,
    settings: Settings,
    lane: str,
    servers: Mapping[str, Server],
    entries: Mapping[str, ServerEntry],
    *,
    searching: bool,
) -> JsonObject:
    """The entry of a gateway for this session. Its config holds only `servers`, so it can't reach any other.

    `entries` are the client's own entries for those that it has.
    """
    config = builder.config
    servers = {name: replace(server, project=None) for name, server in servers.items()}
    moved = moved_by_install(config.client) | {name: entry.name for name, entry in entries.items()}
    filters = (patterns for name, entry in entries.items() for patterns in denied(config, entry, name))
    since_install = denied_since_install(settings, config, moved_by_install(config.client))
    own = replace(
        settings,
        servers=isolated(servers, config),
        deny=union(settings.deny, refused(servers, config, moved), since_install, *filters),
        pin=union(settings.pin, (f"{name}.*" for name, entry in entries.items() if entry.pinned)),
        lanes={lane: settings.lanes[lane]},
        http=HttpSettings(),
        store=StoreSettings(),
    )
    file = builder.write_text("gateway.toml", tomlkit.dumps(msgspec.to_builtins(own)))
    variables = {variable for server in servers.values() for variable in referenced(server)}
    variables |= {
        variable for variable in os.environ | builder.variables if variable.upper().startswith(_NEEDED_VARIABLES)
    }
    asked_as = f"{config.format.prefix(RESERVED_SERVER)}*"
    builder.notes.append(f"Behind the gateway (to the client's rules, {asked_as}): {', '.join(servers)}.")
    arguments = ["--config", str(file), "--lane", lane]
    return gateway_entry(config, arguments, variables, always_load=searching, replaces=entries.values())


def inform_installed_gateway(
    builder: ClientLaunchBuilder, settings: Settings, installed: Sequence[ServerEntry]
) -> None:
    """Pass on the rules that the client's flags add. The gateway reads the lane and the client's files by itself."""
    words = {word for entry in installed if entry.server for word in entry.server.args}
    if fixed := [flag for flag in ("--lane", "--mode") if flag in words]:
        builder.notes.append(f"The installed gateway keeps the {' and '.join(fixed)} that it was installed with.")
    # A flag that might bring a rule, such as one that loads a plugin, is no reason to refuse every tool.
    rules = tuple(rule for rule in builder.config.rules if (rule.effect, rule.file) != ("conditional", COMMAND))
    config = with_fields(builder.config, rules=rules)
    if patterns := refused(settings.servers, config, moved_by_install(config.client)):
        builder.variables[DENY_VARIABLE] = "\n".join(patterns)


def unattended_advice(config: ClientConfig, flags: Sequence[str] = ()) -> str:
    """The flag that search mode needs in a headless run. Empty if the user has a rule for the gateway's tools."""
    client, prefix = config.client, config.format.prefix(RESERVED_SERVER).rstrip("_")
    flag = client.unattended_flag if isinstance(client, TerminalClient) else None
    if not flag or prefix in repr((flags, config.settings.get("permissions"), config.settings.get("tools"))):
        return ""
    return f"With nobody to ask, {client.title} refuses the gateway's tools. To let it search and read, add `{flag}`."


def default_mode(tools: int, tokens: int) -> Mode:
    """For a set of tools of this size, with `tokens` for all their definitions."""
    return "direct" if tools <= SMALL_TOOLS and tokens <= SMALL_TOKENS else "search"
