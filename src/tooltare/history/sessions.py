"""Every past session, from all sources."""

import logging
from collections.abc import Iterator

from tooltare.clients.registry import terminal_clients
from tooltare.clients.transcripts import Session, ToolCall, Turn
from tooltare.errors import TooltareError
from tooltare.history.log import Log
from tooltare.history.recordings import Recordings, read_recordings
from tooltare.store import calls
from tooltare.store.database import open_store, store_path

logger = logging.getLogger(__name__)


def read_sessions(*, since: float = 0) -> Iterator[Session]:
    """The sessions that were active after a time, one in memory at a time and in no set order."""
    log, recordings = _stored(since)
    seen: set[int] = set()
    for client in terminal_clients():
        for session in client.sessions(since):
            session.turns, session.calls = _new(session.turns, seen), _new(session.calls, seen)
            if (session.turns or session.calls) and session.ended >= since:
                recordings.attach(session)
                log.resolve(session)
                yield session
    for session in recordings.unattached():
        log.resolve(session)
        yield session
    yield from log.unclaimed()


def _new[T: (Turn, ToolCall)](items: list[T], seen: set[int]) -> list[T]:
    """Forked and resumed sessions repeat their past. Only a hash is remembered, to keep memory small."""
    kept = []
    for item in items:
        if (key := hash(item.id)) not in seen:
            seen.add(key)
            kept.append(item)
    return kept


def _stored(since: float) -> tuple[Log, Recordings]:
    if store_path().exists():
        try:
            with open_store() as store:
                log = Log(calls.read_sessions(store), calls.read_calls(store, since=since))
                return log, Recordings(read_recordings(store, since))
        except TooltareError as error:
            logger.warning("%s", error)
    return Log((), ()), Recordings(())
