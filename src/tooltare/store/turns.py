"""What `record` keeps of each turn: names and figures. No key, header or conversation text is stored here."""

import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from tooltare.models.prompt import Usage
from tooltare.store.calls import Outcome

# The request was refused as too long, the server dropped a part of it unsaid, or the model's call was not parsed.
type Failure = Literal["overflow", "cut", "call_as_text"]
type ItemRow = tuple[str, str, str, int]  # an item of a bill: its category, source, name and tokens


class RecordedSession(msgspec.Struct, frozen=True):
    """One session of a client that passed through the proxy."""

    id: str  # the client's own id where its requests carry one, so that its transcript can be matched
    started: float
    client: str  # a name from the table of clients, or "other"
    lane: str | None
    project: str | None  # unknown to a proxy that did not start the client


class PrefixBreak(msgspec.Struct, frozen=True, gc=False):
    """The first item at which a request stopped repeating the one before it."""

    category: str
    source: str
    name: str
    change: Literal["added", "removed", "changed", "moved"]
    tokens: int  # of the earlier request, from that item on: what a cache could no longer supply


class FitFigures(msgspec.Struct, frozen=True, gc=False):
    """What `fit` did to one turn. The sizes of the request are both our own counts, so that they compare."""

    came_tokens: int  # as the client sent it
    came_base_tokens: int
    sent_tokens: int  # as the model got it
    hidden_rounds: int = 0
    hidden_tokens: int = 0  # the input and output of the rounds that the client never saw
    lost_cache_tokens: int = 0  # read again because `fit` changed a prefix that the client had kept

    @property
    def saved(self) -> int:
        """The net saving, which is negative where `fit` cost tokens."""
        return self.came_tokens - self.sent_tokens - self.hidden_tokens - self.lost_cache_tokens


class RecordedTurn(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One request that passed through the proxy, as it is stored."""

    session: str
    thread: str  # one conversation of the session; a subagent and a request for a title each have their own
    time: float
    model: str
    status: int  # of the HTTP reply, or 0 when the client did not wait for one
    errored: bool = False  # the reply held an error and no usage, as a stream can whatever its status
    basis: str  # of the total
    item_basis: str = "estimated"
    total_tokens: int
    base_tokens: int
    base_digest: str  # names the items of the base, which most turns share
    rest: tuple[ItemRow, ...] = ()  # the items after the base
    ceiling: int | None = None
    reserved: int | None = None
    reported: Usage | None = None
    prefix_break: PrefixBreak | None = None
    compacted: bool = False  # the conversation was replaced by a shorter one
    calls: tuple[str, ...] = ()  # the ids of the tool calls in the reply
    failure: Failure | None = None
    fit: FitFigures | None = None

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300 and not self.errored


class TurnCall(msgspec.Struct, frozen=True, gc=False):
    """A tool call in a recorded reply."""

    session: str
    id: str  # the provider's, as in the client's transcript
    time: float
    name: str  # as the model wrote it
    server: str  # empty for a built-in or unknown tool
    tool: str  # without the client's prefix
    outcome: Outcome | None = None  # None until a later request brings the result
    result_tokens: int = 0
    subject: str = ""  # the skill or agent that the call starts, or the tool that it asks of the gateway
    kind: str = ""  # what its result is, such as `reads` or `shell`; empty where the tool's name is all that is known
    program: str = ""  # that a shell tool ran. The name of a file is an argument, and is not stored


def put_session(store: sqlite3.Connection, session: RecordedSession) -> None:
    store.execute("INSERT OR IGNORE INTO recorded_sessions VALUES (?, ?, ?, ?, ?)", msgspec.structs.astuple(session))


def put_base(store: sqlite3.Connection, items: Sequence[ItemRow]) -> str:
    """Store the items of a base once, and return the digest that names them."""
    data = msgspec.json.encode(items)
    digest = hashlib.sha256(data).hexdigest()[:24]
    store.execute("INSERT OR IGNORE INTO bases VALUES (?, ?)", (digest, data))
    return digest


def add_turn(store: sqlite3.Connection, turn: RecordedTurn) -> int:
    """Store a turn, and return its number."""
    row = (turn.session, turn.time, turn.base_digest, msgspec.json.encode(turn))
    return store.execute("INSERT INTO turns VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0


def put_calls(store: sqlite3.Connection, calls: Iterable[TurnCall]) -> None:
    places = ", ".join("?" * len(TurnCall.__struct_fields__))
    store.executemany(f"INSERT OR REPLACE INTO turn_calls VALUES ({places})", map(msgspec.structs.astuple, calls))


def read_sessions(store: sqlite3.Connection) -> list[RecordedSession]:
    return [RecordedSession(*row) for row in store.execute("SELECT * FROM recorded_sessions ORDER BY started")]


def read_base(store: sqlite3.Connection, digest: str) -> tuple[ItemRow, ...]:
    row = store.execute("SELECT items FROM bases WHERE digest = ?", (digest,)).fetchone()
    return msgspec.json.decode(row[0], type=tuple[ItemRow, ...]) if row else ()


def read_turns(store: sqlite3.Connection, *, since: float = 0) -> list[RecordedTurn]:
    """Oldest first."""
    decode = msgspec.json.Decoder(RecordedTurn).decode
    rows = store.execute("SELECT turn FROM turns WHERE time >= ? ORDER BY time, id", (since,))
    return [decode(data) for (data,) in rows]


def read_calls(store: sqlite3.Connection, *, since: float = 0) -> list[TurnCall]:
    """Oldest first."""
    return [TurnCall(*row) for row in store.execute("SELECT * FROM turn_calls WHERE time >= ? ORDER BY time", (since,))]


def forget_turns(store: sqlite3.Connection, *, before: float) -> int:
    """Delete what is older than a time, and return how many turns that was."""
    count = store.execute("DELETE FROM turns WHERE time < ?", (before,)).rowcount
    if count:
        store.execute("DELETE FROM turn_calls WHERE time < ?", (before,))
        store.execute("DELETE FROM recorded_sessions WHERE id NOT IN (SELECT session FROM turns)")
        store.execute("DELETE FROM bases WHERE digest NOT IN (SELECT base_digest FROM turns)")
    return count
