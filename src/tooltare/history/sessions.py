"""Every past session, with all that its transcript, its recordings and the gateway's log know of it."""

import bisect
import logging
from collections.abc import Iterator

from tooltare.clients.registry import terminal_clients
from tooltare.clients.transcripts import Session, ToolCall, Turn
from tooltare.errors import TooltareError
from tooltare.history.log import Log
from tooltare.history.recordings import Recordings, read_recordings
from tooltare.store import calls
from tooltare.store.database import open_store, store_path
from tooltare.store.turns import PrefixBreak

logger = logging.getLogger(__name__)


def read_sessions(*, since: float = 0, idle: bool = False) -> list[Session]:
    """The sessions that were active after a time, oldest first.

    `idle` adds the sessions with no turn and no call: every request failed, or a gateway only listed its tools. They
    are left out by default because they are no evidence of what a user needs.
    """
    log, recordings = _stored(since)
    sessions = []
    for session in _transcripts(since):
        recordings.attach(session)
        sessions.append(session)
    sessions += recordings.unattached()
    for session in sessions:
        log.resolve(session)
    sessions += log.unclaimed()
    for session in sessions:
        session.turns.sort(key=lambda turn: turn.time)
        session.calls.sort(key=lambda call: call.time)
        _mark_compactions(session)
        _mark_prefix_changes(session)
    sessions += log.attach_gateways(sessions)
    return sorted((s for s in sessions if idle or s.turns or s.calls), key=lambda session: session.started)


def _transcripts(since: float) -> Iterator[Session]:
    seen: set[int] = set()
    for client in terminal_clients():
        for session in client.sessions(since):
            session.turns, session.calls = _new(session.turns, seen), _new(session.calls, seen)
            if (session.turns or session.calls) and session.ended >= since:
                yield session


def _mark_compactions(session: Session) -> None:
    """A transcript gives the time of a compaction. Mark the main conversation's first turn after it."""
    main = [turn for turn in session.main_turns if turn.input_tokens]
    for time in session.compactions:
        after = bisect.bisect_left(main, time, key=lambda turn: turn.time)
        if 0 < after < len(main):
            main[after].compacted = True


def _mark_prefix_changes(session: Session) -> None:
    """A transcript shows that the system text or the tools changed, but not which item did."""
    prefix, earlier = "", 0
    for turn in session.main_turns:
        if prefix and turn.prefix and prefix != turn.prefix:
            turn.prefix_break = PrefixBreak("system", session.client, "system text or tools", "changed", earlier)
        prefix, earlier = turn.prefix or prefix, turn.input_tokens or earlier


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
