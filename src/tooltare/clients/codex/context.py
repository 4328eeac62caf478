"""Codex's instruction files, skills and optional features."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tooltare.clients.codex.setup import home, user_file
from tooltare.clients.context import Builtin, Instructions, PromptSources, SettingEdit, SkillOrAgent, field
from tooltare.clients.setup.model import ServerEntry
from tooltare.jsondata import objects_at, strings_at, value_at

_AGENT_TOOLS = ("spawn_agent", "send_input", "send_message", "followup_task", "wait_agent", "list_agents")
# Each optional part, with the key that removes it.
_FEATURES = {
    Builtin(
        "agents",
        _AGENT_TOOLS,
        also=(("builtin_tools", "collaboration.*"), ("builtin_tools", "multi_agent_v1.*"), ("agents", "*")),
    ): ("agents", "enabled"),
    Builtin("goals", ("create_goal", "get_goal", "update_goal"), also=(("builtin_tools", "goals.*"),)): (
        "features",
        "goals",
    ),
}


class Codex(PromptSources):
    command = "codex"
    model = "gpt-6"
    signs = (".codex",)
    builtins = tuple(_FEATURES)
    skills_folder = ".agents/skills"

    def home(self) -> Path:
        return home()

    def instructions(self) -> Iterable[Instructions]:
        names = ["AGENTS.override.md", "AGENTS.md", *strings_at(self.setup.settings, "project_doc_fallback_filenames")]
        folders = (home(), *self.folders)
        return [file for folder in folders for file in self.files(folder / name for name in names)[:1]]

    def listed(self) -> Iterator[SkillOrAgent]:
        roots = [home(), Path.home() / ".agents", *(f / name for f in self.folders for name in (".codex", ".agents"))]
        for path, fields in self.headed(roots, "skills/[!.]*/SKILL.md"):
            name = field(fields, "name") or path.parent.name
            yield SkillOrAgent("skill", name, entry=self.skill_entry(name, ""), path=path)

    def skill_entry(self, name: str, description: str) -> str:
        return f"- {name}: (file: r0/{name}/SKILL.md)\n"

    def folder_entry(self, folder: Path) -> str:
        return f"- `r0` = `{folder}`\n"

    def hides(self, item: SkillOrAgent) -> bool:
        choices = objects_at(self.setup.settings, "skills", "config")
        return value_at(self.setup.settings, "skills", "include_instructions") is False or any(
            choice.get("enabled") is False and (choice.get("name") == item.name or choice.get("path") == str(item.path))
            for choice in choices
        )

    def has(self, builtin: Builtin) -> bool:
        return value_at(self.setup.settings, *_FEATURES[builtin]) is not False

    def defers(self, model: str) -> bool:
        """Only the models in its own catalogue get a way to search."""
        return model.startswith("gpt-") and "oss" not in model

    def reads_resources(self, listed: int | None) -> bool:
        return True

    def server_off(self, entry: ServerEntry) -> SettingEdit:
        return SettingEdit(entry.file, (*entry.keys, "enabled"), "set", False)

    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit:
        return SettingEdit(entry.file, (*entry.keys, "disabled_tools"), "add", tools)

    def builtin_off(self, builtin: Builtin) -> SettingEdit:
        return SettingEdit(user_file(), _FEATURES[builtin], "set", False)

    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit | None:
        choices = [{"path": str(item.path), "enabled": False} for item in items if item.path]
        return SettingEdit(user_file(), ("skills", "config"), "add", choices) if choices else None


CONTEXT = Codex
