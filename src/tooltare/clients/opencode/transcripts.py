"""OpenCode's transcripts: one SQLite database, which is opened read-only."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Raw

from tooltare.clients.base import Client
from tooltare.clients.config.reader import read_config
from tooltare.clients.content import describe
from tooltare.clients.opencode.plugins import data_folder
from tooltare.clients.opencode.prompt import BUILTINS
from tooltare.clients.outcomes import outcome_of_call
from tooltare.clients.rows import DAMAGED, looks_like_a_call, note_unreadable, part, size_of, text_of, unknown_type
from tooltare.clients.transcripts import About, Session, ToolCall, Turn, Unread
from tooltare.models.prompt import Usage
from tooltare.store.calls import Outcome

_SUBJECTS: dict[str, About] = {"read": "file", "skill": "skill", "task": "agent", "read_mcp_resource": "server"}
# The types of part that hold no call and no text of the conversation.
_BOOKKEEPING = ("step-start", "step-finish", "reasoning", "patch", "snapshot", "file", "agent", "subtask", "retry")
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
    providerID: str = ""
    summary: object = None  # True for the reply that a compaction asked for
    tokens: _Tokens = _Tokens()
    time: _Time = _Time()


class _Inner(msgspec.Struct, gc=False):
    tool: str = ""
    status: str = ""


class _Metadata(msgspec.Struct, gc=False):
    exit: int | None = None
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
    text: str = ""
    state: _State | None = None


_MESSAGE = msgspec.json.Decoder(_Message)
_PART = msgspec.json.Decoder(_Part)
_METADATA = msgspec.json.Decoder(_Metadata)
_INNER = msgspec.json.Decoder(_Inner)


def sessions(client: Client, since: float) -> Iterator[Session]:
    folder = data_folder()
    path = (folder / (os.environ.get("OPENCODE_DB") or "opencode.db")).absolute()
    if not path.is_file():
        if (older := folder / "storage" / "session").is_dir():
            yield _unreadable(older, "these sessions are in an older format, which a newer OpenCode converts")
        return
    query = "SELECT id, directory FROM session WHERE parent_id IS NULL AND time_updated >= ? ORDER BY time_created"
    config = cache(lambda project: read_config(client, Path(project) if Path(project).is_dir() else None))
    limit = cache(lambda project, model: client.context_limit(config(project), model))
    try:
        with _opened(path) as database:
            for name, project in database.execute(query, (since * 1000,)).fetchall():
                session = Session(name, "opencode", project, path=path)
                for (member,) in database.execute(_FAMILY, (name,)).fetchall():
                    _Reader(session, path, member, limit).read(database)
                yield session
    except sqlite3.Error as error:
        yield _unreadable(path, str(error))


def user_prompts(session: Session) -> Iterator[tuple[float, str]]:
    """A message is made of parts, and those that OpenCode added itself are marked as synthetic."""
    assert session.path
    query = """
        SELECT m.time_created / 1000.0, group_concat(json_extract(p.data, '$.text'), char(10))
        FROM message m JOIN part p ON p.message_id = m.id
        WHERE m.session_id = ? AND json_extract(m.data, '$.role') = 'user'
            AND json_extract(p.data, '$.type') = 'text' AND json_extract(p.data, '$.synthetic') IS NOT 1
        GROUP BY m.id ORDER BY m.time_created
    """
    try:
        with _opened(session.path) as database:
            yield from ((time, text) for time, text in database.execute(query, (session.id,)) if text)
    except sqlite3.Error as error:
        note_unreadable(session, session.path, str(error))


def _opened(path: Path) -> closing[sqlite3.Connection]:
    """Even a reader makes SQLite create its side files, so a database that is not in use is read as a plain file."""
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True))


def _unreadable(path: Path, reason: str) -> Session:
    session = Session(path.name, "opencode")
    note_unreadable(session, path, reason)
    return session


def _split_name(name: str) -> tuple[str, str]:
    """The server and the tool of a name on the wire. A server's own underscore can't be told from the divider."""
    server, _, tool = name.partition("_")
    return (sys.intern(server), sys.intern(tool)) if tool and name not in BUILTINS else ("", name)


class _Reader:
    """Reads one session or subagent. A fork copies rows under new ids, so turns and calls are known by their times."""

    def __init__(self, session: Session, path: Path, member: str, limit: Callable[[str, str], int | None]) -> None:
        """`limit` gives the context window that the user has configured for a model in a project."""
        self.session, self.path, self.member, self.limit = session, path, member, limit
        self.turns: list[Turn] = []
        self.positions: dict[str, int] = {}  # of the turn that each message is, or for the user's, is sent with
        self.replies: set[str] = set()
        self.calls: list[ToolCall] = []
        self.compactions: list[float] = []

    def read(self, database: sqlite3.Connection) -> None:
        query = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
        summaries = [self._message(name, data) for name, data in database.execute(query, (self.member,))]
        query = "SELECT message_id, time_created, CAST(data AS BLOB) FROM part WHERE session_id = ?"
        for name, created, data in database.execute(query, (self.member,)):
            self._part(name, created, data or b"")
        self.session.threads.add(self.member)
        self.session.add_thread("" if self.member == self.session.id else self.member, self.turns, self.calls)
        if self.member == self.session.id:
            # The request for a summary still holds the whole conversation. The window shrinks after it.
            self.session.compactions += [time + 0.001 for time in summaries if time] or self.compactions

    def _message(self, name: str, data: bytes | None) -> float | None:
        """Returns its time if it is the summary of a compaction."""
        self.positions[name] = len(self.turns)
        if not (message := part(data or b"", _MESSAGE)):
            self._skip(DAMAGED)
        elif message.role == "assistant":
            used, time = message.tokens, message.time.created / 1000
            prompt = used.input + used.cache.read + used.cache.write
            usage = Usage(prompt, used.cache.read, used.cache.write, output=used.output + used.reasoning)
            self.turns.append(Turn(f"{prompt}@{time}", time, sys.intern(message.modelID), usage if prompt else None))
            self.turns[-1].ceiling = self.limit(self.session.project, f"{message.providerID}/{message.modelID}")
            self.replies.add(name)
            return time if message.summary is True else None
        return None

    def _part(self, message: str, created: float, data: bytes) -> None:
        position = self.positions.get(message, 0)
        if not (piece := part(data, _PART)):
            self._skip(DAMAGED)
        elif piece.type == "tool" and piece.state:
            self._call(piece, piece.state, (piece.state.time.start or created) / 1000, position)
        elif piece.type == "compaction":
            self.compactions.append(created / 1000)
        elif piece.type == "text":
            for turn in self.turns[position : position + 1]:
                turn.reply_bytes += size_of(piece.text) if message in self.replies else 0
                turn.prompt_bytes += 0 if message in self.replies else size_of(piece.text)
        elif piece.type not in _BOOKKEEPING:
            self._skip(unknown_type(piece.type), may_hide_calls=looks_like_a_call(data))

    def _call(self, piece: _Part, state: _State, time: float, position: int) -> None:
        # OpenCode turns a call that it can't make into a call of `invalid`, which names the tool that was meant.
        meant = part(state.input, _INNER) if piece.tool == "invalid" else None
        call = ToolCall(f"{piece.callID}@{time}", time, *_split_name(meant.tool if meant else piece.tool), position)
        describe(call, state.input, _SUBJECTS)
        text, metadata = text_of(state.output or state.error), part(state.metadata, _METADATA) or _Metadata()
        call.seconds, call.result_bytes = max(state.time.end / 1000 - time, 0), size_of(text)
        if meant:
            call.outcome = "unknown_tool" if "unavailable tool" in text else "bad_arguments"
        elif state.status == "error" and text.startswith(("Tool execution aborted", "The user rejected")):
            call.outcome = "cancelled"
        elif metadata.exit:
            call.outcome = "tool_error"
        elif state.status in ("error", "completed") or state.output:
            call.outcome = outcome_of_call(call, text, failed=state.status == "error")
        self.calls += [call, *_made_by_script(call, metadata)]
        self.session.note_skill_folders(state.input)

    def _skip(self, reason: str, *, may_hide_calls: bool = True) -> None:
        self.session.unread.append(Unread(self.path, reason, 1, may_hide_calls=may_hide_calls))


def _made_by_script(call: ToolCall, metadata: _Metadata) -> Iterator[ToolCall]:
    """In code mode, every MCP call is made inside `execute`, whose result is then what the servers gave."""
    for number, inner in enumerate(metadata.toolCalls if call.name == "execute" else ()):
        server, _, tool = inner.tool.partition(".")
        if tool:
            call.kind = "mcp"
            outcome: Outcome | None = (
                "tool_error" if inner.status == "error" else "ok" if inner.status == "completed" else None
            )
            yield ToolCall(f"{number}:{call.id}", call.time, server, tool, call.turn, call.seconds, outcome, kind="mcp")
