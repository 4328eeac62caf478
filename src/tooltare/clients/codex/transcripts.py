"""Codex's transcripts: `sessions/Y/M/D/rollout-*.jsonl`, one for each thread."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.codex import home
from tooltare.clients.transcripts import (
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
from tooltare.jsondata import JsonObject, as_count, as_object
from tooltare.models.prompt import Usage
from tooltare.models.saved import SavedRequest

# What a completed item stands for. The model's own call may be hidden in the JavaScript of `exec`.
_BUILTINS = {
    "CommandExecution": "exec_command",
    "FileChange": "apply_patch",
    "WebSearch": "web_search",
    "ImageView": "view_image",
}
_WRAPPERS = {"exec", "wait", "shell", "shell_command", *_BUILTINS.values()}
_SKILL_FILE = re.compile(r"([^/\\\s'\"]+)[/\\]SKILL\.md")
_LISTED = re.compile(r"(?m)^- ([^\s:`]+):.*[/\\]([^/\\]+)[/\\]SKILL\.md\)$")
_TYPED = re.compile(r"<skill>\s*<name>([^<]+)</name>")
_PARENT = re.compile(rb'"parent_thread_id":\s*"([^"]+)"')


class _Usage(msgspec.Struct, frozen=True, gc=False):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0


class _Counts(msgspec.Struct, gc=False):
    total_token_usage: _Usage = _Usage()
    last_token_usage: _Usage = _Usage()


class _Content(msgspec.Struct, gc=False):
    content: Raw = Raw()


class _Command(msgspec.Struct, gc=False):
    type: str = ""
    cmd: str = ""
    path: str | None = None


class _Item(msgspec.Struct, gc=False):
    type: str = ""
    id: str = ""
    server: str = ""
    tool: str = ""
    status: str = ""
    arguments: Raw = Raw()
    result: Raw = Raw()
    aggregated_output: Raw = Raw()
    parsed_cmd: list[_Command] = []


class _Payload(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    forked_from_id: str | None = None
    thread_id: str | None = None
    source: Raw = Raw()
    cwd: str | None = None
    model: str | None = None
    role: str = ""
    name: str | None = None
    namespace: str | None = None
    call_id: str | None = None
    arguments: Raw = Raw()
    input: Raw = Raw()
    content: Raw = Raw()
    info: _Counts | None = None
    item: _Item | None = None
    started_at_ms: float | None = None


class _Row(msgspec.Struct, gc=False):
    type: str = ""
    timestamp: datetime | None = None
    payload: _Payload = msgspec.field(default_factory=_Payload)


class _Text(msgspec.Struct, gc=False):
    text: str = ""


class _Thread(msgspec.Struct, frozen=True):
    path: Path
    id: str
    project: str
    parent: str | None
    forked_from: str | None


_ROW = msgspec.json.Decoder(_Row, strict=False)
_RESULT = msgspec.json.Decoder(_Content)
_TEXTS = msgspec.json.Decoder(list[_Text])


def sessions(since: float) -> Iterator[Session]:
    paths = written_since(home(), "*sessions/**/rollout-*.jsonl", since)
    threads = [thread for path in sorted(paths, key=lambda path: path.name) if (thread := _thread(path))]
    parents = {thread.id: thread.parent for thread in threads if thread.parent}
    forks = {thread.id: thread.forked_from for thread in threads if thread.forked_from}
    families: dict[str, list[_Thread]] = defaultdict(list)
    for thread in threads:  # a file's name starts with its thread's start time, so a parent comes first
        families[_root(thread.id, parents)].append(thread)
    for root, members in families.items():
        session = Session(root, "codex", members[0].project, path=members[0].path, threads={m.id for m in members})
        for thread in members:
            _Reader(session, thread.id, _root(root, forks)).read(thread.path)
        yield session


def _thread(path: Path) -> _Thread | None:
    if (row := next(rows(path, _ROW), None)) is None:
        return None
    meta, parent = row.payload, _PARENT.search(bytes(row.payload.source))
    return _Thread(
        path, meta.id or path.stem, meta.cwd or "", parent[1].decode() if parent else None, meta.forked_from_id
    )


def _split_name(name: str) -> tuple[str, str]:
    """The server and the tool of a name on the wire."""
    found = re.fullmatch(r"mcp__(.+?)(?:__|\.)(.+)", name)
    return (found[1], found[2]) if found else ("", name.rpartition(".")[2])


def _root(thread: str, parents: dict[str, str]) -> str:
    for _ in parents:
        if thread not in parents:
            break
        thread = parents[thread]
    return thread


class _Reader:
    """A subagent or a fork starts with a copy of its parent's rows, newly stamped, so ids hold no time."""

    def __init__(self, session: Session, thread: str, lineage: str) -> None:
        self.session, self.thread, self.lineage = session, thread, lineage
        self.subagent = thread != session.id
        self.model, self.turn = "", 0
        self.asked: list[ToolCall] = []
        self.has_items = False
        self.skills: dict[str, str] = {}  # the name of the skill in each folder

    def read(self, path: Path) -> None:
        for row in rows(path, _ROW):
            payload, time = row.payload, epoch(row.timestamp)
            if row.type == "turn_context":
                self.model = sys.intern(payload.model or "")
            elif row.type == "compacted" and not self.subagent:
                self.session.compactions.append(time)
            elif payload.type == "token_count" and payload.info:
                self._usage(payload.info, time)
            elif payload.type == "item_completed" and payload.item and payload.thread_id in (None, self.thread):
                self._item(payload.item, payload.started_at_ms, time)
            elif payload.type in ("function_call", "custom_tool_call") and payload.name:
                name = _split_name(".".join(filter(None, (payload.namespace, payload.name))))
                self.asked.append(self._call(payload.call_id or "", time, *name))
                self.session.note_skill_folders(payload.arguments or payload.input)
            elif payload.type == "message" and payload.role != "assistant" and not self.subagent:
                self._message(payload.content)
        uses = self.session.uses
        uses |= {("skill", name) for folder, name in self.skills.items() if ("skill folder", folder) in uses}
        # Where completed items are written they are the better record, since they include what `exec` called.
        self.session.calls += [c for c in self.asked if not (self.has_items and (c.server or c.tool in _WRAPPERS))]

    def _usage(self, counts: _Counts, time: float) -> None:
        total, last = counts.total_token_usage, counts.last_token_usage
        name = f"{self.lineage}:{total.input_tokens}:{total.cached_input_tokens}:{total.output_tokens}"
        if last.input_tokens and not (self.session.turns and self.session.turns[-1].id == name):
            usage = Usage(
                last.input_tokens, last.cached_input_tokens, last.cache_write_input_tokens, output=last.output_tokens
            )
            self.session.turns.append(Turn(name, time, self.model, usage, self.subagent))
            self.turn += 1

    def _call(self, name: str, time: float, server: str, tool: str) -> ToolCall:
        key = f"{name}@{self.lineage}"
        return ToolCall(key, time, sys.intern(server), sys.intern(tool), self.turn, subagent=self.subagent)

    def _item(self, item: _Item, started_ms: float | None, ended: float) -> None:
        if item.type != "McpToolCall" and item.type not in _BUILTINS:
            return
        self.has_items = True
        time = min(started_ms / 1000, ended) if started_ms else ended
        call = self._call(item.id, time, item.server, _BUILTINS.get(item.type, item.tool))
        call.seconds, call.failed = ended - time, item.status == "failed"
        result = part(item.result, _RESULT)
        call.result_bytes = text_bytes(result.content if result else item.aggregated_output)
        call.subject = subject_of(item.tool, item.arguments, {})
        for command in item.parsed_cmd:
            if skill := _SKILL_FILE.search(command.cmd):  # the model uses a skill by reading it
                call.subject = ("skill", self.skills.get(skill[1], skill[1]))
            elif command.type == "read" and command.path and not call.subject:
                call.subject = ("file", command.path)
        self.session.calls.append(call)

    def _message(self, content: Raw) -> None:
        for text in (block.text for block in part(content, _TEXTS) or ()):
            if typed := _TYPED.match(text):
                self.session.typed.append(typed[1])
            elif text.startswith("<skills_instructions>"):
                self.session.offer("skill", re.findall(r"(?m)^- ([^\s:`]+)", text))
                self.skills |= {folder: name for name, folder in _LISTED.findall(text)}
            elif text.startswith("<tools>\nDeferred"):
                self.session.offer("server", re.findall(r"(?m)^- mcp__([^\s:]+)", text))


NO_TOOLS = "Codex doesn't write this model's tools to its transcript. `tooltare measure -- codex` shows them."


def first_request(rows: Iterable[JsonObject]) -> SavedRequest:
    items: list[JsonObject] = []
    model = instructions = None
    reported, answered = 0, False
    for row in rows:
        kind, payload = row.get("type"), as_object(row.get("payload"))
        if kind == "session_meta":
            instructions = as_object(payload.get("base_instructions")).get("text")
        elif kind == "turn_context":
            model = payload.get("model")
        elif kind == "response_item":
            answered = answered or payload.get("role") not in ("system", "developer", "user")
            items += [] if answered else [payload]
        counts = as_object(payload.get("usage") or as_object(payload.get("info")).get("last_token_usage"))
        if reported := as_count(counts.get("input_tokens")):
            break
    if not items:
        raise TooltareError("this Codex transcript ends before its first request. Run `tooltare measure -- codex`.")
    # Where the tools are an item, so are the instructions.
    whole = any(item.get("type") == "additional_tools" for item in items)
    body = {"model": model, "input": items, "instructions": None if whole else instructions}
    return SavedRequest(body, "/v1/responses", reported or None, () if whole else (NO_TOOLS,), partial=not whole)
