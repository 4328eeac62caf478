"""The gateway's log. It holds no arguments, queries or results; a script's own text is the one exception."""

import sqlite3
from collections.abc import Iterable
from typing import Literal

import msgspec

type Kind = Literal["call", "search", "script"]
# A script, and each of its writes, is logged as "unfinished" when it starts, and again when it ends.
type Outcome = Literal[
    "ok", "tool_error", "unknown_tool", "bad_arguments", "refused", "server_error", "cancelled", "unfinished"
]

SAVED_RUN = "saved:"  # starts the `script` of the calls of a saved script that was called as a tool
RUN_MODE = "run"  # marks a row that stands for no gateway: it only says that `run` started a client with a lane


class GatewaySession(msgspec.Struct, frozen=True):
    """One client's use of one gateway. The digests name rows of `tool_lists`, once the client has listed tools."""

    id: str
    started: float
    client: str  # the client's own `clientInfo.name`
    lane: str | None
    mode: str
    project: str  # the gateway's working folder
    listed_digest: str | None = None  # the definitions that the client was given
    served_digest: str | None = None  # those it would have had from the servers themselves, named `server__tool`


class Call(msgspec.Struct, frozen=True, gc=False):
    """One row of the log: a call of an upstream tool, a search or a script."""

    session: str
    time: float  # when it began, in seconds since the epoch
    kind: Kind
    server: str  # as the config spells it; empty for a search, a script and an unknown name
    tool: str  # as the server spells it; for a search or a script, the gateway tool; empty for an unknown name
    outcome: Outcome
    seconds: float
    sent_bytes: int  # of the arguments, the query or the script
    result_bytes: int  # of its text, as the server, the search or the script gave it
    shown_bytes: int  # as the model got it: 0 for a call that a script made
    script: str | None = None  # shared by a script's row and the rows of its calls
    code: str | None = None


_CALL_COLUMNS = ", ".join(Call.__struct_fields__)


def saved_run(session: str, time: float) -> str:
    """The `script` of the calls that a saved script makes. Its own row is a plain call, with this session and time."""
    return f"{SAVED_RUN}{session}@{time}"


def add_calls(store: sqlite3.Connection, calls: Iterable[Call]) -> None:
    """A call's last row takes the place of its "unfinished" one."""
    calls, places = list(calls), ", ".join("?" * len(Call.__struct_fields__))
    store.executemany(f"INSERT INTO calls ({_CALL_COLUMNS}) VALUES ({places})", map(msgspec.structs.astuple, calls))
    store.executemany(
        "DELETE FROM calls WHERE time = ? AND script = ? AND tool = ? AND outcome = 'unfinished'",
        ((call.time, call.script, call.tool) for call in calls if call.script and call.outcome != "unfinished"),
    )


def put_session(store: sqlite3.Connection, session: GatewaySession) -> None:
    places = ", ".join("?" * len(GatewaySession.__struct_fields__))
    store.execute(f"INSERT OR REPLACE INTO gateway_sessions VALUES ({places})", msgspec.structs.astuple(session))


def put_tool_list(store: sqlite3.Connection, digest: str, tools: bytes) -> None:
    store.execute("INSERT OR IGNORE INTO tool_lists VALUES (?, ?)", (digest, tools.decode()))


def read_calls(store: sqlite3.Connection, *, since: float = 0) -> list[Call]:
    """Oldest first."""
    query = f"SELECT {_CALL_COLUMNS} FROM calls WHERE time >= ? ORDER BY time"
    return [Call(*row) for row in store.execute(query, (since,))]


def read_entries(store: sqlite3.Connection, last: int) -> list[Call]:
    """The newest calls, searches and scripts, oldest first, with every call that those scripts made."""
    own = "SELECT time FROM calls WHERE script IS NULL OR kind = 'script' ORDER BY time DESC LIMIT ?"
    return read_calls(store, since=store.execute(f"SELECT min(time) FROM ({own})", (last,)).fetchone()[0] or 0)


def read_script(store: sqlite3.Connection, script: str | None) -> Call | None:
    """One script by its id, or else the newest."""
    query = (
        f"SELECT {_CALL_COLUMNS} FROM calls WHERE kind = 'script' AND script = coalesce(?, script) ORDER BY time DESC"
    )
    return Call(*row) if (row := store.execute(query, (script,)).fetchone()) else None


def read_sessions(store: sqlite3.Connection) -> list[GatewaySession]:
    return [GatewaySession(*row) for row in store.execute("SELECT * FROM gateway_sessions ORDER BY started")]


def read_tool_list(store: sqlite3.Connection, digest: str) -> list[dict[str, object]]:
    row = store.execute("SELECT tools FROM tool_lists WHERE digest = ?", (digest,)).fetchone()
    return msgspec.json.decode(row[0], type=list[dict[str, object]]) if row else []


def forget_calls(store: sqlite3.Connection, *, before: float) -> int:
    """Delete what is older than a time, and return how many calls that was."""
    count = store.execute("DELETE FROM calls WHERE time < ?", (before,)).rowcount
    store.execute("DELETE FROM gateway_sessions WHERE started < ? AND id NOT IN (SELECT session FROM calls)", (before,))
    store.execute(
        "DELETE FROM tool_lists WHERE NOT EXISTS"
        " (SELECT 1 FROM gateway_sessions WHERE digest IN (listed_digest, served_digest))"
    )
    return count
