"""Every past session, with all that its transcript, its recordings and the gateway's log know of it."""

import bisect
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import median

from tooltare.clients.registry import terminal_clients
from tooltare.clients.transcripts import BYTES_PER_TOKEN, Session, ToolCall, Turn
from tooltare.errors import TooltareError
from tooltare.history.log import Log
from tooltare.history.recordings import Recordings, read_recordings
from tooltare.store import calls
from tooltare.store.database import open_store, store_path
from tooltare.store.turns import PrefixBreak

logger = logging.getLogger(__name__)

# In a smaller result, the framing around it would distort the ratio of bytes to tokens.
SAMPLE_BYTES = 2000
LEAST_SAMPLES = 3
# Outside these, a request grew or shrank for another reason, such as an image or the client's own pruning.
LEAST_RATIO, MOST_RATIO = 1.5, 6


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
    return sorted((s for s in sessions if idle or s.turns or s.calls or s.unread), key=lambda session: session.started)


def _transcripts(since: float) -> Iterator[Session]:
    sessions = [session for client in terminal_clients() for session in client.sessions(since)]
    ratios = _bytes_per_token(sessions)
    seen: set[int] = set()
    for session in sessions:
        session.bytes_per_token = ratios.get(session.model, BYTES_PER_TOKEN)
        _estimate_bases(session)
        session.turns, session.calls = _new(session.turns, seen), _new(session.calls, seen)
        if session.unread or ((session.turns or session.calls) and session.ended >= since):
            yield session


def _bytes_per_token(sessions: Iterable[Session]) -> dict[str, float]:
    """Each model's ratio, from how much its requests grew after large results.

    Tokenizers differ too much for one figure: the same source file is 2.2 bytes a token to one model and 4 to another.
    """
    samples: dict[str, list[float]] = defaultdict(list)
    for session in sessions:
        for turn, following in pairwise(session.main_turns):
            size = sum(call.result_bytes for call in turn.calls)
            if size >= SAMPLE_BYTES and turn.usage and not following.prompt_bytes:
                growth = following.input_tokens - turn.input_tokens - turn.usage.output
                if growth > 0 and LEAST_RATIO <= size / growth <= MOST_RATIO:
                    samples[turn.model].append(size / growth)
    return {model: median(ratios) for model, ratios in samples.items() if len(ratios) >= LEAST_SAMPLES}


def _estimate_bases(session: Session) -> None:
    """A transcript does not itemise requests. A conversation's base is its first request, less what the user said."""
    bases: dict[str, int] = {}
    said: Counter[str] = Counter()
    for turn in session.turns:
        said[turn.thread] += round(turn.prompt_bytes / session.bytes_per_token)
        if turn.input_tokens:
            base = bases.setdefault(turn.thread, max(turn.input_tokens - said[turn.thread], 0))
            turn.base_tokens = min(base, turn.input_tokens)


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
