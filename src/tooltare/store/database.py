"""Opening the store. Each file in `migrations/` runs once, in name order, and never changes after a release."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import private_dir

MIGRATIONS = Path(__file__).with_name("migrations")
# Writers hold the lock for milliseconds; this covers many gateways starting together on a busy machine.
LOCK_SECONDS = 30


def store_path() -> Path:
    return paths.state_dir() / "store.db"


@contextmanager
def open_store(path: Path | None = None) -> Iterator[sqlite3.Connection]:
    """The migrated store. What the block wrote is committed when it ends without an error."""
    path = path or store_path()
    try:
        private_dir(path.parent)
        # Closing any descriptor of a database drops this process's locks on it, so an existing one is not touched.
        if not path.exists():
            path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as connection:
            _use_write_ahead_log(connection)
            _migrate(connection)
            with connection:
                yield connection
    except (sqlite3.Error, OSError) as error:
        damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        advice = " Move it away to start a new one." if damaged else ""
        raise TooltareError(f"Can't use the store at {path}: {error}.{advice}") from error


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not apply its lock timeout to this one statement.
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _migrate(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
    applied = {name for (name,) in connection.execute("SELECT name FROM migrations")}
    for file in sorted(MIGRATIONS.glob("*.sql")):
        if file.stem in applied:
            continue
        try:
            claim = f"INSERT INTO migrations VALUES ('{file.stem}')"
            connection.executescript(f"BEGIN IMMEDIATE; {claim}; {file.read_text('utf-8')}; COMMIT")
        except sqlite3.IntegrityError as error:
            connection.rollback()
            if error.sqlite_errorcode != sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY:  # else another process ran it first
                raise
