"""OpenCode's instruction files, skills, agents and optional tools."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tooltare.clients.context import (
    Builtin,
    Instructions,
    PromptSources,
    SettingEdit,
    SkillOrAgent,
    field,
    tagged_skill,
)
from tooltare.clients.opencode.setup import DIALECT, home, user_file
from tooltare.clients.setup.model import ServerEntry
from tooltare.jsondata import strings_at, value_at


class OpenCode(PromptSources):
    command = "opencode"
    model = "unknown"
    signs = (".opencode", "opencode.json", "opencode.jsonc")
    builtins = (
        Builtin("task", ("task",), 860, also=(("agents", "*"),)),
        Builtin("todowrite", ("todowrite", "todoread"), 650),
        Builtin("webfetch", ("webfetch",), 320),
    )
    last_skill_tokens = -30
    skills_folder = ".agents/skills"

    def home(self) -> Path:
        return home()

    def instructions(self) -> Iterable[Instructions]:
        own = self.files([home() / "AGENTS.md", Path.home() / ".claude/CLAUDE.md"])[:1]
        found = (self.files(folder / name for folder in self.folders) for name in ("AGENTS.md", "CLAUDE.md"))
        patterns = [os.path.expanduser(text) for text in strings_at(self.setup.settings, "instructions")]  # noqa: PTH111
        named = (
            folder / name
            for folder in self.folders
            for pattern in patterns
            for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207 - may be absolute
        )
        return [*own, *next(filter(None, found), []), *self.files(named)]

    def listed(self) -> Iterator[SkillOrAgent]:
        own = [home(), *(folder / ".opencode" for folder in self.folders)]
        others = [folder / name for folder in (Path.home(), *self.folders) for name in (".claude", ".agents")]
        for path, fields in self.headed([*others, *own], "skill*/*/SKILL.md"):
            if field(fields, "name") and field(fields, "description"):
                yield tagged_skill(path, fields)
        for path, fields in self.headed(own, "agent*/*.md"):
            # One that can also be the primary agent is chosen by the user, which leaves no call.
            hidden = field(fields, "mode") != "subagent" or field(fields, "disable") == "true"
            description = field(fields, "description")
            yield SkillOrAgent("agent", path.stem, description, f"- {path.stem}: {description}\n", path, hidden=hidden)

    def hides(self, item: SkillOrAgent) -> bool:
        rule = value_at(self.setup.settings, "permission", _TOOLS[item.kind])
        disabled = item.kind == "agent" and value_at(self.setup.settings, "agent", item.name, "disable") is True
        return disabled or "deny" in (rule, value_at(rule, item.name), value_at(rule, "*"))

    def essential(self) -> set[str]:
        return {"general"}

    def server_off(self, entry: ServerEntry) -> SettingEdit:
        return SettingEdit(entry.file, (*entry.keys, "enabled"), "set", False)

    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit:
        return SettingEdit(
            user_file(), ("permission",), "set", {DIALECT.spell(entry.name, tool): "deny" for tool in tools}
        )

    def builtin_off(self, builtin: Builtin) -> SettingEdit:
        return SettingEdit(user_file(), ("permission", builtin.name), "set", "deny")

    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit:
        return SettingEdit(
            user_file(), ("permission", _TOOLS[items[0].kind]), "set", {item.name: "deny" for item in items}
        )


_TOOLS = {"skill": "skill", "agent": "task"}
CONTEXT = OpenCode
