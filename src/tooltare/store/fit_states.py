"""What `fit` has decided for each conversation. Names and states are opaque here: see `proxy.fit.state`."""

import sqlite3
from collections.abc import Iterable, Sequence

# A turn writes two. A conversation that is resumed after this many more pays one break of its prefix.
MAX_STATES = 20_000


def get_states(store: sqlite3.Connection, names: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
    marks = ",".join("?" * len(names))
    return store.execute(f"SELECT name, sealed FROM fit_states WHERE name IN ({marks})", names).fetchall()


def put_states(store: sqlite3.Connection, states: Iterable[tuple[bytes, bytes]], time: float) -> None:
    store.executemany("INSERT OR REPLACE INTO fit_states VALUES (?, ?, ?)", [(*state, time) for state in states])
    store.execute("DELETE FROM fit_states WHERE rowid <= (SELECT max(rowid) FROM fit_states) - ?", [MAX_STATES])


def forget_states(store: sqlite3.Connection, *, before: float) -> int:
    return store.execute("DELETE FROM fit_states WHERE time < ?", [before]).rowcount
