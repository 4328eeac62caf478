"""What a client offers its model: the tools that are always sent, whose the others are, and their text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tooltare.clients.base import TerminalClient
from tooltare.clients.labels import LISTING, Label
from tooltare.clients.markers import Markers, Owner, likely_owners, spelled
from tooltare.clients.registry import find_client, terminal_clients
from tooltare.proxy.fit.apis.base import Dialect, WireTool
from tooltare.proxy.fit.request import Message, OfferedTool, Speaker, ToolList
from tooltare.text import printable
from tooltare.tools.names import FIND_TOOLS, READ_CLEARED
from tooltare.tools.rules import Rules
from tooltare.tools.search.names import identifiers_in

# The index of what is held back is in every request, so it is bounded.
INDEX_CHARS = 1200
# If an agent's system prompt names more of its tools than this, it is listing them, and not asking for them.
MAX_NAMED_IN_PROMPT = 5

# What agents that are not known here commonly call their file and shell tools.
_COMMON_CORE = frozenset(
    {"shell", "terminal", "execute_command", "execute_bash", "run_command", "run_terminal_cmd", "run_in_terminal"}
    | {"edit_file", "list_files", "list_dir", "write_to_file", "replace_in_file", "str_replace_editor", "ls"}
)
# A model that lacks such a tool can't end its task or leave a mode, and no words of the user would find it.
_FINISHING = re.compile(
    r"final_?(?:answer|result|output)|finish|done|submit|(?:attempt_)?completion|complete_?task|task_?(?:complete|done)"
    r"|structured_?output|(?:exit_?plan_?mode|plan_exit)",
    re.I,
)
_QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
_PIECE = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "offset": {"type": "integer"}},
    "required": ["id"],
}

# What a stretch of the prompt is about: `("server", name)` for instructions, or `("tool", key)` for a tool's listing.
type Subject = tuple[str, str]


@dataclass(frozen=True)
class ListedEntry:
    """A skill or a subagent, which is reached through one tool."""

    tool: str
    name: str
    text: str


class Offer:
    """The tools of one client's request, sorted by how `fit` treats them."""

    def __init__(
        self, dialect: Dialect, offered: ToolList, speaker: Speaker, opening: Sequence[Message], keep: Rules
    ) -> None:
        self.offered, self.tools, self.speaker = offered, offered.tools, speaker
        self._dialect, self._opening, self._keep = dialect, opening, keep
        client = find_client(speaker.markers.client)
        self._clients = [client] if isinstance(client, TerminalClient) else terminal_clients()
        self.is_known = speaker.markers.client != Markers.client
        self.find_tools, self.read_cleared = (self._unused(name) for name in (FIND_TOOLS, READ_CLEARED))
        self.own_names = frozenset({self.find_tools, self.read_cleared})
        self.skill_tool = self._first(client.skill_tool for client in self._clients)
        self._agent_tool = self._first(name for client in self._clients for name in client.agent_tools)
        # The client's own tool search, which then takes the place of `find_tools`.
        self.search = self._first(client.search_tool for client in self._clients) if self.is_known else None
        self.hosted_search = any(tool.definition.hosted.startswith("tool_search") for tool in self.tools.values())
        # What these return is the user's own words, or a skill that the model is following.
        self.never_cleared = {name.lower() for c in self._clients for name in (c.skill_tool, *c.ask_tools) if name}

    @cached_property
    def owners(self) -> dict[str, Owner]:
        """The server of each MCP tool. An agent that is not known may only show it by how its names start."""
        definitions = {key: tool.definition for key, tool in self.tools.items() if not tool.definition.hosted}
        markers, servers = self.speaker.markers, self.speaker.servers
        owners = {key: markers.owner(tool.name, tool.namespace, servers) for key, tool in definitions.items()}
        known = {key: owner for key, owner in owners.items() if owner}
        return known if self.is_known else known | likely_owners(owners.keys() - known.keys(), servers)

    @cached_property
    def always_sent(self) -> list[str]:
        core = {name.lower() for client in self._clients for name in client.core_tools}
        core |= set() if self.is_known else _COMMON_CORE
        named = self._named_in_prompt()

        def is_sent(tool: OfferedTool) -> bool:
            definition, owner = tool.definition, self.owners.get(tool.key)
            if definition.hosted or tool.key == self.search or tool.key in named:
                return True
            if tool.key.lower() in core or _FINISHING.fullmatch(tool.key):
                return True
            return self._keep.matches(tool.key, definition.name) or bool(owner and self._keep.matches(*owner))

        return [key for key, tool in self.tools.items() if not tool.definition.deferred and is_sent(tool)]

    @cached_property
    def optional(self) -> dict[str, OfferedTool]:
        """The tools that may be held back."""
        always = set(self.always_sent)
        return {key: tool for key, tool in self.tools.items() if key not in always and not tool.definition.deferred}

    @cached_property
    def entries(self) -> tuple[ListedEntry, ...]:
        """The skills and subagents whose tool may be held back."""
        return tuple(
            ListedEntry(subject[1], span.label.name, span.text)
            for message in self._opening
            for spans in self.speaker.spans(message)
            for span in spans
            if (subject := self.subject_of(span.label)) and subject[0] == "tool" and span.label.name != LISTING
        )

    def subject_of(self, label: Label) -> Subject | None:
        """What a stretch of the prompt is held back with, if anything."""
        if label.category == "mcp_instructions" and label.source in self._reachable_servers:
            return "server", label.source
        tool = {"skills": self.skill_tool, "agents": self._agent_tool}.get(label.category)
        return ("tool", tool) if tool and tool in self.optional else None

    def is_costly(self, key: str) -> bool:
        """Whether a weak match is no reason to send a tool: it brings a long listing, or it wins only because the
        client defers the tools that would have."""
        return key in self.optional and (self.is_delegating(key) or bool(self.search))

    def is_delegating(self, key: str) -> bool:
        """Whether a tool starts a skill or a subagent."""
        return key in (self.skill_tool, self._agent_tool)

    def subjects_of(self, key: str) -> list[Subject]:
        return [("tool", key), *([("server", self.owners[key][0])] if key in self.owners else [])]

    @cached_property
    def index(self) -> str:
        """What exists beside the tools that are always sent. It does not depend on the task, so it never changes."""
        servers = Counter(self.owners[key][0] for key in self.optional if key in self.owners)
        skills = [entry.name for entry in self.entries if entry.tool == self.skill_tool]
        names = [*servers, *(tool.definition.name for key, tool in self.optional.items() if key not in self.owners)]
        text = _joined(names, INDEX_CHARS)
        return f"{text}, and the skills {_joined(skills, INDEX_CHARS)}" if skills else text

    def own_tool(self, name: str) -> WireTool:
        if name == self.read_cleared:
            description = "Read again a tool result or arguments that were cleared or cut from this conversation."
            return self._dialect.own_tool(name, description, _PIECE)
        description = (
            "Load more tools. Use this only if none of your other tools fits the task."
            f" There are more tools for: {self.index}."
        )
        return self._dialect.own_tool(name, description, _QUERY)

    @cached_property
    def _reachable_servers(self) -> frozenset[str]:
        """A server's instructions come back with its first tool, so those of a server with no tools must stay."""
        deferred = self.speaker.listed_servers if self.search else ()
        servers = {spelled(server, self.speaker.servers) for server in deferred}
        return frozenset(servers | {server for server, _ in self.owners.values()})

    def _named_in_prompt(self) -> set[str]:
        """The tools that an unknown agent's own instructions ask for by name."""
        texts = [slot.value for m in self._opening if m.role != "user" and not self.is_known for slot in m.texts]
        named = self.tools.keys() & identifiers_in("\n".join(texts))
        return named if len(named) <= MAX_NAMED_IN_PROMPT else set()

    def _first(self, names: Iterator[str | None]) -> str | None:
        by_name = {tool.definition.name: key for key, tool in self.tools.items() if not tool.definition.hosted}
        return next((by_name[name] for name in names if name in by_name), None)

    def _unused(self, name: str) -> str:
        """A client's own tool keeps its name."""
        return self._unused(f"{name}_2") if name in self.tools else name


def _joined(names: Sequence[str], limit: int) -> str:
    shown: list[str] = []
    for name in names:
        limit -= len(name) + 2
        if limit < 0:
            return ", ".join([*shown, f"and {len(names) - len(shown)} more"])
        shown.append(printable(name))
    return ", ".join(shown)
