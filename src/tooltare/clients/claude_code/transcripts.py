"""Claude Code's transcripts: `projects/<folder>/<session>.jsonl`, with its subagents' beside it."""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.claude_code import home
from tooltare.clients.transcripts import (
    HookRun,
    Session,
    ToolCall,
    Turn,
    epoch,
    part,
    rows,
    subject_of,
    text_bytes,
    written_since,
)
from tooltare.errors import TooltareError
from tooltare.files import read_bytes
from tooltare.jsondata import JsonObject, as_object, as_string
from tooltare.models.anthropic import read_usage
from tooltare.models.fields import content
from tooltare.models.prompt import Usage
from tooltare.models.saved import SavedRequest

_SUBJECTS = {"Read": "file", "Skill": "skill", "Agent": "agent", "Task": "agent", "ReadMcpResourceTool": "server"}
_TYPED = re.compile(rb"<command-name>/?([^<\\]+)</command-name>")
# A command that runs in a subagent is written just as it was typed.
_TYPED_PLAINLY = re.compile(rb'"/([^\s"/\\]+)[ "\\]')
_DECLINED = b"\"The user doesn't want to"


class _Written(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: int | None = 0


class _Usage(msgspec.Struct, gc=False):
    input_tokens: int | None = 0
    cache_read_input_tokens: int | None = 0
    cache_creation_input_tokens: int | None = 0
    cache_creation: _Written | None = None
    output_tokens: int | None = 0


class _Block(msgspec.Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = Raw()
    tool_use_id: str = ""
    content: Raw = Raw()
    is_error: bool | None = False


class _Message(msgspec.Struct, gc=False):
    id: str = ""
    model: str = ""
    usage: _Usage | None = None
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


class _Row(msgspec.Struct, gc=False):
    type: str = ""
    subtype: str = ""
    timestamp: datetime | None = None
    cwd: str = ""
    isSidechain: bool = False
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


_ROW = msgspec.json.Decoder(_Row, strict=False)
_BLOCKS = msgspec.json.Decoder(list[_Block])
_ATTACHMENT = msgspec.json.Decoder(_Attachment)


def sessions(since: float) -> Iterator[Session]:
    for path in written_since(home() / "projects", "*/*.jsonl", since):
        session = Session(path.stem, "claude", path=path, threads={path.stem})
        for file in (path, *written_since(path.with_suffix(""), "subagents/**/agent-*.jsonl", 0)):
            _Reader(session, subagent=file != path).read(file)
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


def _reported(usage: _Usage) -> Usage:
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    for_an_hour = (usage.cache_creation or _Written()).ephemeral_1h_input_tokens or 0
    return Usage(
        (usage.input_tokens or 0) + read + written,
        read,
        written,
        output=usage.output_tokens or 0,
        cache_write_1h=for_an_hour,
    )


class _Reader:
    def __init__(self, session: Session, *, subagent: bool) -> None:
        self.session, self.subagent = session, subagent
        self.turns: dict[tuple[str, str], Turn] = {}
        self.waiting: dict[str, ToolCall] = {}
        self.prefixes: dict[object, str] = {}  # by the hash of a shape, and by the id of each request that had it

    def read(self, path: Path) -> None:
        for row in rows(path, _ROW):
            if row.cwd and not self.session.project:
                self.session.project = row.cwd
            if row.type == "assistant" and isinstance(row.message, _Message):
                self._reply(row, row.message)
            elif row.type == "user" and isinstance(row.message, _Message):
                self._answer(row, row.message.content)
            elif row.type == "attachment" and (attachment := part(row.attachment, _ATTACHMENT)):
                self._attachment(attachment)
            elif row.type == "api-request" and isinstance(row.id, str):
                self.prefixes[row.id] = self.prefixes.get(row.shapeHash, "")
            elif row.type == "agent-setting":  # the session itself runs as this agent
                self.session.uses.add(("agent", row.agentSetting))
            elif row.shape:
                self._shape(row.shapeHash, row.shape)
            elif row.subtype == "compact_boundary" and not self.subagent:
                self.session.compactions.append(epoch(row.timestamp))
            elif row.subtype == "stop_hook_summary":
                self._hooks("Stop", row.hookInfos)

    def _reply(self, row: _Row, message: _Message) -> None:
        """One reply is written as a row per content block, each with the usage so far."""
        if message.model == "<synthetic>":  # the client's own notice, such as an API error
            return
        time, subagent, usage = epoch(row.timestamp), self.subagent or row.isSidechain, message.usage or _Usage()
        key = (message.id or str(time), row.requestId or row.requestRef)
        if (turn := self.turns.get(key)) is None:
            prefix = self.prefixes.get(row.requestRef, "")
            turn = self.turns[key] = Turn(
                f"{message.id}@{time}", time, sys.intern(message.model), None, subagent, prefix
            )
            self.session.turns.append(turn)
        if not turn.usage or (usage.output_tokens or 0) > turn.usage.output:
            turn.usage = _reported(usage)
        for block in part(message.content, _BLOCKS) or ():
            if block.type == "tool_use" and block.id not in self.waiting:
                call = ToolCall(f"{block.id}@{turn.time}", time, *_split_name(block.name), len(self.turns) - 1)
                call.subject, call.subagent = subject_of(block.name, block.input, _SUBJECTS), subagent
                self.session.note_skill_folders(block.input)
                self.waiting[block.id] = call
                self.session.calls.append(call)

    def _answer(self, row: _Row, content: Raw) -> None:
        results = [block for block in part(content, _BLOCKS) or () if block.type == "tool_result"]
        for block in results:
            if call := self.waiting.pop(block.tool_use_id, None):
                call.failed = bool(block.is_error) and not bytes(block.content).startswith(_DECLINED)
                call.result_bytes, call.seconds = text_bytes(block.content), max(epoch(row.timestamp) - call.time, 0)
        text = memoryview(content)
        if not results and (typed := _TYPED.search(text) or _TYPED_PLAINLY.match(text)):
            self.session.typed.append(typed[1].decode(errors="replace"))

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
