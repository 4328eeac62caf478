"""OpenCode's markers. It sends one system text, and names a server's tool `server_tool`."""

import re
from collections.abc import Collection, Sequence

from tooltare.clients.markers import Markers
from tooltare.clients.sections import BULLET, Section, named_entries, tagged
from tooltare.clients.spelling import Owner, by_prefix, guess_servers
from tooltare.models.prompt import Prompt, Role, ToolResult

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


class OpenCode(Markers):
    client = "opencode"
    in_tools = {"task": (AGENTS,), "execute": (DECLARED,)}
    in_results = (
        Section(
            r"<system-reminder>\n(?=Instructions from: )", "instructions", end="^</system-reminder>", inner=(FILE,)
        ),
    )

    def recognises(self, prompt: Prompt) -> bool:
        return any(
            text[:16].lower() == "you are opencode" or ENVIRONMENT in text
            for text in prompt.said_by("system", "developer")
        )

    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        named = frozenset(known).union(
            *(re.findall(SERVER, text, re.M) for text in prompt.said_by("system", "developer"))
        )
        others = (tool.name for tool in prompt.tools if tool.name not in BUILTINS)
        return named | guess_servers(name for name in others if not by_prefix(name, "_", named))

    def owner(self, name: str, namespace: str, servers: Collection[str]) -> Owner | None:
        if name in BUILTINS:
            return None
        return by_prefix(name, "_", servers) or by_prefix(name, "_", guess_servers([name]))

    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        return SYSTEM if role in ("system", "developer") else ()

    def failed(self, result: ToolResult) -> bool:
        return super().failed(result) or bool(FAILURE.match(result.text))


MARKERS = OpenCode()
