"""Claude Code's markers.

It injects the same notices in two layouts: joined in one system message after the user's, or each in its own
`<system-reminder>` inside the user's message or a tool's result.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from tooltare.clients.labels import UNRECOGNISED, Label
from tooltare.clients.markers import Markers, unrecognised
from tooltare.clients.sections import BULLET, LINE, PARAGRAPH, Section
from tooltare.clients.spelling import pattern_of, spelled
from tooltare.models.prompt import Prompt, Role, ToolResult

IDENTITY = ("You are Claude Code", "You are a Claude agent")
DEFERRED = "The following deferred tools are now available"
SERVERS_HEADING = r"^# MCP Server Instructions$"
# A description can hold blank lines, so a list stops only at one that no entry follows.
AFTER_LIST = r"\n\n(?![\s\S]{0,2000}?^- )"
FILE = Section(
    r"^Contents of (?P<source>(?:[/~]|[A-Za-z]:[/\\]|\\\\).*?)(?: \([^()\n]*\))?:\n\n",
    "instructions",
)
FILES_END = r"(?=^# (?:currentDate|userEmail|gitStatus)$|^</system-reminder>$)"
AGENTS = Section(r"^Available agent types.*:$", "agents", inner=(Section(BULLET, "agents", stop=AFTER_LIST),))
NOTICES = (
    Section(r"^</?system-reminder>$", "scaffolding", "reminder tags", stop=LINE),
    Section(r"^(?:# claudeMd\n)?Codebase and user instructions are", "instructions", end=FILES_END, inner=(FILE,)),
    Section(r"(?<=<system-reminder>\n)Contents of ", "instructions", end=FILES_END, inner=(FILE,)),
    Section(
        rf"^{DEFERRED}", "deferred_listing", stop=PARAGRAPH, inner=(Section(r"^(?P<name>\S+)$", "deferred_listing"),)
    ),
    AGENTS,
    Section(r"^The following skills are available", "skills", stop=AFTER_LIST, inner=(Section(BULLET, "skills"),)),
    Section(
        r"^(?P<name>[A-Z]\w+(?::\S+)?) hook (?:success|additional context|[a-z -]{0,20}error)",
        "scaffolding",
        source="hook",
    ),
    Section(r"^(?:# Environment\n)?You have been invoked in", "scaffolding", "environment", stop=PARAGRAPH),
    Section(r"^You are powered by", "scaffolding", "environment", stop=PARAGRAPH),
    Section(r"^As you answer the user's questions|^# gitStatus$", "scaffolding", "git status"),
    Section(r"^Attribution for git commits", "scaffolding", "commit attribution"),
    Section(r"^(?:# currentDate\n)?Today's date is", "scaffolding", "date", stop=LINE),
    Section(r"^<total_tokens>", "scaffolding", "token budget", stop=LINE),
)
LOADED_SKILL = Section(r"\ABase directory for this skill: .*[/\\](?P<name>.+)", "messages", source="skill", end=r"\Z")


def _reminder(notices: tuple[Section, ...]) -> Section:
    # The tag comes first in the pattern, since a search for plain text is many times faster.
    return Section(
        r"<system-reminder>(?<![^\n]<system-reminder>)\n",
        "scaffolding",
        UNRECOGNISED,
        end=r"^</system-reminder>$",
        inner=notices,
    )


def _server_instructions(servers: Collection[str]) -> Section:
    """A server's text has `##` headings of its own, so only the first and those that name a server start an entry."""
    first = Section(r"(?<=resources:\n\n)## (?P<source>.+)$", "mcp_instructions")
    known = Section(rf"^## (?P<source>{'|'.join(map(pattern_of, sorted(servers))) or '(?!)'})$", "mcp_instructions")
    return Section(SERVERS_HEADING, "mcp_instructions", inner=(first, known))


class ClaudeCode(Markers):
    client = "claude"
    prefix = "mcp__"
    in_tools = dict.fromkeys(("Agent", "Task"), (replace(AGENTS, stop=PARAGRAPH),))
    in_results = (_reminder(NOTICES),)

    def recognises(self, prompt: Prompt) -> bool:
        return any(text.lstrip().startswith(IDENTITY) for text in prompt.said_by("system"))

    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        listings = [text for text in prompt.said_by("user", "developer") if DEFERRED in text]
        names = "\n".join([*(tool.name for tool in prompt.tools), *listings])
        return frozenset(known) | {spelled(server, known) for server in re.findall(r"^mcp__(\S+?)__", names, re.M)}

    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        notices = (*NOTICES, _server_instructions(servers))
        match role:
            case "system":
                return (notices[-1], Section(r"^gitStatus: ", "scaffolding", "git status"))
            case "developer":
                return notices
            case "user":
                return (_reminder(notices), LOADED_SKILL)
        return ()

    def unmarked(self, role: Role) -> Label:
        return unrecognised(self.client) if role == "developer" else super().unmarked(role)

    def failed(self, result: ToolResult) -> bool:
        return result.error


MARKERS = ClaudeCode()
