"""What OpenCode puts in its prompt: where each part comes from, and how to recognise it in a request."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import override

from tooltare.clients.config.model import ServerEntry
from tooltare.clients.context import (
    Builtin,
    Instructions,
    OutputLimit,
    PromptSources,
    SettingEdit,
    SkillOrAgent,
    field,
    tagged_skill,
)
from tooltare.clients.markers import BULLET, Markers, Owner, Section, by_prefix, guess_servers, named_entries, tagged
from tooltare.clients.opencode import home
from tooltare.jsondata import strings_at, value_at
from tooltare.models.prompt import Prompt, Role, ToolCall, ToolResult


class OpenCodeSources(PromptSources):
    """Instruction files, skills, agents and optional tools."""

    model = "unknown"
    builtins = (
        Builtin("task", ("task",), 860, also=(("agents", "*"),), about="Starts every subagent"),
        Builtin("todowrite", ("todowrite", "todoread"), 650, about="Keeps the model's to-do list"),
        Builtin("webfetch", ("webfetch",), 320, about="Fetches web pages"),
    )
    last_skill_tokens = -30
    skills_folder = ".agents/skills"

    @override
    def instructions(self) -> Iterable[Instructions]:
        own = self.files([home() / "AGENTS.md", Path.home() / ".claude/CLAUDE.md"])[:1]
        found = (self.files(folder / name for folder in self.folders) for name in ("AGENTS.md", "CLAUDE.md"))
        patterns = [os.path.expanduser(text) for text in strings_at(self.config.settings, "instructions")]  # noqa: PTH111
        named = (
            folder / name
            for folder in self.folders
            for pattern in patterns
            for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207 - may be absolute
        )
        return [*own, *next(filter(None, found), []), *self.files(named)]

    @override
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

    @override
    def hides(self, item: SkillOrAgent) -> bool:
        rule = value_at(self.config.settings, "permission", _TOOLS[item.kind])
        disabled = item.kind == "agent" and value_at(self.config.settings, "agent", item.name, "disable") is True
        return disabled or "deny" in (rule, value_at(rule, item.name), value_at(rule, "*"))

    @override
    def essential(self) -> set[str]:
        return {"general"}

    @override
    def output_limit(self) -> OutputLimit | None:
        """It saves the whole of a shortened result in a file, and tells the model where."""
        setting = SettingEdit(self.config.client.user_file(), ("tool_output", "max_bytes"), "set", 8000)
        unset = value_at(self.config.settings, *setting.keys) is None
        return OutputLimit(setting, 8000, whole=("read", "grep", "glob")) if unset else None

    @override
    def server_off(self, entry: ServerEntry) -> SettingEdit:
        return SettingEdit(entry.file, (*entry.keys, "enabled"), "set", False)

    @override
    def tools_off(self, entry: ServerEntry, tools: list[str]) -> SettingEdit:
        return SettingEdit(
            self.client.user_file(),
            ("permission",),
            "set",
            {self.config.format.spell(entry.name, tool): "deny" for tool in tools},
        )

    @override
    def builtin_off(self, builtin: Builtin) -> SettingEdit:
        return SettingEdit(self.client.user_file(), ("permission", builtin.name), "set", "deny")

    @override
    def listed_off(self, items: list[SkillOrAgent]) -> SettingEdit:
        rules = {item.name: "deny" for item in items}
        return SettingEdit(self.client.user_file(), ("permission", _TOOLS[items[0].kind]), "set", rules)


_TOOLS = {"skill": "skill", "agent": "task"}


ENVIRONMENT = "Here is some useful information about the environment you are running in:\n<env>"
SERVER = r'^ *<server name="(?P<source>[^"\n]+)">'
# Only the built-ins whose names hold `_` could pass for a server's.
BUILTINS = frozenset(
    {"apply_patch", "plan_enter", "plan_exit", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
)
FILE = Section(r"^Instructions from: (?P<source>(?:[/~]|[A-Za-z]:[/\\]|\\\\|https?:).*)$", "instructions")
SYSTEM = (
    Section(r"^You are powered by the model named.*\nHere is some", "scaffolding", "environment", end="</env>"),
    FILE,
    tagged("mcp_instructions", "mcp_instructions", Section(SERVER, "mcp_instructions", end="</server>")),
    Section(
        r"^Skills provide specialized", "skills", end="</available_skills>", inner=(named_entries("skill", "skills"),)
    ),
)
AGENTS = Section(r"^Available agent types", "agents", inner=(Section(BULLET, "agents"),))
# In code mode the description of `execute` declares each tool as `tools.server.name` or `tools["server"]["name"]`.
DECLARED = Section(
    r'^  - tools(?:\.|\[")(?P<source>[\w-]+)(?:"\])?(?:\.|\[")(?P<name>[\w.-]+)', "mcp_tools", stop=r"(?=^- |^#)"
)
FAILURE = re.compile(
    r"File not found: |The user (?:rejected permission|has specified a rule)|Tool execution aborted"
    r"|The arguments provided to the tool are invalid|The \S+ tool was called with invalid arguments"
)


class OpenCodeMarkers(Markers):
    """OpenCode sends one system text, and names a server's tool `server_tool`."""

    client = "opencode"
    in_tools = {"task": (AGENTS,), "execute": (DECLARED,)}
    in_results = (
        Section(
            r"<system-reminder>\n(?=Instructions from: )", "instructions", end="^</system-reminder>", inner=(FILE,)
        ),
    )

    @override
    def recognises(self, prompt: Prompt) -> bool:
        return any(
            text[:16].lower() == "you are opencode" or ENVIRONMENT in text
            for text in prompt.said_by("system", "developer")
        )

    @override
    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        texts = prompt.said_by("system", "developer")
        named = frozenset(known).union(*(re.findall(SERVER, text, re.M) for text in texts))
        others = (tool.name for tool in prompt.tools if tool.name not in BUILTINS)
        return named | guess_servers(name for name in others if not by_prefix(name, "_", named))

    @override
    def owner(self, name: str, namespace: str, servers: Collection[str]) -> Owner | None:
        if name in BUILTINS:
            return None
        return by_prefix(name, "_", servers) or by_prefix(name, "_", guess_servers([name]))

    @override
    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        return SYSTEM if role in ("system", "developer") else ()

    @override
    def may_call_any(self, call: ToolCall) -> bool:
        return call.name == "execute"

    @override
    def failed(self, result: ToolResult) -> bool:
        return super().failed(result) or bool(FAILURE.match(result.text))
