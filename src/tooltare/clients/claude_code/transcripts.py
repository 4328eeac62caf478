"""Claude Code's transcripts: `projects/<folder>/<session>.jsonl`, with its subagents' beside it."""

import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.claude_code import home
from tooltare.clients.content import describe
from tooltare.clients.outcomes import outcome_of_call
from tooltare.clients.rows import DAMAGED, RowFile, epoch, part, size_of, text_of, written_since
from tooltare.clients.transcripts import About, HookRun, Session, ToolCall, Turn
from tooltare.errors import TooltareError
from tooltare.files import read_bytes
from tooltare.jsondata import JsonObject, as_object, as_string
from tooltare.models.anthropic import read_usage
from tooltare.models.fields import content
from tooltare.models.saved import SavedRequest

_SUBJECTS: dict[str, About] = {
    "Read": "file",
    "Skill": "skill",
    "Agent": "agent",
    "Task": "agent",
    "ReadMcpResourceTool": "server",
    "ToolSearch": "query",
}
# The types of row that hold no turn and no call. `progress` repeats what a subagent's own transcript has.
_BOOKKEEPING = re.compile(
    r"system|attachment|progress|summary|tag|mode|permission-mode|last-prompt|queue-operation|tools-used|cost-state"
    r"|content-replacement|attribution-snapshot|worktree-state|atis-latch|bridge-session"
    r"|call-started"  # repeats a `tool_use` block of an assistant row
    r"|(?:api-request|file-history|agent)-[\w-]+|\w+-(?:title|link)"
)
_TYPED = re.compile(r"<command-name>/?([^<\n]+)</command-name>")
# A command that runs in a subagent is written just as it was typed.
_TYPED_PLAINLY = re.compile(r"/([^\s/]+)(?:\s|$)")
# A model that can take a million tokens is often run with this window. A transcript shows that only by compacting
# by itself at about five sixths of it.
STANDARD_WINDOW = 200_000
_COMPACTS_AT = range(STANDARD_WINDOW * 3 // 4, STANDARD_WINDOW)
_DECLINED = "The user doesn't want to"


class _Block(msgspec.Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    text: str = ""
    input: Raw = Raw()
    tool_use_id: str = ""
    content: Raw = Raw()
    is_error: bool | None = False


class _Message(msgspec.Struct, gc=False):
    id: str = ""
    model: str = ""
    usage: JsonObject | None = None
    content: Raw = Raw()


class _Hook(msgspec.Struct, gc=False):
    command: str = ""
    durationMs: float | None = None


class _Attachment(_Hook, gc=False):
    type: str = ""
    hookEvent: str = ""
    server: str = ""
    names: list[str] | None = None
    addedNames: list[str] = []
    addedTypes: list[str] = []
    pendingMcpServers: list[str] = []
    failedMcpServers: list[str | dict[str, object]] = []


class _Tool(msgspec.Struct, gc=False):
    name: str = ""
    description: Raw = Raw()
    input_schema: Raw = Raw()
    defer_loading: bool = False


class _Shape(msgspec.Struct, gc=False):
    system: Raw = Raw()
    tools: list[_Tool] = []


class _Compaction(msgspec.Struct, gc=False):
    trigger: str = ""
    preTokens: int = 0


class _Row(msgspec.Struct, gc=False):
    type: str = ""
    subtype: str = ""
    timestamp: datetime | None = None
    cwd: str = ""
    isSidechain: bool = False
    agentId: str | None = None
    agentSetting: str = ""
    agentType: str = ""
    id: object = None
    requestId: str | None = None
    requestRef: str = ""
    shapeHash: str = ""
    shape: _Shape | None = None
    message: _Message | str | None = None
    attachment: Raw = Raw()
    hookInfos: list[_Hook] = []
    compactMetadata: _Compaction | None = None


_ROW = msgspec.json.Decoder(_Row, strict=False)
_CONTENT: msgspec.json.Decoder[str | list[_Block]] = msgspec.json.Decoder(str | list[_Block])
_ATTACHMENT = msgspec.json.Decoder(_Attachment)


def sessions(since: float) -> Iterator[Session]:
    for path in written_since(home() / "projects", "*/*.jsonl", since):
        session = Session(path.stem, "claude", path=path, threads={path.stem})
        for file in (path, *written_since(path.with_suffix(""), "subagents/**/agent-*.jsonl", 0)):
            _Reader(session, RowFile(file, session), "" if file == path else file.stem).read()
            if file != path and (agent := _agent_of(file)):
                session.uses.add(("agent", agent))
        yield session


def _agent_of(transcript: Path) -> str:
    """A command or a hook starts a subagent with no call."""
    with suppress(TooltareError):
        about = part(read_bytes(transcript.with_suffix(".meta.json"), 2**20), _ROW)
        return about.agentType if about else ""
    return ""


def _split_name(name: str) -> tuple[str, str]:
    """The server and the tool of a name on the wire."""
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return (sys.intern(server), sys.intern(tool)) if name.startswith("mcp__") else ("", sys.intern(name))


class _Conversation(msgspec.Struct):
    turns: dict[tuple[str, str], Turn] = {}
    calls: list[ToolCall] = []
    prompt_bytes: int = 0  # what the user has said since the last turn


class _Reader:
    """Reads one file. Older versions wrote subagents' rows into the main file, marked as side chains."""

    def __init__(self, session: Session, file: RowFile, thread: str) -> None:
        self.session, self.file, self.thread = session, file, thread
        self.subagent = bool(thread)
        self.has_standard_window = False
        self.counts: object = None  # the last reply and its usage, which its next row mostly repeats
        self.conversations: dict[str, _Conversation] = defaultdict(_Conversation)
        self.calls: dict[str, ToolCall] = {}
        self.prefixes: dict[object, str] = {}  # by the hash of a shape, and by the id of each request that had it

    def read(self) -> None:
        for row in self.file.rows(_ROW):
            if row.cwd and not self.session.project:
                self.session.project = row.cwd
            if row.type in ("assistant", "user"):
                self._message(row)
            elif row.type == "attachment" and (attachment := part(row.attachment, _ATTACHMENT)):
                self._attachment(attachment)
            elif row.type == "api-request":
                self.prefixes[str(row.id)] = self.prefixes.get(row.shapeHash, "")
            elif row.type == "agent-setting":  # the session itself runs as this agent
                self.session.uses.add(("agent", row.agentSetting))
            elif row.shape:
                self._shape(row.shapeHash, row.shape)
            elif row.subtype == "compact_boundary" and not (self.subagent or row.isSidechain):
                self._compaction(row)
            elif row.subtype == "stop_hook_summary":
                self._hooks("Stop", row.hookInfos)
            elif not _BOOKKEEPING.fullmatch(row.type):
                self.file.skip_unknown(row.type)
        self._finish()

    def _finish(self) -> None:
        for thread, conversation in self.conversations.items():
            turns = list(conversation.turns.values())
            if self.has_standard_window and all(turn.input_tokens <= STANDARD_WINDOW for turn in turns):
                for turn in turns:
                    turn.ceiling = STANDARD_WINDOW
            self.session.add_thread(thread, turns, conversation.calls)

    def _compaction(self, row: _Row) -> None:
        self.session.compactions.append(epoch(row.timestamp))
        about = row.compactMetadata
        self.has_standard_window |= bool(about and about.trigger == "auto" and about.preTokens in _COMPACTS_AT)

    def _message(self, row: _Row) -> None:
        message = row.message if isinstance(row.message, _Message) else None
        content = part(message.content, _CONTENT) if message and message.content else []
        if not message or content is None:
            self.file.skip(DAMAGED)
            return
        blocks = [_Block("text", text=content)] if isinstance(content, str) else content
        conversation = self.conversations[self.thread or ((row.agentId or "side chain") if row.isSidechain else "")]
        if row.type == "user":
            self._answer(row, blocks, conversation)
        elif message.model != "<synthetic>":  # that is the client's own notice, such as an API error
            self._reply(row, message, blocks, conversation)

    def _reply(self, row: _Row, message: _Message, blocks: list[_Block], conversation: _Conversation) -> None:
        """One reply is written as a row per content block. Some providers give the usage only with the last."""
        time = epoch(row.timestamp)
        key = (message.id or str(time), row.requestId or row.requestRef)
        if (turn := conversation.turns.get(key)) is None:
            turn = conversation.turns[key] = Turn(f"{message.id}@{time}", time, sys.intern(message.model), None)
            turn.prefix = self.prefixes.get(row.requestRef, "")
            turn.prompt_bytes, conversation.prompt_bytes = conversation.prompt_bytes, 0
        usage = read_usage(message.usage or {}) if (key, message.usage) != self.counts else None
        self.counts = (key, message.usage)
        if usage and (not turn.usage or usage.others or usage.output >= turn.usage.output):
            turn.usage = usage
        for block in blocks:
            turn.reply_bytes += size_of(block.text)
            if block.type == "tool_use" and block.id not in self.calls:
                call = ToolCall(f"{block.id}@{turn.time}", time, *_split_name(block.name), len(conversation.turns) - 1)
                describe(call, block.input, _SUBJECTS)
                self.session.note_skill_folders(block.input)
                self.calls[block.id] = call
                conversation.calls.append(call)
            elif block.type.endswith(("_use", "_call")) and block.type not in ("tool_use", "server_tool_use"):
                self.file.skip_unknown(f"assistant/{block.type}")

    def _answer(self, row: _Row, blocks: list[_Block], conversation: _Conversation) -> None:
        for block in blocks:
            if block.type == "tool_result" and (call := self.calls.pop(block.tool_use_id, None)):
                text, failed = text_of(block.content), bool(block.is_error)
                declined = failed and text.startswith(_DECLINED)
                call.outcome = "cancelled" if declined else outcome_of_call(call, text, failed=failed)
                call.result_bytes, call.seconds = size_of(text), max(epoch(row.timestamp) - call.time, 0)
            elif block.text:
                conversation.prompt_bytes += size_of(block.text)
                if typed := _TYPED.search(block.text) or _TYPED_PLAINLY.match(block.text):
                    self.session.typed.append(typed[1])

    def _attachment(self, attachment: _Attachment) -> None:
        if attachment.hookEvent and attachment.hookEvent != "Stop":  # a Stop hook is in its summary row too
            self._hooks(attachment.hookEvent, [attachment])
        elif attachment.type == "mcp_resource":  # the user mentioned it with `@`
            self.session.uses.add(("server", attachment.server))
        elif self.subagent:
            return
        elif attachment.type == "skill_listing" and attachment.names is not None:
            self.session.offer("skill", attachment.names)
        elif attachment.type == "agent_listing_delta":
            self.session.offer("agent", attachment.addedTypes)
        elif attachment.type == "deferred_tools_delta":
            self._offer_tools(attachment.addedNames)
            self.session.offer("server", attachment.pendingMcpServers)  # its tool search waits for these
            failed = (item if isinstance(item, str) else item.get("name") for item in attachment.failedMcpServers)
            self.session.broken.update(str(name) for name in failed)

    def _shape(self, name: str, shape: _Shape) -> None:
        digest = hashlib.sha1(shape.system, usedforsecurity=False)
        for tool in shape.tools:
            if not tool.defer_loading:  # a tool that search has loaded is outside the cached prefix
                digest.update(b"".join((tool.name.encode(), tool.description, tool.input_schema)))
        self.prefixes[name] = digest.hexdigest()[:16]
        if shape.tools and not self.subagent:
            names = [tool.name for tool in shape.tools]
            self.session.holds_request = True
            self._offer_tools(names)
            if "Skill" not in names:
                self.session.offer("skill", ())
            if "Agent" not in names:
                self.session.offer("agent", ())

    def _offer_tools(self, names: list[str]) -> None:
        tools = [_split_name(name) for name in names]
        self.session.offer("server", (server for server, _ in tools if server))
        self.session.offer("tool", (sys.intern(f"{server}.{tool}") for server, tool in tools if server))
        self.session.offer("builtin", (tool for server, tool in tools if not server))

    def _hooks(self, event: str, hooks: list[_Hook]) -> None:
        self.session.hooks += [
            HookRun(event, sys.intern(h.command), h.durationMs / 1000) for h in hooks if h.durationMs
        ]


def first_request(rows: Iterable[JsonObject]) -> SavedRequest:
    """A transcript holds the system prompt and tools as a shape, and injected messages as blobs, each by hash."""
    shapes: dict[str, JsonObject] = {}
    blobs: dict[str, JsonObject] = {}
    typed: JsonObject = {}
    body: JsonObject = {}
    for row in rows:
        kind, message = row.get("type"), as_object(row.get("message"))
        if kind == "api-request-shape":
            shapes[as_string(row.get("shapeHash"))] = as_object(row.get("shape"))
        elif kind == "api-request-blob":
            blobs[as_string(row.get("hash"))] = message
        elif kind == "user":
            typed = message
        elif kind == "api-request" and not row.get("keep") and (shape := shapes.get(as_string(row.get("shapeHash")))):
            # A message that went out as it was typed has no blob.
            messages = [blobs.get(as_string(part.get("text")), typed) for part in content(row.get("tail"))]
            body = as_object(row.get("params")) | shape | {"messages": messages}
        elif kind == "assistant" and body:
            usage = read_usage(as_object(message.get("usage")))
            return SavedRequest(body, "/v1/messages", usage.input if usage else None)
    if not body:
        raise TooltareError(
            "this Claude Code transcript has no request rows, which older versions don't write."
            " Run `tooltare measure -- claude` instead."
        )
    return SavedRequest(body, "/v1/messages")


class _PromptRow(msgspec.Struct, gc=False):
    type: str = ""
    timestamp: datetime | None = None
    message: _Message | str | None = None
    isMeta: bool = False
    isSidechain: bool = False
    isCompactSummary: bool = False


def user_prompts(session: Session) -> Iterator[tuple[float, str]]:
    """The client writes its own notices as the user's messages too, in tags or brackets."""
    assert session.path
    for row in RowFile(session.path, session).rows(msgspec.json.Decoder(_PromptRow, strict=False)):
        is_own = row.isMeta or row.isSidechain or row.isCompactSummary
        if row.type == "user" and isinstance(row.message, _Message) and not is_own:
            text = re.sub(r"(?s)<([a-z]+[-_][a-z_-]+)>.*?</\1>", "", whole := text_of(row.message.content)).strip()
            if whole and not text.startswith("[Request interrupted"):
                yield epoch(row.timestamp), text
