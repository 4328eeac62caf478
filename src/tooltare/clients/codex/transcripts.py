"""Codex's transcripts: `sessions/Y/M/D/rollout-*.jsonl`, one for each thread. Codex compresses older ones."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.codex import home
from tooltare.clients.codex.calls import CallReader, split_name
from tooltare.clients.content import kind_of, read_command, subject_of
from tooltare.clients.outcomes import outcome_of_call
from tooltare.clients.rows import (
    DAMAGED,
    RowFile,
    epoch,
    first_row,
    note_unreadable,
    part,
    size_of,
    text_of,
    written_since,
)
from tooltare.clients.transcripts import Session, Subject, ToolCall, Turn
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_count, as_object
from tooltare.models.prompt import Usage
from tooltare.models.saved import SavedRequest

NO_TOOLS = "Codex doesn't write this model's tools to its transcript. `tooltare measure -- codex` shows them."
# The tool behind each type of call that has no name of its own.
_CALLS = {
    "function_call": "",
    "custom_tool_call": "",
    "local_shell_call": "local_shell",
    "tool_search_call": "tool_search",
    "web_search_call": "web_search",
    "image_generation_call": "image_generation",
}
# The tool behind each event that ends a call. Newer versions write completed items in place of the `_end` events.
_ENDINGS = {
    "CommandExecution": "exec_command",
    "exec_command_end": "exec_command",
    "FileChange": "apply_patch",
    "patch_apply_end": "apply_patch",
    "WebSearch": "web_search",
    "web_search_end": "web_search",
    "ImageView": "view_image",
    "McpToolCall": "",
    "mcp_tool_call_end": "",
}
# The types of row, event and item that add nothing to the turns and calls that other rows give.
_BOOKKEEPING = re.compile(
    r"session_meta|world_state|additional_tools|ghost_snapshot|(?:context_)?compact\w+|inter_agent_\w+|error|warning"
    r"|(?:agent|task|turn|thread|collab|sub_agent|dynamic_tool|guardian|image_generation|view_image|undo)_\w+"
    r"|\w+_review_mode|AgentMessage|Reasoning|Plan|HookPrompt|ContextCompaction|ImageGeneration|Extension|Sleep"
    r"|\w+ReviewMode|CollabAgentToolCall|DynamicToolCall|SubAgentActivity"
)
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
    model_context_window: int | None = None


class _Result(msgspec.Struct, gc=False):
    """An MCP result. An event wraps it in `Ok`, or has `Err` in its place."""

    content: Raw = Raw()
    structuredContent: Raw = Raw()
    isError: bool | None = False
    Ok: "_Result | None" = None
    Err: str | None = None


class _Command(msgspec.Struct, gc=False):
    type: str = ""
    cmd: str = ""
    path: str | None = None


class _Settings(msgspec.Struct, gc=False):
    service_tier: str | None = None


class _Payload(msgspec.Struct, gc=False):
    """The fields of every type of row, event and item that is read."""

    type: str = ""
    id: str | None = None
    forked_from_id: str | None = None
    thread_id: str | None = None
    source: Raw = Raw()
    cwd: str | None = None
    model: str | None = None
    model_context_window: int | None = None
    thread_settings: _Settings | None = None
    info: _Counts | None = None
    usage: _Usage | None = None
    thread_token_usage: _Usage | None = None
    role: str = ""
    content: Raw = Raw()
    message: Raw = Raw()
    name: str | None = None
    namespace: str | None = None
    call_id: str | None = None
    arguments: Raw = Raw()
    input: Raw = Raw()
    action: Raw = Raw()
    output: Raw = Raw()
    tools: Raw = Raw()
    item: "_Payload | None" = None
    invocation: "_Payload | None" = None
    started_at_ms: float | None = None
    server: str = ""
    tool: str = ""
    status: object = None
    success: bool | None = None
    exit_code: int | None = None
    command: object = None
    parsed_cmd: list[_Command] = []
    aggregated_output: Raw = Raw()
    result: Raw = Raw()
    error: Raw = Raw()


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
_RESULT = msgspec.json.Decoder(_Result)
_TEXTS = msgspec.json.Decoder(list[_Text])


def sessions(since: float) -> Iterator[Session]:
    paths = sorted(written_since(home(), "*sessions/**/rollout-*", since), key=lambda path: path.name)
    threads = [_thread(path) for path in paths if path.suffix != ".tmp"]
    present = {thread.id for thread in threads}
    # A subagent whose parent's transcript is gone is a session of its own.
    parents = {thread.id: thread.parent for thread in threads if thread.parent and thread.parent in present}
    forks = {thread.id: origin for thread in threads if (origin := thread.forked_from or thread.parent)}
    families: dict[str, list[_Thread]] = defaultdict(list)
    for thread in threads:  # a file's name starts with its thread's start time, so a parent comes first
        families[_root(thread.id, parents)].append(thread)
    for root, members in families.items():
        session = Session(root, "codex", members[0].project, path=members[0].path, threads={m.id for m in members})
        session.holds_request = members[0].path.suffix == ".jsonl"
        for thread in members:
            if thread.path.suffix in (".jsonl", ".zst"):
                _Reader(session, RowFile(thread.path, session), thread.id, _root(root, forks)).read()
            else:
                note_unreadable(session, thread.path, "its format is not known")
        yield session


def _thread(path: Path) -> _Thread:
    row = first_row(path, _ROW)
    meta = row.payload if row and row.type == "session_meta" else _Payload()
    parent = _PARENT.search(bytes(meta.source))
    name = meta.id or path.name.partition(".")[0]
    return _Thread(
        path, name, meta.cwd or "", parent[1].decode(errors="replace") if parent else None, meta.forked_from_id
    )


def _root(thread: str, parents: dict[str, str]) -> str:
    for _ in parents:
        if thread not in parents:
            break
        thread = parents[thread]
    return thread


class _Reader:
    """Reads one thread. A subagent or a fork starts with its parent's rows, newly stamped, so ids hold no time."""

    def __init__(self, session: Session, file: RowFile, thread: str, lineage: str) -> None:
        self.session, self.file, self.thread, self.lineage = session, file, thread, lineage
        self.subagent = thread != session.id
        self.model = self.tier = ""
        self.ceiling: int | None = None
        self.turns: list[Turn] = []
        self.next = Turn("", 0, "", None)  # gathers the rows of a reply, whose usage comes last
        self.early_usage: _Counts | None = None  # written before the reply's calls have ended
        self.calls = CallReader()
        self.skills: dict[str, str] = {}  # the name of the skill in each folder

    def read(self) -> None:
        time = 0.0
        for row in self.file.rows(_ROW):
            time = epoch(row.timestamp)
            self._row(row.payload.type if row.type in ("event_msg", "response_item", "") else row.type, row, time)
        if self.early_usage:
            self._usage(self.early_usage, time)
        calls = self.calls.calls()
        for call in calls:
            if call.kind == "reads" and call.detail and not call.subject:
                call.subject = self._read_subject(call.detail)
        self.session.add_thread(self.thread if self.subagent else "", self.turns, calls)
        uses = self.session.uses
        uses |= {("skill", name) for folder, name in self.skills.items() if ("skill folder", folder) in uses}

    def _row(self, kind: str, row: _Row, time: float) -> None:
        payload = row.payload
        self.ceiling = payload.model_context_window or self.ceiling
        if kind == "item_completed" and payload.item:
            if payload.thread_id not in (None, self.thread):
                return
            kind, payload = payload.item.type, payload.item
        if kind in _CALLS:
            self._call(kind, payload, time)
        elif kind in ("function_call_output", "custom_tool_call_output", "tool_search_output"):
            output = text_of(payload.output) if payload.output else bytes(payload.tools).decode(errors="replace")
            self.calls.answered(payload.call_id or "", output, time)
        elif kind in _ENDINGS:
            self._ending(kind, payload, row.payload.started_at_ms, time)
        elif kind in ("reasoning", "message", "user_message", "UserMessage"):
            self._message(kind, payload, time)
        else:
            self._state(kind, payload, time)

    def _message(self, kind: str, payload: _Payload, time: float) -> None:
        if kind == "reasoning" or payload.role == "assistant":
            self.next.time = self.next.time or time
            self.next.reply_bytes += size_of(text_of(payload.content)) if kind == "message" else 0
        elif kind == "message":  # the user's own words come again as an event, without what Codex adds to them
            self._notice(payload.content)
        else:
            self.next.prompt_bytes += size_of(text_of(payload.message or payload.content))

    def _state(self, kind: str, payload: _Payload, time: float) -> None:
        if kind == "token_count":
            if payload.info:
                self._usage(payload.info, time)
        elif kind == "token_usage_record":
            if payload.usage and payload.thread_token_usage and payload.thread_id == self.thread:
                self.early_usage = _Counts(payload.thread_token_usage, payload.usage)
        elif kind == "turn_context":
            self.model = sys.intern(payload.model or "")
        elif payload.thread_settings:
            self.tier = payload.thread_settings.service_tier or ""
        elif kind == "compacted":
            self.next.time = 0
            self.session.compactions += [] if self.subagent else [time]
        elif not _BOOKKEEPING.fullmatch(kind):
            self.file.skip_unknown(kind)

    def _usage(self, counts: _Counts, time: float) -> None:
        total, last = counts.total_token_usage, counts.last_token_usage
        name = f"{self.lineage}:{total.input_tokens}:{total.cached_input_tokens}:{total.output_tokens}"
        self.ceiling, self.early_usage = counts.model_context_window or self.ceiling, None
        if last.input_tokens and not (self.turns and self.turns[-1].id == name):
            turn, self.next = self.next, Turn("", 0, "", None)
            turn.id, turn.time, turn.model, turn.ceiling = name, turn.time or time, self.model, self.ceiling
            cache = (last.cached_input_tokens, last.cache_write_input_tokens)
            turn.usage = Usage(last.input_tokens, *cache, output=last.output_tokens, tier=self.tier)
            self.turns.append(turn)

    def _call(self, kind: str, payload: _Payload, time: float) -> None:
        if not (tool := _CALLS[kind] or payload.name):
            self.file.skip(DAMAGED)
            return
        arguments = payload.arguments or payload.input or payload.action
        # A search that the provider ran has no id, and its status is all the output there is.
        name = payload.call_id or payload.id or f"{kind}:{len(self.turns)}:{hash(bytes(arguments))}"
        server, tool = split_name(".".join(filter(None, (payload.namespace, tool))))
        call = ToolCall(f"{name}@{self.lineage}", time, server, tool, len(self.turns))
        if kind in ("web_search_call", "image_generation_call"):
            call.outcome = (
                "ok" if payload.status == "completed" else "tool_error" if payload.status == "failed" else None
            )
        self.next.time = self.next.time or time
        self.calls.asked(name, call, text_of(arguments))
        self.session.note_skill_folders(arguments)

    def _ending(self, kind: str, event: _Payload, started_ms: float | None, ended: float) -> None:
        name, asked = event.call_id or event.id or "", event.invocation or event
        if _ENDINGS[kind] == "web_search" and not name.startswith("exec-"):
            return  # its `web_search_call` row comes later, with no id to pair it by
        if not (tool := _ENDINGS[kind] or asked.tool):
            self.file.skip(DAMAGED)
            return
        time = min(started_ms / 1000, ended) if started_ms else ended
        call = ToolCall(f"{name}@{self.lineage}", time, sys.intern(asked.server), sys.intern(tool), len(self.turns))
        call.seconds, call.kind = ended - time, kind_of(asked.server, tool)
        call.subject = subject_of(tool, asked.arguments, {})
        wrapped = part(event.result, _RESULT) or _Result()
        result = wrapped.Ok or wrapped
        text = result.Err or text_of(result.content or event.aggregated_output or event.error)
        call.result_bytes = max(size_of(text), len(result.structuredContent))
        failed = bool(event.exit_code or result.isError or result.Err or event.success is False)
        if event.status == "declined":
            call.outcome = "cancelled"
        elif failed or event.status in (None, "completed", "failed"):
            call.outcome = outcome_of_call(call, text, failed=failed or event.status == "failed")
        if tool == "exec_command":
            if not self.calls.has(name):
                call.kind, call.detail = read_command(event.command or "; ".join(one.cmd for one in event.parsed_cmd))
            files = (one.path or "" if one.type == "read" else "" for one in event.parsed_cmd)
            call.subject = next(map(self._read_subject, filter(None, files)), None)
        self.calls.ended(name, call)

    def _read_subject(self, file: str) -> Subject:
        """The model uses a skill by reading it."""
        return ("skill", self.skills.get(skill[1], skill[1])) if (skill := _SKILL_FILE.search(file)) else ("file", file)

    def _notice(self, content: Raw) -> None:
        for text in () if self.subagent else (block.text for block in part(content, _TEXTS) or ()):
            if typed := _TYPED.match(text):
                self.session.typed.append(typed[1])
            elif text.startswith("<skills_instructions>"):
                self.session.offer("skill", re.findall(r"(?m)^- ([^\s:`]+)", text))
                self.skills |= {folder: name for name, folder in _LISTED.findall(text)}
            elif text.startswith("<tools>\nDeferred"):
                self.session.offer("server", re.findall(r"(?m)^- mcp__([^\s:]+)", text))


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


def user_prompts(session: Session) -> Iterator[tuple[float, str]]:
    """Codex sends instruction files, skills and its own notices as the user's messages too."""
    assert session.path
    for row in RowFile(session.path, session).rows(_ROW):
        if row.payload.type == "message" and row.payload.role == "user":
            text = text_of(row.payload.content)
            if not re.match(r"\s*(?:<\w+[ >]|# AGENTS\.md instructions)", text):
                yield epoch(row.timestamp), text
