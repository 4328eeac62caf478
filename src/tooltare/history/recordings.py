"""Sessions that `record` saw. One that also left a transcript is counted once, as the transcript."""

import bisect
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cache

from tooltare.clients.labels import LISTING, Category
from tooltare.clients.transcripts import Kind, Session, ToolCall, Turn
from tooltare.history.log import SLACK_SECONDS
from tooltare.store import turns
from tooltare.tools.names import identifier

# A recording keeps a result's tokens and a transcript its bytes. This is the usual ratio for English, code and JSON.
BYTES_PER_TOKEN = 4
# A recording stamps a turn when it is sent, and a transcript when the reply has arrived.
REPLY_SECONDS = 300
_OFFERS: dict[Category, Kind] = {"builtin_tools": "builtin", "skills": "skill", "agents": "agent"}


class Recordings:
    def __init__(self, sessions: Iterable[Session]) -> None:
        self._left = {session.id: session for session in sessions}

    def attach(self, session: Session) -> None:
        """Add to a transcript what only its recordings know."""
        names = sorted(session.threads, key=lambda name: name != session.id)
        for name in names or [other.id for other in self._left.values() if _same_turns(session, other)]:
            if recording := self._left.pop(name, None):
                if not session.recording:
                    session.recording, session.base = recording.id, recording.base
                    session.offered = recording.offered | session.offered
                session.breaks += recording.breaks
                _pair_calls(session, recording)

    def unattached(self) -> Iterator[Session]:
        yield from self._left.values()


def read_recordings(store: sqlite3.Connection, since: float) -> Iterator[Session]:
    recorded: dict[str, list[turns.Turn]] = defaultdict(list)
    made: dict[str, list[turns.TurnCall]] = defaultdict(list)
    for turn in turns.read_turns(store, since=since):
        recorded[turn.session].append(turn)
    for call in turns.read_calls(store, since=since):
        made[call.session].append(call)
    base = cache(lambda digest: turns.read_base(store, digest))
    for known in turns.read_sessions(store):
        if answered := [turn for turn in recorded[known.id] if turn.accepted]:
            main = max(answered, key=lambda turn: turn.base_tokens)  # a title or a subagent has a lighter base
            session = Session(known.id, known.client, known.project or "", "recording", recording=known.id)
            session.base = base(main.base_digest)
            _add_offers(session)
            _add_turns(session, answered, main.thread)
            _add_calls(session, made[known.id])
            yield session


def _add_offers(session: Session) -> None:
    for item in session.base:
        if item.category in ("mcp_tools", "deferred_listing") and item.source != session.client:
            session.offer("server", [item.source])
            session.offer("tool", [f"{item.source}.{item.name}"])
        for category, kind in _OFFERS.items():
            if item.category == category and item.name != LISTING:
                session.offer(kind, [item.name])


def _add_turns(session: Session, recorded: list[turns.Turn], main_thread: str) -> None:
    for turn in recorded:
        used = turn.reported or turns.Reported(turn.total_tokens, 0)
        usage = (used.input, used.cache_read, used.cache_write, used.output)
        name, subagent = f"{turn.session}@{turn.time}", turn.thread != main_thread
        session.turns.append(Turn(name, turn.time, turn.model, *usage, subagent, cache_write_1h=used.cache_write_1h))
        if turn.compacted:
            session.compactions.append(turn.time)
        elif turn.prefix_break:
            session.breaks.append(turn.prefix_break)


def _add_calls(session: Session, made: list[turns.TurnCall]) -> None:
    """A call has the time of its turn, and its result comes with the next turn."""
    times = [turn.time for turn in session.turns]
    for call in made:
        after = bisect.bisect_right(times, call.time)
        new = ToolCall(f"{call.id}@{call.time}", call.time, call.server, call.tool, max(after - 1, 0), recorded=call)
        new.seconds = times[after] - call.time if after < len(times) else REPLY_SECONDS
        new.failed = call.outcome not in (None, "ok", "cancelled")
        new.result_bytes = call.result_tokens * BYTES_PER_TOKEN
        new.subagent = session.turns[new.turn].subagent
        if call.subject and "call_tool_" in call.tool:
            new.subject = ("tool", call.subject)
        elif call.subject:
            new.subject = ("agent" if call.subject in session.offered.get("agent", ()) else "skill", call.subject)
        session.calls.append(new)


def _same_turns(transcript: Session, recording: Session) -> bool:
    """For a client that sends no session id: the provider reported the same usage to both at the same time."""
    if recording.client != transcript.client or recording.project not in ("", transcript.project):
        return False
    first = recording.main_turns[0]
    return any(
        -SLACK_SECONDS <= turn.time - first.time <= REPLY_SECONDS and turn.input_tokens == first.input_tokens
        for turn in transcript.turns
    )


def _pair_calls(session: Session, recording: Session) -> None:
    """By the provider's id where the transcript has it, and otherwise by name, in order of time."""
    waiting: dict[str, deque[ToolCall]] = defaultdict(deque)
    for call in sorted(session.calls, key=lambda call: call.time):
        for key in (call.id.rpartition("@")[0], identifier(call.name)):
            waiting[key].append(call)
    for recorded in recording.calls:
        queue = waiting[recorded.id.rpartition("@")[0]] or waiting[identifier(recorded.name)]
        while queue and (queue[0].recorded or queue[0].time < recorded.time - SLACK_SECONDS):
            queue.popleft()
        if queue:
            call = queue.popleft()
            # A request names the servers, and shows a call as the model made it. A transcript may do neither.
            call.recorded, call.server, call.tool = recorded.recorded, recorded.server, recorded.tool
            call.failed = call.failed or recorded.failed
