"""What Codex puts in its prompt: where each part comes from, and how to recognise it in a request."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import override

from tooltare.clients.codex import Codex, home
from tooltare.clients.config.model import ServerEntry
from tooltare.clients.context import Builtin, Instructions, OutputLimit, PromptSources, SettingEdit, SkillOrAgent, field
from tooltare.clients.labels import UNRECOGNISED, Label
from tooltare.clients.markers import BULLET, LINE, Markers, Owner, Section
from tooltare.jsondata import JsonObject, as_object, objects_at, strings_at, value_at
from tooltare.models.prompt import Namespace, Prompt, Role, ToolCall, ToolResult

# Each optional part, with the key that removes it.
_FEATURES = {
    Builtin(
        "agents",
        Codex.agent_tools,
        also=(("builtin_tools", "collaboration.*"), ("builtin_tools", "multi_agent_v1.*"), ("agents", "*")),
        about="Starts every subagent",
    ): ("agents", "enabled"),
    Builtin("goals", ("create_goal", "get_goal", "update_goal"), also=(("builtin_tools", "goals.*"),)): (
        "features",
        "goals",
    ),
}


class CodexSources(PromptSources):
    """Instruction files, skills and optional features."""

    model = "gpt-6"
    builtins = tuple(_FEATURES)
    skills_folder = ".agents/skills"

    @override
    def instructions(self) -> Iterable[Instructions]:
        names = ["AGENTS.override.md", "AGENTS.md", *strings_at(self.config.settings, "project_doc_fallback_filenames")]
        folders = (home(), *self.folders)
        return [file for folder in folders for file in self.files(folder / name for name in names)[:1]]

    @override
    def listed(self) -> Iterator[SkillOrAgent]:
        roots = [home(), Path.home() / ".agents", *(f / name for f in self.folders for name in (".codex", ".agents"))]
        for path, fields in self.headed(roots, "skills/[!.]*/SKILL.md"):
            name = field(fields, "name") or path.parent.name
            yield SkillOrAgent("skill", name, entry=self.skill_entry(name, ""), path=path)

    @override
    def skill_entry(self, name: str, description: str) -> str:
        return f"- {name}: (file: r0/{name}/SKILL.md)\n"

    @override
    def folder_entry(self, folder: Path) -> str:
        return f"- `r0` = `{folder}`\n"

    @override
    def hides(self, item: SkillOrAgent) -> bool:
        choices = objects_at(self.config.settings, "skills", "config")
        return value_at(self.config.settings, "skills", "include_instructions") is False or any(
            choice.get("enabled") is False and (choice.get("name") == item.name or choice.get("path") == str(item.path))
            for choice in choices
        )

    @override
    def has(self, builtin: Builtin) -> bool:
        return value_at(self.config.settings, *_FEATURES[builtin]) is not False

    @override
    def reads_resources(self, listed: int | None) -> bool:
        return True

    @override
    def output_limit(self) -> OutputLimit | None:
        """It keeps the start and the end of a result, and the exit code."""
        setting = SettingEdit(self.config.client.user_file(), ("tool_output_token_limit",), "set", 2000)
        return OutputLimit(setting, 8000) if value_at(self.config.settings, *setting.keys) is None else None

    @override
    def server_off(self, entry: ServerEntry) -> SettingEdit:
        return SettingEdit(entry.file, (*entry.keys, "enabled"), "set", False)

    @override
    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit:
        return SettingEdit(entry.file, (*entry.keys, "disabled_tools"), "add", tools)

    @override
    def builtin_off(self, builtin: Builtin) -> SettingEdit:
        return SettingEdit(self.client.user_file(), _FEATURES[builtin], "set", False)

    @override
    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit | None:
        choices = [{"path": str(item.path), "enabled": False} for item in items if item.path]
        return SettingEdit(self.client.user_file(), ("skills", "config"), "add", choices) if choices else None


IDENTITY = re.compile(
    r"You are Codex|You are [^\n]{0,80}(?:Codex CLI)|<permissions instructions>|<skills_instructions>"
)
PROJECT_DOC = r"^--- project-doc ---$"
# Codex joins the files and names only the working folder, so a project's files are one item.
INSTRUCTIONS = Section(
    r"\A# AGENTS\.md instructions for (?P<source>.+)$",
    "instructions",
    "AGENTS.md",
    end=r"\Z",
    inner=(
        Section(
            rf"^<INSTRUCTIONS>$(?=[\s\S]*?{PROJECT_DOC})",
            "instructions",
            "AGENTS.md",
            "~/.codex",
            end=f"(?={PROJECT_DOC})",
        ),
    ),
)
GLOBAL_INSTRUCTIONS = Section(r"\A# AGENTS\.md instructions$", "instructions", "AGENTS.md", "~/.codex", end=r"\Z")
SKILLS = Section(
    r"\A<skills_instructions>",
    "skills",
    end=r"\Z",
    inner=(Section(r"^### Available skills$", "skills", end=r"(?=^###|^</)", inner=(Section(BULLET, "skills"),)),),
)
DEFERRED = Section(
    r"\A<tools>\nDeferred",
    "deferred_listing",
    end=r"\Z",
    inner=(
        Section(r"^- mcp__(?P<source>[^\s:]+)", "deferred_listing", stop=LINE),
        Section(BULLET, "deferred_listing", stop=LINE),
    ),
)
ENVIRONMENT = Section(r"\A<environment_context>", "scaffolding", "environment", end=r"\Z")
NOTICES = (
    SKILLS,
    DEFERRED,
    ENVIRONMENT,
    Section(r"\A<multi_agent_\w+>", "agents", "multi-agent instructions", end=r"\Z"),
    Section(r"\A<permissions instructions>", "scaffolding", "permissions", end=r"\Z"),
    Section(r"\A<(?P<name>apps|plugins)_instructions>", "scaffolding", end=r"\Z"),
    Section(r"\A<(?P<name>collaboration_mode|personality_spec|model_switch)>", "scaffolding", end=r"\Z"),
    Section(r"\A<[\w ]+>", "scaffolding", UNRECOGNISED, end=r"\Z"),
)
# In code mode the description of `exec` declares the tools that its JavaScript can call.
DECLARED = (
    Section(r"^### `(?P<name>[^`\n]+)`", "mcp_tools", end=r"^declare const tools[\s\S]*?^```$"),
    Section(r"^## mcp__(?P<source>\S+)$", "mcp_instructions"),
)
NESTED_CALL = re.compile(r"\btools\.(mcp__\w+)")
# Code that picks a tool by a computed name, passes `tools` on, or runs more code.
_INDIRECT_CALL = re.compile(
    r"\btools\s*(?:\[|\?\.|\.\s+\w)|[=(,:?.]\s*tools\s*(?:[,;)}]|$)|\bglobalThis\b|\b(?:eval|Function)\(", re.M
)
# A call's one argument, where that is an object with no object in it deeper than one level.
_LITERAL = re.compile(r"\(\s*(\{(?:[^{}]|\{[^{}]*+\})*+\})\s*\)")
FAILURE = re.compile(
    r"\A(?:Script failed|unsupported call: |failed to parse function arguments)"
    r'|"isError":true\}\s*\Z|^Process exited with code [1-9]|^Exit code: [1-9]'
    r"|\AWall time.*\nOutput:\nError\b",
    re.M,
)


class CodexMarkers(Markers):
    """Each notice is a text part of its own, in a tag."""

    client = "codex"
    prefix = "mcp__"
    in_tools = {"exec": DECLARED}

    @override
    def recognises(self, prompt: Prompt) -> bool:
        return any(map(IDENTITY.match, prompt.said_by("system", "developer")))

    @override
    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        if role == "user":
            return (INSTRUCTIONS, GLOBAL_INSTRUCTIONS, ENVIRONMENT)
        return () if role == "assistant" else NOTICES

    @override
    def heading(self, group: Namespace, servers: Collection[str]) -> Label:
        """A server's instructions are its namespace's description."""
        label = super().heading(group, servers)
        if label.category == "mcp_tools" and group.description not in ("", f"Tools in the {group.name} namespace."):
            return Label("mcp_instructions", label.source, "instructions")
        return label

    @override
    def called(self, call: ToolCall, servers: Collection[str]) -> list[Owner]:
        if call.name != "exec" or call.namespace.startswith("mcp__"):
            return super().called(call, servers)
        return [owner for name in NESTED_CALL.findall(call.arguments) if (owner := self.owner(name, "", servers))]

    @override
    def arguments_of(self, call: ToolCall) -> list[JsonObject]:
        if call.name != "exec" or call.namespace.startswith("mcp__"):
            return super().arguments_of(call)
        nested = [_object_literal(call.arguments[found.end() :]) for found in NESTED_CALL.finditer(call.arguments)]
        return nested or [{"code": call.arguments}]

    @override
    def may_call_any(self, call: ToolCall) -> bool:
        return call.name == "exec" and bool(_INDIRECT_CALL.search(NESTED_CALL.sub("", call.arguments)))

    @override
    def failed(self, result: ToolResult) -> bool:
        return super().failed(result) or bool(FAILURE.search(result.text))


def _object_literal(code: str) -> JsonObject:
    """The argument of the JavaScript call that `code` begins with. A plain object literal is YAML too."""
    import yaml

    with suppress(ValueError, RecursionError):
        return as_object(json.JSONDecoder().raw_decode(code.removeprefix("(").lstrip())[0])
    with suppress(yaml.YAMLError, ValueError, TypeError):
        literal = _LITERAL.match(code)
        spaced = re.sub(r"([{,]\s*\w+):", r"\1: ", literal[1]) if literal else ""
        return as_object(json.loads(json.dumps(yaml.safe_load(spaced))))
    return {}
