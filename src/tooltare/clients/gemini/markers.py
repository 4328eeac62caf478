"""Gemini CLI's markers. Global files are in the system text, and the project's in the first user part."""

import re
from collections.abc import Collection, Sequence

from tooltare.clients.markers import Markers
from tooltare.clients.sections import PARAGRAPH, Section, named_entries, tagged
from tooltare.clients.spelling import Owner, by_prefix, guess_servers
from tooltare.models.prompt import Prompt, Role, ToolResult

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


class GeminiCLI(Markers):
    client = "gemini"
    in_results = (
        Section(
            r"--- Newly Discovered Project Context ---\n",
            "instructions",
            end="^--- End Project Context ---",
            inner=(FILE,),
        ),
    )

    def recognises(self, prompt: Prompt) -> bool:
        return any(text.startswith(("You are Gemini CLI", SESSION)) for text in prompt.said_by("system", "user"))

    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        texts = [*prompt.said_by("system"), *prompt.said_by("user")[:1]]
        named = frozenset(known).union(*(re.findall(SERVER, text, re.M) for text in texts))
        tools = (tool.name.removeprefix("mcp_") for tool in prompt.tools if tool.name.startswith("mcp_"))
        return named | guess_servers(name for name in tools if not by_prefix(name, "_", named))

    def owner(self, name: str, namespace: str, servers: Collection[str]) -> Owner | None:
        bare = name.removeprefix("mcp_")
        if bare == name:
            return None
        return by_prefix(bare, "_", servers) or by_prefix(bare, "_", guess_servers([bare])) or (bare, bare)

    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        return {"system": SYSTEM, "user": USER}.get(role, ())

    def failed(self, result: ToolResult) -> bool:
        return result.error


MARKERS = GeminiCLI()
