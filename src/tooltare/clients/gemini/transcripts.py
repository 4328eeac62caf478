"""Gemini CLI's transcripts: `tmp/<project>/chats/session-*.jsonl`, with its subagents' in a folder beside it."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.gemini import home
from tooltare.clients.transcripts import Session, ToolCall, Turn, epoch, rows, subject_of, written_since
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.models.prompt import Usage

_SUBJECTS = {"read_file": "file", "activate_skill": "skill", "invoke_agent": "agent"}
_DISPLAYED = re.compile(r"(.+) \((.+) MCP Server\)")


class _Tokens(msgspec.Struct, gc=False):
    input: int = 0
    cached: int = 0
    output: int = 0
    thoughts: int = 0


class _Response(msgspec.Struct, gc=False):
    response: Raw = Raw()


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
    toolCalls: list[_Call] = []


_ROW = msgspec.json.Decoder(_Row, strict=False)


def sessions(since: float) -> Iterator[Session]:
    project_of = cache(_project)
    for path in written_since(home() / "tmp", "*/chats/session-*.jsonl", since):
        session = Session(path.stem, "gemini", project_of(path.parent), path=path)
        _read(path, session, subagent=False)
        for file in written_since(path.parent / Path(session.id).name, "*.jsonl", 0):
            _read(file, session, subagent=True)
        yield session


def _project(chats: Path) -> str:
    with suppress(TooltareError):
        return read_text(chats.with_name(".project_root"), 2**20).strip()
    return ""


def _split_name(name: str) -> tuple[str, str]:
    """The server and the tool of a name on the wire."""
    server, _, tool = name.removeprefix("mcp_").partition("_")
    return (server, tool) if name.startswith("mcp_") else ("", name)


def _read(path: Path, session: Session, *, subagent: bool) -> None:
    """A reply is written again at each change of its calls, and the last row is the whole of it."""
    turns: dict[str, Turn] = {}
    calls: dict[str, ToolCall] = {}
    for row in rows(path, _ROW):
        if row.sessionId and not subagent:
            session.id = row.sessionId
        if row.type != "gemini":
            continue
        time, used = epoch(row.timestamp), row.tokens or _Tokens()
        usage = Usage(used.input, used.cached, output=used.output + used.thoughts)
        turns[row.id] = Turn(f"{row.id}@{time}", time, sys.intern(row.model), usage, subagent)
        for made in row.toolCalls:
            session.note_skill_folders(made.args)
            shown = _DISPLAYED.fullmatch(made.displayName)
            server, tool = (shown[2], shown[1]) if shown else _split_name(made.name)
            parts = made.result if isinstance(made.result, list) else [made.result]
            calls[made.id] = ToolCall(
                f"{made.id}@{time}",
                time,
                sys.intern(server),
                sys.intern(tool),
                turn=len(turns) - 1,
                seconds=max(epoch(made.timestamp) - time, 0),
                failed=made.status == "error",
                result_bytes=sum(
                    len(p.functionResponse.response) for p in parts if isinstance(p, _Part) and p.functionResponse
                ),
                subject=subject_of(made.name, made.args, _SUBJECTS),
                subagent=subagent,
            )
    session.turns += turns.values()
    session.calls += calls.values()
