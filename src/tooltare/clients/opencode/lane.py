"""A lane in OpenCode. Only denies are written: the last rule that matches wins, so an allow would undo the user's."""

from tooltare.clients.launch.known import ClientLaunchBuilder
from tooltare.clients.launch.trim import LaneFilter, ServerCuts, removed_builtins
from tooltare.clients.opencode.setup import DIALECT
from tooltare.jsondata import value_at
from tooltare.tools.names import RESERVED_SERVER

BUILTINS = {
    "files": ("read", "edit", "glob", "grep", "list", "lsp"),  # `edit` stands for `write` and `apply_patch` too
    "shell": ("bash",),
    "web": ("webfetch", "websearch", "codesearch"),
    "agents": ("task",),
    "planning": ("todowrite", "todoread", "question"),
}


def apply(draft: ClientLaunchBuilder, trim: LaneFilter) -> None:
    _servers(draft, trim.servers)
    if trim.builtins is not None:
        wanted = ["edit" if name in ("write", "apply_patch") else name for name in trim.builtins]
        _deny(draft, removed_builtins(wanted, BUILTINS))
    if trim.skills == ():
        _deny(draft, ["skill"])
    elif trim.other_skills:
        # A table would take the place of the user's plain "ask" or "deny".
        own = value_at(draft.setup.settings, "permission", "skill")
        rest = {"*": own} if own in ("ask", "deny") else {}
        draft.add({"permission": {"skill": rest | dict.fromkeys(trim.other_skills, "deny")}})
    draft.note_bundled_skills(trim)
    if trim.instructions is not None:
        draft.extend(("instructions",), [str(draft.write_text("instructions.md", trim.instructions))])
        draft.notes.append("OpenCode can't drop its instruction files, so the lane's is added to them.")


def _servers(draft: ClientLaunchBuilder, cuts: ServerCuts) -> None:
    draft.add({"mcp": {entry.name: {"enabled": False} for entry in cuts.dropped}})
    _deny(draft, [DIALECT.spell(kept.entry.name, tool) for kept in cuts.kept for tool in kept.removed])
    if cuts.gateway:
        draft.add({"mcp": {RESERVED_SERVER: cuts.gateway}})


def _deny(draft: ClientLaunchBuilder, names: list[str]) -> None:
    draft.add({"permission": dict.fromkeys(names, "deny")})
