"""What Gemini CLI puts in its prompt: where each part comes from, and how to recognise it in a request."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import override

from tooltare.clients.config.model import ServerEntry
from tooltare.clients.context import (
    Builtin,
    Instructions,
    PromptSources,
    SettingEdit,
    SkillOrAgent,
    field,
    tagged_skill,
)
from tooltare.clients.gemini import home
from tooltare.clients.markers import PARAGRAPH, Markers, Owner, Section, by_prefix, guess_servers, named_entries, tagged
from tooltare.jsondata import strings_at, value_at
from tooltare.models.prompt import Prompt, Role, ToolResult

# Above the client's own defaults. A deny needs to beat nothing of the user's, who would have used the tool.
_PRIORITY = 100


class GeminiCLISources(PromptSources):
    """Instruction files, skills, agents, extensions and optional tools."""

    flags = ("--yolo",)  # or it hides each tool that would ask. The endpoint of a dry run calls none
    model = "gemini"
    builtins = (Builtin("google_web_search", ("google_web_search",), 140, about="Searches the web"),)
    repeats_skill_names = True
    reads_ignored_files = False
    last_skill_tokens = 100
    skills_folder = ".agents/skills"

    @override
    def configured_model(self) -> str:
        return "".join(strings_at(self.config.settings, "model", "name"))

    @override
    def instructions(self) -> Iterable[Instructions]:
        names = dict.fromkeys([*strings_at(self.config.settings, "context", "fileName"), "GEMINI.md"])
        folders = (home(), *self.config.plugins.values(), *self.folders)
        return self.with_imports(self.files(folder / name for folder in folders for name in names))

    @override
    def listed(self) -> Iterator[SkillOrAgent]:
        own = [home(), Path.home() / ".agents", self.config.folder / ".gemini", self.config.folder / ".agents"]
        for root, plugin in [*((root, name) for name, root in self.config.plugins.items()), *((r, "") for r in own)]:
            for path, fields in self.headed([root], "skills/*/SKILL.md"):
                if field(fields, "name") and field(fields, "description"):
                    yield tagged_skill(path, fields, plugin)
            for path, fields in self.headed([root] if root.name != ".agents" else [], "agents/*.md"):
                name, description = field(fields, "name") or path.stem, field(fields, "description")
                tags = f"    <name>{name}</name>\n    <description>{description}</description>\n"
                yield SkillOrAgent("agent", name, description, f"  <subagent>\n{tags}  </subagent>\n", path, plugin)

    @override
    def hides(self, item: SkillOrAgent) -> bool:
        settings = self.config.settings
        if item.kind == "agent":
            switches = (("agents", "overrides", item.name, "enabled"), ("experimental", "enableAgents"))
            return any(value_at(settings, *keys) is False for keys in switches)
        skills = settings.get("skills")
        return value_at(skills, "enabled") is False or item.name in strings_at(skills, "disabled")

    @override
    def essential(self) -> set[str]:
        return {"generalist"}

    @override
    def reads_resources(self, listed: int | None) -> bool:
        return bool(listed)

    @override
    def works_unseen(self, plugin: str) -> bool:
        root = self.config.plugins[plugin]
        return super().works_unseen(plugin) or any((root / n).exists() for n in ("GEMINI.md", "commands", "policies"))

    @override
    def server_off(self, entry: ServerEntry) -> SettingEdit:
        file = entry.file if entry.scope == "project" else self.client.user_file()
        return SettingEdit(file, ("mcp", "excluded"), "add", [entry.name])

    @override
    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit:
        if entry.scope == "user":
            return SettingEdit(entry.file, (*entry.keys, "excludeTools"), "add", tools)
        return _denied([self.config.format.spell(entry.name, tool) for tool in tools])

    @override
    def builtin_off(self, builtin: Builtin) -> SettingEdit:
        return _denied([builtin.name])

    @override
    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit:
        if items[0].kind == "agent":
            overrides = {item.name: {"enabled": False} for item in items}
            return SettingEdit(self.client.user_file(), ("agents", "overrides"), "set", overrides)
        return SettingEdit(self.client.user_file(), ("skills", "disabled"), "add", [item.name for item in items])

    @override
    def plugin_off(self, plugin: str) -> SettingEdit:
        file = home() / "extensions/extension-enablement.json"
        return SettingEdit(file, (plugin, "overrides"), "add", [f"!{Path.home().anchor.replace('\\', '/')}*"])


def _denied(tools: list[str]) -> SettingEdit:
    rule = {"toolName": tools, "decision": "deny", "priority": _PRIORITY}
    return SettingEdit(home() / "policies/tooltare.toml", ("rule",), "add", [rule])


SESSION = "<session_context>\nThis is the Gemini CLI"
SERVER = r"^The following are instructions provided by the tool server '(?P<source>[^\n]+)':"
FILE = Section(
    r"^--- Context from: (?P<source>.+) ---$",
    "instructions",
    end=r"^--- End of Context from: .*",
    inner=(
        Section(r"<!-- Imported from: (?P<source>.+) -->", "instructions", stop=r"<!-- End of import from: .* -->"),
    ),
)
LOADED = tagged(
    "loaded_context",
    "instructions",
    FILE,
    Section(SERVER, "mcp_instructions", end=r"^---\[end of server instructions\]---"),
)
# Older models get the list as `- name -> what it does`, followed by examples of the same form.
AGENTS = (
    named_entries("subagent", "agents"),
    Section(r"^- (?P<name>\S+) -> ", "agents", stop=PARAGRAPH),
)
SYSTEM = (
    Section(
        r"^# Available Sub-Agents$",
        "agents",
        end=r"(?=^# )",
        inner=AGENTS,
    ),
    Section(
        r"^# Available Agent Skills$", "skills", end="</available_skills>", inner=(named_entries("skill", "skills"),)
    ),
    FILE,
    Section(r"^# Contextual Instructions", "instructions", end="^</loaded_context>", inner=LOADED.inner),
)
USER = (
    Section(
        rf"\A{SESSION}",
        "scaffolding",
        "environment",
        end=r"\Z",
        inner=(
            Section(r"^(?:- \*\*Directory Structure|Showing up to \d+ items)", "scaffolding", "directory tree"),
            LOADED,
        ),
    ),
    Section(r"\A<hook_context>", "scaffolding", "hook context", "hook", end="</hook_context>"),
)


class GeminiCLIMarkers(Markers):
    """Global files are in the system text, and the project's are in the first user part."""

    client = "gemini"
    in_results = (
        Section(
            r"--- Newly Discovered Project Context ---\n",
            "instructions",
            end="^--- End Project Context ---",
            inner=(FILE,),
        ),
    )

    @override
    def recognises(self, prompt: Prompt) -> bool:
        return any(text.startswith(("You are Gemini CLI", SESSION)) for text in prompt.said_by("system", "user"))

    @override
    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        texts = [*prompt.said_by("system"), *prompt.said_by("user")[:1]]
        named = frozenset(known).union(*(re.findall(SERVER, text, re.M) for text in texts))
        tools = (tool.name.removeprefix("mcp_") for tool in prompt.tools if tool.name.startswith("mcp_"))
        return named | guess_servers(name for name in tools if not by_prefix(name, "_", named))

    @override
    def owner(self, name: str, namespace: str, servers: Collection[str]) -> Owner | None:
        bare = name.removeprefix("mcp_")
        if bare == name:
            return None
        return by_prefix(bare, "_", servers) or by_prefix(bare, "_", guess_servers([bare])) or (bare, bare)

    @override
    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        return {"system": SYSTEM, "user": USER}.get(role, ())

    @override
    def failed(self, result: ToolResult) -> bool:
        return result.error
