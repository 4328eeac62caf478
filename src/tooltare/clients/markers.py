"""Which source each part of a request came from, and which server each tool belongs to.

Clients change weekly, so text that no marker claims is still counted, as `UNRECOGNISED` scaffolding.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tooltare.clients.base import TerminalClient
from tooltare.clients.labels import LISTING, UNRECOGNISED, Category, Label, Span
from tooltare.clients.registry import find_client, terminal_clients
from tooltare.jsondata import JsonObject, as_object
from tooltare.models.prompt import Definition, Namespace, Prompt, Role, Text, ToolCall, ToolResult
from tooltare.tools.names import FIND_TOOLS, READ_CLEARED

PARAGRAPH = r"\n\n"
LINE = r"\n"
# The entry of a Markdown list: `- name: what it is`, or the name alone.
BULLET = r"^- (?P<name>[^\n]{1,80}?(?=: )|\S+?(?=:?$))"
type Owner = tuple[str, str]  # an MCP server, and its own name for a tool
_VERBS = frozenset({"get", "list", "search", "read", "create", "add", "update", "set", "delete", "run", "query"})
_ERROR = re.compile(r"""\s*(?:\{\s*"error"\s*:\s*["{]|(?:MCP )?error\b[: ])""", re.I)
# Agents put their own notices in tags such as `system-reminder`. Any other tag may hold the user's words.
_NOTICE_WORDS = (
    "reminder|environment|context|instruction|system|notification|stdout|caveat|aborted|skill|ide_sel|ide_open"
)
_NOTICE = re.compile(rf"<([\w-]{{0,20}}(?:{_NOTICE_WORDS})[\w-]{{0,20}})>.*?(?:</\1>|\Z)", re.S)
_HOST = Label("unattributed", "", "")


@dataclass(frozen=True)
class Section:
    """A stretch that begins at `start`, whose groups `source` and `name` beat the fields. Patterns are multi-line.

    It runs to the next section of its table, or to `stop` when that comes first. One with an `end` runs to there
    whatever it holds, so that a user's own words can't pass for a marker.
    """

    start: str
    category: Category
    name: str = LISTING
    source: str = ""
    stop: str = ""
    end: str = ""
    inner: tuple["Section", ...] = ()


class Markers:
    """The patterns for one client's requests. This base class holds what is true of any agent."""

    client = "agent"
    prefix = ""  # what the name of every MCP tool starts with
    in_tools: dict[str, Sequence[Section]] = {}  # other sources that the description of a built-in tool includes
    in_results: Sequence[Section] = ()  # what the client adds to a tool's result

    def recognises(self, prompt: Prompt) -> bool:
        return False

    def servers(self, prompt: Prompt, known: Collection[str] = ()) -> frozenset[str]:
        """The `known` MCP servers, and those that the request shows."""
        return frozenset(known)

    def owner(self, name: str, namespace: str, servers: Collection[str]) -> Owner | None:
        """The server and the name of an MCP tool, or None for a built-in tool."""
        if namespace.startswith("mcp__"):
            return spelled(namespace.removeprefix("mcp__").removesuffix("__"), servers), name
        if not name.startswith(self.prefix):
            return None
        bare = name.removeprefix("mcp__")
        server, _, tool = bare.partition("__")
        return by_prefix(bare, "__", servers) or ((server, tool) if server and tool else None)

    def sections(self, role: Role, servers: Collection[str]) -> Sequence[Section]:
        """The markers in the text of this role."""
        return ()

    def unmarked(self, role: Role) -> Label:
        if role in ("system", "developer"):
            return Label("system", self.client, "system prompt")
        return Label("messages", role, "text")

    def heading(self, group: Namespace, servers: Collection[str]) -> Label:
        return self.tool(LISTING, group.name, servers)

    def failed(self, result: ToolResult) -> bool:
        """OpenAI's APIs have no flag for an error, so the wording is all there is."""
        return result.error or bool(_ERROR.match(result.text))

    def called(self, call: ToolCall, servers: Collection[str]) -> list[Owner]:
        """The MCP tools that a call reaches."""
        owner = self.owner(call.name, call.namespace, servers)
        return [owner] if owner else []

    def arguments_of(self, call: ToolCall) -> list[JsonObject]:
        """The arguments for each tool that `called` gives, as far as they can be read."""
        try:
            return [as_object(json.loads(call.arguments))]
        except (ValueError, RecursionError):
            return [{}]

    def may_call_any(self, call: ToolCall) -> bool:
        """Whether a call runs code that could reach MCP tools which `called` does not give."""
        return False

    def builtins_called(self, call: ToolCall) -> list[str]:
        """The names that may be built-in tools, in a call that runs code."""
        is_code = not call.arguments.lstrip().startswith("{")
        return list(dict.fromkeys(re.findall(r"\btools\.(\w+)\(", call.arguments))) if is_code else []

    def tool(self, name: str, namespace: str, servers: Collection[str]) -> Label:
        if name in (FIND_TOOLS, READ_CLEARED) and not namespace:
            return Label("scaffolding", "tooltare fit", name)
        if owner := self.owner(name, namespace, servers):
            return Label("mcp_tools", *owner)
        return Label("builtin_tools", self.client, name if namespace in ("", "functions") else f"{namespace}.{name}")

    def split(self, text: Text, servers: Collection[str]) -> list[Span]:
        """Spans that join up to the text."""
        rest = self.unmarked(text.role)
        spans = cut(text.text, self.sections(text.role, servers), Label(rest.category, "", rest.name))
        return [Span(self._resolved(span.label, servers, rest), span.text) for span in spans]

    def user_words(self, spans: Iterable[Span]) -> str:
        """What the user wrote, given the spans of a user's text."""
        text = "".join(span.text for span in spans if span.label == self.unmarked("user"))
        return _NOTICE.sub("", text).strip()

    def within_tool(self, tool: Definition, servers: Collection[str]) -> list[Span]:
        """The stretches of a tool's description that belong to something else."""
        return self._embedded(tool.description, self.in_tools.get(tool.name, ()), servers)

    def within_result(self, result: ToolResult) -> list[Span]:
        """The stretches of a result that the client added."""
        return self._embedded(result.text, self.in_results, ())

    def _embedded(self, text: str, sections: Sequence[Section], servers: Collection[str]) -> list[Span]:
        spans = (span for span in cut(text, sections, _HOST) if span.label != _HOST)
        return [Span(self._resolved(span.label, servers, _HOST), span.text) for span in spans]

    def _resolved(self, label: Label, servers: Collection[str], rest: Label) -> Label:
        """Turn the names that a marker caught into a server, a tool or a file."""
        category = label.category
        if (category, label.name) == (rest.category, rest.name):
            return rest
        if category == "mcp_tools" and not label.source:
            return self.tool(label.name, "", servers)
        if category == "deferred_listing" and label.source:
            return Label(category, spelled(label.source, servers), LISTING)
        if category == "deferred_listing" and (owner := self.owner(label.name, "", servers)):
            return Label(category, *owner)
        if category == "mcp_instructions" and label.source:
            return Label(category, spelled(label.source, servers), "instructions")
        if category == "instructions" and label.source:
            folder = label.source.rstrip("/\\") + ("\\" if "\\" in label.source else "/")
            path = label.source if label.name == LISTING else folder + label.name
            return Label(category, path, re.split(r"[/\\]", path)[-1])
        return Label(category, label.source or self.client, label.name)


def markers_for(prompt: Prompt) -> Markers:
    """The markers of the client that sent a request."""
    return next((client.markers for client in terminal_clients() if client.markers.recognises(prompt)), Markers())


def markers_of(name: str) -> Markers:
    client = find_client(name)
    return client.markers if isinstance(client, TerminalClient) else Markers()


def unrecognised(client: str) -> Label:
    return Label("scaffolding", client, UNRECOGNISED)


def tagged(tag: str, category: Category, *inner: Section) -> Section:
    """From `<tag>` to `</tag>`."""
    return Section(f"^<{tag}>", category, end=f"^</{tag}>", inner=inner)


def named_entries(tag: str, category: Category) -> Section:
    """Each `<tag><name>…</name>…</tag>` of a list."""
    return Section(rf"^ *<{tag}>\s{{0,20}}<name>(?P<name>[^<\n]*)</name>", category, end=f"</{tag}>")


def cut(text: str, sections: Sequence[Section], rest: Label) -> list[Span]:
    """Cut a text into labelled spans, which always join up to the whole text.

    `rest` labels what no section claims, and gives its source to the sections that name none.
    """
    spans: list[Span] = []
    at = 0
    for section, found, end in _claims(text, sections):
        gap = text[at : found.start()]
        if gap.strip():
            spans.append(Span(rest, gap))
            at = found.start()
        groups = found.groupdict()
        source = groups.get("source") or section.source or rest.source
        spans += cut(text[at:end], section.inner, Label(section.category, source, groups.get("name") or section.name))
        at = end
    return [*spans, Span(rest, text[at:])] if text[at:] else spans


def _claims(text: str, sections: Sequence[Section]) -> Iterator[tuple[Section, re.Match[str], int]]:
    patterns = [re.compile(section.start, re.M) for section in sections]
    ahead = [pattern.search(text) for pattern in patterns]

    def following(at: int) -> tuple[int, int] | None:
        # A marker is sought again only once it has been passed, so the text is scanned once for each.
        for index, found in enumerate(ahead):
            if found and found.start() < at:
                ahead[index] = patterns[index].search(text, at)
        return min(((found.start(), index) for index, found in enumerate(ahead) if found), default=None)

    end = 0
    while first := following(end):
        section, found = sections[first[1]], ahead[first[1]]
        assert found
        sibling = None if section.end else following(found.end())
        end = sibling[0] if sibling else len(text)
        closing = section.end or section.stop
        if closing and (closed := re.compile(rf"(?:{closing})\n*", re.M).search(text, found.end(), end)):
            end = closed.end()
        yield section, found, end


def by_prefix(name: str, separator: str, servers: Collection[str]) -> Owner | None:
    """Split a name after the longest known server that starts it."""
    starting = [server for server in servers if _plain(name).startswith(_plain(server) + separator)]
    server = max(starting, key=lambda server: (len(server), name.startswith(server), server), default=None)
    return None if server is None else (server, name[len(server) + len(separator) :])


def spelled(server: str, servers: Collection[str]) -> str:
    """A server's name as the user wrote it, given the form in which a client sends it."""
    return server if server in servers else min((s for s in servers if _plain(s) == _plain(server)), default=server)


def pattern_of(server: str) -> str:
    """A pattern for any spelling of a server's name."""
    return _plain(server).replace("_", r"[^A-Za-z0-9\n]")


def guess_servers(names: Iterable[str]) -> set[str]:
    """The likeliest servers behind names of the form `server_tool`, where either half can hold `_`."""
    groups: dict[str, list[list[str]]] = defaultdict(list)
    for name in names:
        first, *rest = name.split("_")
        if rest:
            groups[first].append(rest)
    return {_extended(first, tools) for first, tools in groups.items()}


def likely_owners(names: Collection[str], known: Collection[str]) -> dict[str, Owner]:
    """The servers behind the tools of an agent that is not known: a known one, or a word that several start with."""
    plain = {name: _plain(name) for name in names}
    counts = Counter(name.partition("_")[0] for name in plain.values())
    shared = (name for name in plain.values() if counts[first := name.partition("_")[0]] > 1 and first not in _VERBS)
    servers = {*known, *guess_servers(name for name in shared if not by_prefix(name, "_", known))} - {""}
    return {name: owner for name in sorted(names) if (owner := by_prefix(name, "_", servers))}


def _extended(server: str, tools: list[list[str]]) -> str:
    """A word that all of a server's tools start with is part of its name, unless it reads as part of theirs."""
    while len(tools) > 1 and len({words[0] for words in tools}) == 1:
        word = tools[0][0]
        if word in _VERBS or word in server or not all(re.search("[-_]", "_".join(words[1:])) for words in tools):
            break
        server, tools = f"{server}_{word}", [words[1:] for words in tools]
    return server


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)
