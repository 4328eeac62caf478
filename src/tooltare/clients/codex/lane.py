"""A lane in Codex."""

import sys

from tooltare.clients.launch.known import ClientLaunchBuilder, nested
from tooltare.clients.launch.trim import LaneFilter, ServerCuts, removed_builtins
from tooltare.jsondata import strings_at
from tooltare.tools.names import RESERVED_SERVER

BUILTINS = {
    "files": ("view_image",),
    "shell": ("exec_command",),
    "web": ("web_search",),
    "agents": ("spawn_agent",),
    "planning": ("update_plan", "create_goal"),
}
# The settings that take each of them away.
_SWITCHES: dict[str, dict[str, object]] = {
    "view_image": {"features.view_image": False},
    "exec_command": {"features.shell_tool": False},
    "web_search": {"web_search": "disabled"},
    "spawn_agent": {"features.multi_agent": False, "agents.enabled": False},
    "update_plan": {"tools.update_plan.enabled": False},
    "create_goal": {"features.goals": False},
    "image_generation": {"features.image_generation": False},
}
# The text travels on the command line. On Windows that passes npm's batch file, which takes 8,191 characters in all.
MAX_INSTRUCTION_CHARS = 5000 if sys.platform == "win32" else 24_000


def apply(draft: ClientLaunchBuilder, trim: LaneFilter) -> None:
    model = draft.flags.last("-m", "--model") or str((draft.setup.settings | draft.overlay).get("model", "gpt-"))
    if model.startswith("gpt-") and "gpt-oss" not in model and not draft.flags.has("--oss"):
        draft.notes.append("On its own models Codex already defers MCP tools, so a lane saves little.")
    _servers(draft, trim.servers)
    if trim.builtins is not None:
        for name in removed_builtins(trim.builtins, BUILTINS | {"image_generation": ("image_generation",)}):
            for path, value in _SWITCHES[name].items():
                draft.add(nested(path.split("."), value))
        draft.notes.append("Codex can't drop its tools for patches, for asking you and for MCP resources.")
    if trim.skills == ():
        draft.add({"skills": {"include_instructions": False}})
    else:
        draft.extend(("skills", "config"), [{"name": name, "enabled": False} for name in trim.other_skills])
    draft.note_bundled_skills(trim)
    if trim.instructions is not None:
        _instructions(draft, trim.instructions)


def _servers(draft: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    draft.add({"mcp_servers": {entry.name: {"enabled": False} for entry in cuts.dropped}})
    draft.add({"mcp_servers": {kept.entry.name: {"enabled_tools": kept.tools} for kept in cuts.kept if kept.removed}})
    if not cuts.may_want("codex_apps"):
        draft.add({"features": {"apps": False}})
    if cuts.gateway:
        draft.add({"mcp_servers": {RESERVED_SERVER: cuts.gateway}})


def _instructions(draft: ClientLaunchBuilder, text: str) -> None:
    whole = "\n\n".join([*strings_at(draft.setup.settings, "developer_instructions"), text])
    if len(whole) > MAX_INSTRUCTION_CHARS:
        draft.notes.append(
            f"Codex takes at most {MAX_INSTRUCTION_CHARS:,} characters of instructions, so AGENTS.md stays."
        )
        return
    draft.add({"project_doc_max_bytes": 0, "developer_instructions": whole})
    draft.notes.append("Codex keeps your global AGENTS.md beside the lane's instructions.")
