"""A lane in Gemini CLI. Tools go by `--admin-policy`, since `--policy` would replace the user's policies."""

from pathlib import Path

import tomlkit

from tooltare.clients.gemini.setup import managed_folder
from tooltare.clients.launch.known import ClientLaunchBuilder
from tooltare.clients.launch.trim import LaneFilter, ServerCuts, removed_builtins
from tooltare.jsondata import JsonObject, strings_at
from tooltare.tools.names import RESERVED_SERVER

ALLOWED = "--allowed-mcp-server-names"
OWN_HOME = "home/.gemini"
BUILTINS = {
    "files": ("read_file", "read_many_files", "write_file", "replace", "glob", "grep_search", "list_directory"),
    "shell": ("run_shell_command", "list_background_processes", "read_background_output"),
    "web": ("google_web_search", "web_fetch"),
    "agents": ("invoke_agent",),
    "planning": ("enter_plan_mode", "write_todos", "update_topic", "ask_user"),
}
_TOP_PRIORITY = 999


def apply(draft: ClientLaunchBuilder, trim: LaneFilter) -> None:
    removed = [] if trim.builtins is None else removed_builtins(trim.builtins, BUILTINS)
    rules: list[JsonObject] = [{"toolName": removed}] if removed else []
    if "invoke_agent" in removed:
        draft.add({"experimental": {"enableAgents": False}})
    _servers(draft, trim.servers)
    rules += [{"mcpName": kept.entry.name, "toolName": kept.removed} for kept in trim.servers.kept if kept.removed]
    if rules:
        _deny(draft, rules)
    if trim.skills == ():
        draft.add({"skills": {"enabled": False}})
    else:
        draft.extend(("skills", "disabled"), trim.other_skills)
    draft.note_bundled_skills(trim)
    if trim.instructions is not None:
        name = (strings_at(draft.setup.settings, "context", "fileName") or ["GEMINI.md"])[0]
        draft.write_text(f"{OWN_HOME}/{Path(name).name}", trim.instructions)
        draft.notes.append("The lane's instructions replace your global GEMINI.md; Gemini CLI can't drop a project's.")


def _servers(draft: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    """Servers are excluded one by one. A list of allowed servers would also let their tools run unasked."""
    draft.extend(("mcp", "excluded"), [entry.name for entry in cuts.dropped])
    if cuts.gateway:
        draft.add({"mcpServers": {RESERVED_SERVER: cuts.gateway}})
    if own := draft.flags.items(ALLOWED):  # the user's flag hides `mcp.excluded`, and an empty one allows all
        left = [name for name in own if name not in (entry.name for entry in cuts.dropped)]
        draft.flags.cut(ALLOWED)
        draft.flags.prepend(*(f"{ALLOWED}={name}" for name in left or ["(none)"]))


def _deny(draft: ClientLaunchBuilder, rules: list[JsonObject]) -> None:
    policy = {"rule": [rule | {"decision": "deny", "priority": _TOP_PRIORITY} for rule in rules]}
    file = draft.write_text("lane.toml", tomlkit.dumps(policy))
    if any(managed_folder().glob("policies/*.toml")):
        draft.notes.append("An administrator has installed policies, so Gemini CLI ignores cuts to single tools.")
    # The flag takes the place of the setting.
    places = [] if draft.flags.has("--admin-policy") else strings_at(draft.setup.settings, "adminPolicyPaths")
    draft.flags.prepend(*(f"--admin-policy={place}" for place in (*places, file)))
