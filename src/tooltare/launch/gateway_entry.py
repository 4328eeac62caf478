"""The gateway's own entry, in a client's format."""

import os
import shutil
import sysconfig
from collections.abc import Iterable, Sequence

from tooltare import paths
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.registry import all_clients
from tooltare.jsondata import JsonObject
from tooltare.processes import workers

# They say where our own files are, and a client may start the gateway without them.
_PLACES = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
CUT_SHARE = 0.9  # of the client's own cut, which leaves room for the note on how to read the rest


def _command() -> list[str]:
    """This installation, by absolute path, since a desktop client's PATH is not the shell's."""
    script = shutil.which(os.path.join(sysconfig.get_path("scripts"), "tooltare"))  # noqa: PTH118
    return [script] if script else workers.command("tooltare")


def gateway_entry(
    setup: ClientConfig,
    serve_args: Sequence[str],
    variables: Iterable[str],
    *,
    always_load: bool,
    replaces: Iterable[ServerEntry],
) -> JsonObject:
    """`variables` are passed on by name. The entry gets the longest timeouts of those that it `replaces`."""
    dialect = setup.format
    command, *args = _command()
    places = [*_PLACES, *(client.home_variable for client in all_clients() if client.home_variable)]
    env = {name: os.environ[name] for name in places if os.environ.get(name)}
    if os.environ.get("TOOLTARE_HOME"):
        env = {"TOOLTARE_HOME": str(paths.config_file().parent)} | {n: v for n, v in env.items() if "XDG" not in n}
    cut = ["--max-chars", str(int(dialect.output_cut * CUT_SHARE))] if dialect.output_cut else []
    plain: JsonObject = {"command": command, "args": [*args, "serve", *serve_args, *cut]} | (
        {"env": env} if env else {}
    )
    entry: JsonObject = dialect.write(plain, sorted(set(variables) - env.keys())) | dict(dialect.gateway_keys)
    for raw in (replaced.raw for replaced in replaces):
        for key in dialect.timeout_keys:
            if isinstance(raw.get(key), int | float):
                entry[key] = max(raw[key], entry.get(key, 0))
    return entry | dict(dialect.always_load if always_load else {})
