"""Gemini CLI's transcripts: `tmp/<project>/chats/session-*.jsonl`, with its subagents' in a folder beside it."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.content import describe
from tooltare.clients.gemini import home
from tooltare.clients.outcomes import outcome_of_call
from tooltare.clients.rows import RowFile, epoch, note_unreadable, part, size_of, text_of, written_since
from tooltare.clients.transcripts import About, Session, ToolCall, Turn
from tooltare.errors import TooltareError
from tooltare.files import read_bytes, read_text
from tooltare.models.prompt import Usage

_SUBJECTS: dict[str, About] = {"read_file": "file", "activate_skill": "skill", "invoke_agent": "agent"}
_DISPLAYED = re.compile(r"(.+) \((.+) MCP Server\)")
_EXIT = re.compile(r"(?m)^Exit Code: -?[1-9]")
# The client's own notices. A row with no type is the file's heading or a change to it.
_BOOKKEEPING = ("", "info", "warning", "error")
MAX_DOCUMENT_BYTES = 512 * 2**20


class _Tokens(msgspec.Struct, gc=False):
    input: int = 0
    cached: int = 0
    output: int = 0
    thoughts: int = 0


class _Output(msgspec.Struct, gc=False):
    output: Raw = Raw()
    error: Raw = Raw()
    content: Raw = Raw()


class _Response(msgspec.Struct, gc=False):
    response: _Output | None = None


class _Part(msgspec.Struct, gc=False):
    functionResponse: _Response | None = None


class _Call(msgspec.Struct, gc=False):
    id: str = ""
    name: str = ""
    displayName: str = ""
    status: str = ""
    timestamp: datetime | None = None
    args: Raw = Raw()
    result: list[_Part | str] | _Part | str | None = None


class _Row(msgspec.Struct, gc=False):
    sessionId: str = ""
    id: str = ""
    type: str = ""
    timestamp: datetime | None = None
    model: str = ""
    tokens: _Tokens | None = None
    content: Raw = Raw()
    toolCalls: list[_Call] = []
    messages: "list[_Row]" = []  # older versions wrote a session as one JSON document


_ROW = msgspec.json.Decoder(_Row, strict=False)


def sessions(since: float) -> Iterator[Session]:
    project_of = cache(_project)
    for path in written_since(home() / "tmp", "*/chats/session-*.json*", since):
        session = Session(path.stem, "gemini", project_of(path.parent), path=path)
        _read(path, session, "")
        for file in written_since(path.parent / Path(session.id).name, "*.jsonl", 0):
            _read(file, session, file.stem)
        yield session


def _project(chats: Path) -> str:
    with suppress(TooltareError):
        return read_text(chats.with_name(".project_root"), 2**20).strip()
    return ""


def _split_name(name: str) -> tuple[str, str]:
    """The server and the tool of a name on the wire."""
    server, _, tool = name.removeprefix("mcp_").partition("_")
    return (server, tool) if name.startswith("mcp_") else ("", name)


def _rows(path: Path, session: Session) -> Iterator[_Row]:
    if path.suffix == ".jsonl":
        file = RowFile(path, session)
        for row in file.rows(_ROW):
            if row.type not in ("gemini", "user", *_BOOKKEEPING):
                file.skip_unknown(row.type)
            yield row
        return
    with suppress(TooltareError):
        document = part(read_bytes(path, MAX_DOCUMENT_BYTES).removeprefix(codecs.BOM_UTF8), _ROW)
        if document and document.sessionId:
            yield from (document, *document.messages)
            return
    note_unreadable(session, path, "it is not a session in a known format")


def _read(path: Path, session: Session, thread: str) -> None:
    """A reply is written again at each change of its calls, and the last row is the whole of it."""
    turns: dict[str, Turn] = {}
    calls: dict[str, ToolCall] = {}
    prompt_bytes = 0
    for row in _rows(path, session):
        if row.sessionId and not thread:
            session.id = row.sessionId
        if row.type == "user" and not (text := text_of(row.content)).startswith("<session_context>"):
            prompt_bytes += size_of(text)
        if row.type != "gemini":
            continue
        time = epoch(row.timestamp)
        if (turn := turns.get(row.id)) is None:
            turn = turns[row.id] = Turn(f"{row.id}@{time}", time, "", None, prompt_bytes=prompt_bytes)
            prompt_bytes = 0
        turn.model, turn.reply_bytes = sys.intern(row.model or turn.model), size_of(text_of(row.content))
        if (used := row.tokens) and used.input:
            turn.usage = Usage(used.input, used.cached, output=used.output + used.thoughts)
        for made in row.toolCalls:
            session.note_skill_folders(made.args)
            calls[made.id] = _call(made, time, calls[made.id].turn if made.id in calls else len(turns) - 1)
    session.add_thread(thread, list(turns.values()), calls.values())


def _call(made: _Call, time: float, turn: int) -> ToolCall:
    shown = _DISPLAYED.fullmatch(made.displayName)
    server, tool = (shown[2], shown[1]) if shown else _split_name(made.name)
    call = ToolCall(f"{made.id}@{time}", time, sys.intern(server), sys.intern(tool), turn)
    describe(call, made.args, _SUBJECTS)
    parts = made.result if isinstance(made.result, list) else [made.result]
    outputs = (p.functionResponse.response for p in parts if isinstance(p, _Part) and p.functionResponse)
    text = "".join(text_of(output.output or output.error or output.content) for output in outputs if output)
    call.seconds, call.result_bytes = max(epoch(made.timestamp) - time, 0), size_of(text)
    if made.status == "cancelled":
        call.outcome = "cancelled"
    elif made.status == "success" and tool == "run_shell_command":  # the status is `success` whatever the exit code
        call.outcome = "tool_error" if _EXIT.search(text[-200:]) else "ok"
    elif made.status in ("success", "error"):
        call.outcome = outcome_of_call(call, text, failed=made.status == "error")
    return call


class _PromptRow(msgspec.Struct, gc=False):
    type: str = ""
    timestamp: datetime | None = None
    content: Raw = Raw()


def user_prompts(session: Session) -> Iterator[tuple[float, str]]:
    assert session.path
    if session.path.suffix == ".jsonl":
        for row in RowFile(session.path, session).rows(msgspec.json.Decoder(_PromptRow, strict=False)):
            if row.type == "user" and (text := text_of(row.content)) and not text.startswith("<session_context>"):
                yield epoch(row.timestamp), text
