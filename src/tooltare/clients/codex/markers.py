"""Codex's markers. Each notice is a text part of its own, in a tag."""

import re
from collections.abc import Collection, Sequence

from tooltare.clients.labels import UNRECOGNISED, Label
from tooltare.clients.markers import Markers
from tooltare.clients.sections import BULLET, LINE, Section
from tooltare.clients.spelling import Owner
from tooltare.models.prompt import Namespace, Prompt, Role, ToolCall, ToolResult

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
FAILURE = re.compile(
    r"\A(?:Script failed|unsupported call: |failed to parse function arguments)"
    r'|"isError":true\}\s*\Z|^Process exited with code [1-9]|^Exit code: [1-9]'
    r"|\AWall time.*\nOutput:\nError\b",
    re.M,
)


class Codex(Markers):
    client = "codex"
    prefix = "mcp__"
    in_tools = {"exec": DECLARED}

    def recognises(self, prompt: Prompt) -> bool:
        return any(map(IDENTITY.match, prompt.said_by("system", "developer")))

    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        if role == "user":
            return (INSTRUCTIONS, GLOBAL_INSTRUCTIONS, ENVIRONMENT)
        return () if role == "assistant" else NOTICES

    def heading(self, group: Namespace, servers: Collection[str]) -> Label:
        """A server's instructions are its namespace's description."""
        label = super().heading(group, servers)
        if label.category == "mcp_tools" and group.description not in ("", f"Tools in the {group.name} namespace."):
            return Label("mcp_instructions", label.source, "instructions")
        return label

    def called(self, call: ToolCall, servers: Collection[str]) -> list[Owner]:
        if call.name != "exec" or call.namespace.startswith("mcp__"):
            return super().called(call, servers)
        return [owner for name in NESTED_CALL.findall(call.arguments) if (owner := self.owner(name, "", servers))]

    def failed(self, result: ToolResult) -> bool:
        return super().failed(result) or bool(FAILURE.search(result.text))


MARKERS = Codex()
