"""A lane in Claude Code. Entries stay where they are, so their approvals, logins and rules do too."""

import sys
from dataclasses import replace
from pathlib import Path

from tooltare.clients.claude_code.setup import DENIABLE_NAME, DIALECT
from tooltare.clients.launch.known import ClientLaunchBuilder
from tooltare.clients.launch.trim import LaneFilter, ServerCuts, kept_builtins
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.jsondata import strings_at
from tooltare.tools.names import RESERVED_SERVER

BUILTINS = {
    "files": ("Read", "Edit", "Write"),
    "shell": ("Bash", *(["PowerShell"] if sys.platform == "win32" else [])),
    "web": ("WebFetch", "WebSearch"),
    "agents": ("Agent", "SendMessage", "TaskStop"),
    "planning": (
        *("EnterPlanMode", "ExitPlanMode", "AskUserQuestion"),
        *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
    ),
}
_ALWAYS_LOADED = {"Read", "Edit", "Write", "Glob", "Grep", "Bash", "PowerShell", "Skill"}


def apply(draft: ClientLaunchBuilder, trim: LaneFilter) -> None:
    _servers(draft, trim.servers)
    # Its bundled skills are among its built-ins. With them gone and none of the user's, the Skill tool has no use.
    if trim.skills is None and trim.builtins is not None and not {"Skill", "Workflow"} & set(trim.builtins):
        draft.notes.append('`builtins` cuts Claude Code\'s bundled skills, not yours. `skills = ["*"]` keeps them.')
        draft.add({"disableBundledSkills": True})
        if not (trim.has_skills or draft.flags.has("--add-dir", "--plugin-dir", "--plugin-url")):
            trim = replace(trim, skills=())
    tools = _builtins(draft, trim)
    if trim.skills is not None:
        # Without its bundled skill, the Workflow tool carries that skill's whole text in its description.
        denied = strings_at(draft.setup.settings, "permissions", "deny")
        _skills(draft, trim, backfires=(tools is None or "Workflow" in tools) and "Workflow" not in denied)
    if trim.instructions is not None:
        _instructions(draft, trim.instructions)


def _servers(draft: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    names = [entry.name for entry in cuts.dropped]
    # A server that can't be named here starts, and lists nothing.
    draft.extend(("deniedMcpServers",), [{"serverName": name} for name in names if DENIABLE_NAME.fullmatch(name)])
    narrowed = [DIALECT.spell(kept.entry.name, tool) for kept in cuts.kept for tool in kept.removed]
    draft.extend(("permissions", "deny"), [DIALECT.prefix(name).removesuffix("__") for name in names] + narrowed)
    if not cuts.may_want("claude"):
        draft.variables["ENABLE_CLAUDEAI_MCP_SERVERS"] = "false"
    if cuts.gateway and any(entry.scope == "managed" for entry in draft.setup.entries):
        raise TooltareError("An administrator manages Claude Code's servers, so it accepts no gateway.")
    # It blames "enterprise policy" for a denied server of its command line, so those are not passed on.
    if cuts.gateway or any(entry.scope == "named" for entry in cuts.dropped):
        servers = {kept.entry.name: kept.entry.raw for kept in cuts.kept if kept.entry.scope == "named"}
        servers |= {RESERVED_SERVER: cuts.gateway} if cuts.gateway else {}
        draft.flags.cut("--mcp-config")
        draft.flags.prepend(f"--mcp-config={draft.write('mcp.json', {'mcpServers': servers})}")


def _builtins(draft: ClientLaunchBuilder, trim: LaneFilter) -> list[str] | None:
    """The built-in tools that are left, or None for all of them."""
    own = [name for item in draft.flags.items("--tools") for name in item.split()]
    limit = own if draft.flags.has("--tools") and "default" not in own else None
    if trim.builtins is None:
        return limit
    tools = kept_builtins(trim.builtins, BUILTINS)
    if "files" in trim.builtins and "Bash" not in tools:  # with a shell, it searches through that
        tools += ["Glob", "Grep"]
    if trim.skills != ():
        tools.append("Skill")
    # Without ToolSearch every schema is sent in full. It can go only when nothing is left to defer.
    if trim.servers.defers or not _ALWAYS_LOADED.issuperset(tools):
        tools.append("ToolSearch")
    tools = [name for name in dict.fromkeys(tools) if limit is None or name in limit]
    draft.flags.cut("--tools")
    draft.flags.prepend(f"--tools={','.join(tools)}")
    return tools


def _skills(draft: ClientLaunchBuilder, trim: LaneFilter, *, backfires: bool) -> None:
    if not trim.skills and not backfires:
        draft.extend(("permissions", "deny"), ["Skill"])
        return
    if trim.other_skills:
        draft.add({"skillOverrides": dict.fromkeys(trim.other_skills, "off")})
    if backfires:
        draft.notes.append("Claude Code's bundled skills stay: without them its Workflow tool grows. Set `builtins`.")
    elif trim.bundled_skills:
        draft.notes.append("Claude Code's bundled skills stay, since the lane's `skills` may mean some of them.")
    else:
        draft.add({"disableBundledSkills": True})


def _instructions(draft: ClientLaunchBuilder, text: str) -> None:
    """Only one text can be appended, so the user's own goes first."""
    own = draft.flags.take("--append-system-prompt")
    own += [read_text(Path(name)) for name in draft.flags.take("--append-system-prompt-file")]
    file = draft.write_text("instructions.md", "\n\n".join([*own, text]))
    draft.flags.prepend(f"--append-system-prompt-file={file}")
    draft.variables["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
