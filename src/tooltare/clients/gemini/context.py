"""Gemini CLI's instruction files, skills, agents, extensions and optional tools."""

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
from tooltare.clients.gemini.setup import DIALECT, home, user_file
from tooltare.clients.setup.model import ServerEntry
from tooltare.jsondata import strings_at, value_at

# Above the client's own defaults. A deny needs to beat nothing of the user's, who would have used the tool.
_PRIORITY = 100


class GeminiCLI(PromptSources):
    command = "gemini"
    flags = ("--yolo",)  # or it hides each tool that would ask. The endpoint of a dry run calls none
    model = "gemini"
    tool_tokens = 50  # a parameter of its own
    signs = ("GEMINI.md", ".gemini")
    builtins = (Builtin("google_web_search", ("google_web_search",), 140),)
    repeats_skill_names = True
    last_skill_tokens = 100
    skills_folder = ".agents/skills"

    def home(self) -> Path:
        return home()

    def configured_model(self) -> str:
        return "".join(strings_at(self.setup.settings, "model", "name"))

    def instructions(self) -> Iterable[Instructions]:
        names = dict.fromkeys([*strings_at(self.setup.settings, "context", "fileName"), "GEMINI.md"])
        folders = (home(), *self.setup.plugins.values(), *self.folders)
        return self.with_imports(self.files(folder / name for folder in folders for name in names))

    def listed(self) -> Iterator[SkillOrAgent]:
        own = [home(), Path.home() / ".agents", self.setup.folder / ".gemini", self.setup.folder / ".agents"]
        for root, plugin in [*((root, name) for name, root in self.setup.plugins.items()), *((r, "") for r in own)]:
            for path, fields in self.headed([root], "skills/*/SKILL.md"):
                if field(fields, "name") and field(fields, "description"):
                    yield tagged_skill(path, fields, plugin)
            for path, fields in self.headed([root] if root.name != ".agents" else [], "agents/*.md"):
                name, description = field(fields, "name") or path.stem, field(fields, "description")
                tags = f"    <name>{name}</name>\n    <description>{description}</description>\n"
                yield SkillOrAgent("agent", name, description, f"  <subagent>\n{tags}  </subagent>\n", path, plugin)

    def hides(self, item: SkillOrAgent) -> bool:
        settings = self.setup.settings
        if item.kind == "agent":
            switches = (("agents", "overrides", item.name, "enabled"), ("experimental", "enableAgents"))
            return any(value_at(settings, *keys) is False for keys in switches)
        return value_at(settings, "skills", "enabled") is False or item.name in strings_at(
            settings, "skills", "disabled"
        )

    def essential(self) -> set[str]:
        return {"generalist"}

    def reads_resources(self, listed: int | None) -> bool:
        return bool(listed)

    def works_unseen(self, plugin: str) -> bool:
        root = self.setup.plugins[plugin]
        return super().works_unseen(plugin) or any((root / n).exists() for n in ("GEMINI.md", "commands", "policies"))

    def server_off(self, entry: ServerEntry) -> SettingEdit:
        file = entry.file if entry.scope == "project" else user_file()
        return SettingEdit(file, ("mcp", "excluded"), "add", [entry.name])

    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit:
        if entry.scope == "user":
            return SettingEdit(entry.file, (*entry.keys, "excludeTools"), "add", tools)
        return _denied([DIALECT.spell(entry.name, tool) for tool in tools])

    def builtin_off(self, builtin: Builtin) -> SettingEdit:
        return _denied([builtin.name])

    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit:
        if items[0].kind == "agent":
            return SettingEdit(user_file(), ("agents", "overrides"), "set", {i.name: {"enabled": False} for i in items})
        return SettingEdit(user_file(), ("skills", "disabled"), "add", [item.name for item in items])

    def plugin_off(self, plugin: str) -> SettingEdit:
        file = home() / "extensions/extension-enablement.json"
        return SettingEdit(file, (plugin, "overrides"), "add", [f"!{Path.home().anchor.replace('\\', '/')}*"])


def _denied(tools: list[str]) -> SettingEdit:
    rule = {"toolName": tools, "decision": "deny", "priority": _PRIORITY}
    return SettingEdit(home() / "policies/tooltare.toml", ("rule",), "add", [rule])


CONTEXT = GeminiCLI
