"""Applying a lane to a launch of Claude Code, with its own flags and settings.

A lane leaves each server's entry where it is, so the approvals, logins and rules for that server still apply.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.clients.claude_code import DENIABLE_NAME, home
from tooltare.clients.claude_code.plugin_skills import cut_plugin_skills
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.clients.launch.lane_filter import LaneFilter, ServerCuts, kept_builtins
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.jsondata import strings_at
from tooltare.tools.names import RESERVED_SERVER

if TYPE_CHECKING:
    from tooltare.clients.claude_code.launch import ClaudeCodeLaunchBuilder


def cut_to_lane(builder: "ClaudeCodeLaunchBuilder", lane: LaneFilter) -> None:
    _cut_servers(builder, lane.servers)
    # Its bundled skills are among its built-ins. With them gone and none of the user's, the Skill tool has no use.
    if lane.skills is None and lane.builtins is not None and not {"Skill", "Workflow"} & set(lane.builtins):
        builder.notes.append('`builtins` cuts Claude Code\'s bundled skills, not yours. `skills = ["*"]` keeps them.')
        builder.add({"disableBundledSkills": True})
        if not (lane.has_skills or builder.flags.has("--add-dir", "--plugin-dir", "--plugin-url")):
            lane = replace(lane, skills=())
    tools = _cut_builtins(builder, lane)
    if lane.skills is not None:
        # Without its bundled skill, the Workflow tool carries that skill's whole text in its description.
        denied = strings_at(builder.config.settings, "permissions", "deny")
        _cut_skills(builder, lane, backfires=(tools is None or "Workflow" in tools) and "Workflow" not in denied)
    if lane.instructions is not None:
        _replace_instructions(builder, lane.instructions)


def _cut_servers(builder: "ClaudeCodeLaunchBuilder", cuts: ServerCuts) -> None:
    names = [entry.name for entry in cuts.dropped]
    # A server that can't be named here starts, and lists nothing.
    builder.extend(("deniedMcpServers",), [{"serverName": name} for name in names if DENIABLE_NAME.fullmatch(name)])
    narrowed = [builder.config.format.spell(kept.entry.name, tool) for kept in cuts.kept for tool in kept.removed]
    whole = [builder.config.format.prefix(name).removesuffix("__") for name in names]
    builder.extend(("permissions", "deny"), whole + narrowed)
    if not cuts.may_want("claude"):
        builder.variables["ENABLE_CLAUDEAI_MCP_SERVERS"] = "false"
    if cuts.gateway and any(entry.scope == "managed" for entry in builder.config.entries):
        raise TooltareError("An administrator manages Claude Code's servers, so it accepts no gateway.")
    # It blames "enterprise policy" for a denied server of its command line, so those are not passed on.
    named = builder.named_servers()
    if cuts.gateway or any(entry.name in named for entry in cuts.dropped):
        servers = {kept.entry.name: kept.entry.raw for kept in cuts.kept if kept.entry.name in named}
        servers |= {RESERVED_SERVER: cuts.gateway} if cuts.gateway else {}
        builder.set_named_servers(servers)


def _cut_builtins(builder: ClientLaunchBuilder, lane: LaneFilter) -> list[str] | None:
    """The built-in tools that are left, or None for all of them."""
    own = [name for item in builder.flags.items("--tools") for name in item.split()]
    limit = own if builder.flags.has("--tools") and "default" not in own else None
    if lane.builtins is None:
        return limit
    tools = kept_builtins(lane.builtins, builder.client.builtin_groups)
    if "files" in lane.builtins and "Bash" not in tools:  # with a shell, it searches through that
        tools += ["Glob", "Grep"]
    if lane.skills != ():
        tools.append("Skill")
    # Without ToolSearch every schema is sent in full. It can go only when nothing is left to defer.
    if lane.servers.defers or not {*builder.client.core_tools, "Skill"}.issuperset(tools):
        tools.append("ToolSearch")
    tools = [name for name in dict.fromkeys(tools) if limit is None or name in limit]
    builder.flags.cut("--tools")
    builder.flags.prepend(f"--tools={','.join(tools)}")
    return tools


def _cut_skills(builder: ClientLaunchBuilder, lane: LaneFilter, *, backfires: bool) -> None:
    if not lane.skills and not backfires:
        builder.extend(("permissions", "deny"), ["Skill"])
        return
    if lane.other_skills:
        builder.add({"skillOverrides": dict.fromkeys(lane.other_skills, "off")})
        cut_plugin_skills(builder, lane.other_skills, home() / "plugins")
    if backfires:
        builder.notes.append("Claude Code's bundled skills stay: without them its Workflow tool grows. Set `builtins`.")
    elif lane.bundled_skills:
        builder.notes.append("Claude Code's bundled skills stay, since the lane's `skills` may mean some of them.")
    else:
        builder.add({"disableBundledSkills": True})


def _replace_instructions(builder: ClientLaunchBuilder, text: str) -> None:
    """Only one text can be appended, so the user's own goes first."""
    own = builder.flags.take("--append-system-prompt")
    own += [read_text(Path(name)) for name in builder.flags.take("--append-system-prompt-file")]
    file = builder.write_text("instructions.md", "\n\n".join([*own, text]))
    builder.flags.prepend(f"--append-system-prompt-file={file}")
    builder.variables["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
