"""OpenCode's transcripts: one SQLite database, which is opened read-only."""

import logging
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.folders import from_variable
from tooltare.clients.opencode.prompt import BUILTINS
from tooltare.clients.transcripts import Session, ToolCall, Turn, part, subject_of, text_bytes
from tooltare.models.prompt import Usage

logger = logging.getLogger(__name__)

_SUBJECTS = {"read": "file", "skill": "skill", "task": "agent", "read_mcp_resource": "server"}
_FAMILY = """
    WITH RECURSIVE family(id) AS (SELECT ? UNION SELECT s.id FROM session s JOIN family f ON s.parent_id = f.id)
    SELECT id FROM family
"""


class _Cache(msgspec.Struct, frozen=True, gc=False):
    read: int = 0
    write: int = 0


class _Tokens(msgspec.Struct, frozen=True, gc=False):
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache: _Cache = _Cache()


class _Time(msgspec.Struct, frozen=True, gc=False):
    created: float = 0
    start: float = 0
    end: float = 0


class _Message(msgspec.Struct, gc=False):
    role: str = ""
    modelID: str = ""
    tokens: _Tokens = _Tokens()
    time: _Time = _Time()


class _Inner(msgspec.Struct, gc=False):
    tool: str = ""
    status: str = ""


class _Script(msgspec.Struct, gc=False):
    toolCalls: list[_Inner] = []


class _State(msgspec.Struct, gc=False):
    status: str = ""
    input: Raw = Raw()
    output: Raw = Raw()
    error: Raw = Raw()
    metadata: Raw = Raw()
    time: _Time = _Time()


class _Part(msgspec.Struct, gc=False):
    type: str = ""
    tool: str = ""
    callID: str = ""
    state: _State | None = None


_MESSAGE = msgspec.json.Decoder(_Message)
_PART = msgspec.json.Decoder(_Part)
_SCRIPT = msgspec.json.Decoder(_Script)


def sessions(since: float) -> Iterator[Session]:
    folder = from_variable("XDG_DATA_HOME", Path.home() / ".local" / "share") / "opencode"
    path = (folder / (os.environ.get("OPENCODE_DB") or "opencode.db")).absolute()
    if not path.is_file():
        return
    # Even a reader makes SQLite create its side files, so a database that is not in use is read as a plain file.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    query = "SELECT id, directory FROM session WHERE parent_id IS NULL AND time_updated >= ? ORDER BY time_created"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            for name, project in database.execute(query, (since * 1000,)).fetchall():
                session = Session(name, "opencode", project, path=path)
                for (member,) in database.execute(_FAMILY, (name,)).fetchall():
                    _read(database, member, session)
                yield session
    except sqlite3.Error as error:
        logger.warning("Can't read %s: %s.", path, error)


def _split_name(name: str) -> tuple[str, str]:
    """The server and the tool of a name on the wire. A server's own underscore can't be told from the divider."""
    server, _, tool = name.partition("_")
    return (sys.intern(server), sys.intern(tool)) if tool and name not in BUILTINS else ("", name)


def _read(database: sqlite3.Connection, member: str, session: Session) -> None:
    """A fork copies rows under new ids, so turns and calls are known by their times."""
    subagent = member != session.id
    session.threads.add(member)
    positions: dict[str, int] = {}
    query = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
    for name, data in database.execute(query, (member,)):
        if (message := part(data, _MESSAGE)) and message.role == "assistant":
            positions[name] = len(positions)
            used, time = message.tokens, message.time.created / 1000
            prompt = used.input + used.cache.read + used.cache.write
            usage = Usage(prompt, used.cache.read, used.cache.write, output=used.output + used.reasoning)
            session.turns.append(Turn(f"{prompt}@{time}", time, sys.intern(message.modelID), usage, subagent))
    query = "SELECT message_id, time_created, CAST(data AS BLOB) FROM part WHERE session_id = ?"
    for name, created, data in database.execute(query, (member,)):
        piece = part(data, _PART)
        if piece and piece.type == "compaction" and not subagent:
            session.compactions.append(created / 1000)
        elif piece and piece.type == "tool" and (state := piece.state):
            time = (state.time.start or created) / 1000
            call = ToolCall(f"{piece.callID}@{time}", time, *_split_name(piece.tool), positions.get(name, 0))
            call.seconds, call.failed = max(state.time.end / 1000 - time, 0), state.status == "error"
            call.result_bytes = text_bytes(state.output) + text_bytes(state.error)
            call.subject, call.subagent = subject_of(piece.tool, state.input, _SUBJECTS), subagent
            session.calls += [call, *_made_by_script(call, state)]
            session.note_skill_folders(state.input)


def _made_by_script(call: ToolCall, state: _State) -> Iterator[ToolCall]:
    """In code mode, every MCP call is made inside `execute`."""
    script = part(state.metadata, _SCRIPT) if call.name == "execute" else None
    for number, inner in enumerate(script.toolCalls if script else ()):
        server, _, tool = inner.tool.partition(".")
        if tool:
            key, failed = f"{number}:{call.id}", inner.status == "error"
            yield ToolCall(key, call.time, server, tool, call.turn, call.seconds, failed, subagent=call.subagent)
