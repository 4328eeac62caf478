"""Whether a server can move behind the gateway. `audit`, `import`, `install` and `run` all ask here.

Each function returns the reason why a server must stay on its own entry, as a clause for the user, or an empty string
if it can move. `run` moves servers for one session and edits no file. `install` takes their entries out of the client's
files for good, so it has more reasons to leave one: `reasons_to_stay` adds those, and `audit` predicts it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from tooltare import paths
from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import blocking_gateway, protecting_rule
from tooltare.config.guard import moved_by_install
from tooltare.config.identity import are_duplicates, same_server
from tooltare.config.load import applies
from tooltare.config.trust import may_start
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.git import is_tracked, repository_roots
from tooltare.settings import Server


def entry_obstacle(entry: ServerEntry) -> str:
    """What rules an entry out before its server is started."""
    if not entry.enabled:
        return "it is switched off"
    return entry.obstacle or ("" if may_start(entry) else f"{entry.file} is not trusted (see `tooltare trust`)")


def session_obstacle(
    config: ClientConfig, server: ServerEntry | str, probe: ProbeResult | None, tools: Collection[str] | None
) -> str:
    """Why a server can't move even for one session. A name stands for a server that only `tooltare.toml` has.

    `tools` are those that would move. When they are not known, any rule that could match one keeps the server.
    """
    name, obstacle = (server, "") if isinstance(server, str) else (server.name, entry_obstacle(server))
    if obstacle:
        return obstacle
    if probe and probe.error:
        return f"through the gateway it {failure(probe)}"
    if reason := _unread_rules(config, has_entry=not isinstance(server, str)):
        return reason
    if rule := blocking_gateway(config):
        return f"the gateway would be shut out by {rule}"
    definitions = probe.listing.tools if probe and probe.listing else ()
    for tool in (str(definition.get("name")) for definition in definitions if config.client.always_asks(definition)):
        if tools is None or tool in tools:
            return f"{config.client.title} asks before each call to its tool {tool}, and would not behind the gateway"
    return _silenced_rule(config, name, tools)


def reasons_to_stay(
    config: ClientConfig,
    other_projects: Sequence[ClientConfig],
    entries: Iterable[tuple[ServerEntry, ProbeResult | None]],
    imported: Mapping[str, Server],
) -> list[str]:
    """For each entry, why `install` leaves it in place. `imported` are the servers of the user's `tooltare.toml`."""
    moved = moved_by_install(config.client)
    reasons = [
        (
            entry,
            session_obstacle(config, entry, probe, tool_names(probe))
            or _other_projects_obstacle(entry, other_projects, tool_names(probe))
            or _file_obstacle(entry, config)
            or _settings_obstacle(entry, config, imported, moved),
        )
        for entry, probe in entries
    ]
    staying = [(entry.name, entry.server) for entry, reason in reasons if reason and entry.enabled and entry.server]

    def duplicate_stays(server: Server | None) -> str:
        """The gateway's copy would be a way round whatever keeps the other entry in place."""
        name = next((name for name, other in staying if server and are_duplicates(server, other)), None)
        return "" if name is None else f"it is the same server as {name}"

    return [reason or duplicate_stays(entry.server) for entry, reason in reasons]


def tool_names(probe: ProbeResult | None) -> list[str]:
    return [str(tool.get("name")) for tool in probe.listing.tools] if probe and probe.listing else []


def failure(probe: ProbeResult) -> str:
    """Why a server could not be listed, without its own output, which may repeat its credentials."""
    return (probe.error or "").partition("\n")[0].removesuffix(" Its stderr ends:").rstrip(".")


def _unread_rules(config: ClientConfig, *, has_entry: bool = True) -> str:
    """A program's rules can be lost only for a server that the client has, and that the program has been seeing."""
    if config.unreadable_rules:
        return f"a file that may hold rules for it can't be read: {config.unreadable_rules[0].rstrip('.')}"
    return f"tooltare can't tell which rules apply to it: {config.opaque[0]}" if config.opaque and has_entry else ""


def _silenced_rule(config: ClientConfig, name: str, tools: Collection[str] | None) -> str:
    rule = protecting_rule(config, name, tools)
    return f"{rule} would stop working behind the gateway" if rule else ""


def _other_projects_obstacle(entry: ServerEntry, projects: Sequence[ClientConfig], tools: Collection[str]) -> str:
    """A user's entry applies in every project, so each project's rules and entries count."""
    for project in projects if entry.scope == "user" else ():
        if reason := _unread_rules(project) or _silenced_rule(project, entry.name, tools):
            return reason
        for other in (other for other in project.entries if other.name == entry.name):
            itself = (other.file, other.keys) == (entry.file, entry.keys)
            if not other.enabled if itself else project.format.merges:
                return f"the project {project.folder} switches it off or amends it"
    return ""


def _file_obstacle(entry: ServerEntry, config: ClientConfig) -> str:
    """Taking the entry out of its file would change what another entry means, here or for someone else."""
    if other := next((other for other in config.entries if other.name == entry.name and other is not entry), None):
        return f"{other.file} has another entry of this name"
    if entry.scope == "local" and any((root / ".git/worktrees").is_dir() for root in repository_roots(config.folder)):
        return "the repository's other worktrees use it too"
    if entry.scope == "project" and is_tracked(entry.file):
        return f"{entry.file} is in Git, so other people use it"
    return f"it is set in {entry.file}, which is not a file" if entry.scope == "named" else ""


def _settings_obstacle(
    entry: ServerEntry, config: ClientConfig, imported: Mapping[str, Server], moved: Mapping[str, str]
) -> str:
    copies = [name for name, server in imported.items() if entry.server and same_server(server, entry.server)]
    served = {name for name, server in imported.items() if applies(server, config.folder)}
    if any(own_name == entry.name and name in served - {*copies} for name, own_name in moved.items()):
        return "it takes the place of a server of this name that is behind the gateway"
    if copies and (entry.name if entry.name in copies else copies[0]) not in served:
        return f"it is switched off in {paths.config_file()}"
    return ""
