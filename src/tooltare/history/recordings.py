"""Sessions that `record` saw. One that also left a transcript is merged into the transcript's `Session`."""

import bisect
import sqlite3
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import cast

from tooltare.clients.content import kind_of
from tooltare.clients.labels import LISTING, Category, Item
from tooltare.clients.transcripts import BYTES_PER_TOKEN, ContentKind, Kind, Session, ToolCall, Turn
from tooltare.history.log import SLACK_SECONDS
from tooltare.store import turns
from tooltare.tools.names import identifier

# A recording stamps a turn when it is sent, and a transcript when the reply has arrived.
REPLY_SECONDS = 300
_OFFERS: dict[Category, Kind] = {"builtin_tools": "builtin", "skills": "skill", "agents": "agent"}


class Recordings:
    """The recorded sessions that no transcript has claimed yet."""

    def __init__(self, sessions: Iterable[Session]) -> None:
        self._left = {session.id: session for session in sessions}

    def attach(self, session: Session) -> None:
        """Add to a transcript what only its recordings know. Each of its subagents may have its own recording."""
        names = sorted(session.threads, key=lambda name: name != session.id)
        recorded: list[Turn] = []
        for name in names or [other.id for other in self._left.values() if _same_turns(session, other)]:
            if recording := self._left.pop(name, None):
                if not session.recording:
                    session.recording, session.lane = recording.id, recording.lane
                    session.offered = recording.offered | session.offered
                recorded += recording.turns
                session.failed_requests += recording.failed_requests
                _pair_calls(session, recording)
        if recorded or session.failed_requests:
            _mark_side_turns([*recorded, *session.failed_requests])
            session.turns = _merged_turns(session.turns, recorded)

    def unattached(self) -> Iterator[Session]:
        yield from self._left.values()


def read_recordings(store: sqlite3.Connection, since: float) -> Iterator[Session]:
    recorded: dict[str, list[turns.RecordedTurn]] = defaultdict(list)
    made: dict[str, list[turns.TurnCall]] = defaultdict(list)
    for turn in turns.read_turns(store, since=since):
        recorded[turn.session].append(turn)
    for call in turns.read_calls(store, since=since):
        made[call.session].append(call)
    base = cache(lambda digest: items_of(turns.read_base(store, digest)))
    for known in turns.read_sessions(store):
        if own := recorded[known.id]:
            session = Session(known.id, known.client, known.project or "", "recording", recording=known.id)
            session.lane, session.failed_requests = known.lane, [_turn(turn, base) for turn in own if not turn.accepted]
            session.turns = [_turn(turn, base) for turn in own if turn.accepted]
            _mark_side_turns([*session.turns, *session.failed_requests])
            if session.turns:
                _add_offers(session)
                _add_calls(session, made[known.id])
            yield session


def items_of(rows: Iterable[turns.ItemRow]) -> tuple[Item, ...]:
    return tuple(Item(cast(Category, category), source, name, tokens) for category, source, name, tokens in rows)


def _turn(row: turns.RecordedTurn, base: Callable[[str], tuple[Item, ...]]) -> Turn:
    turn = Turn(
        f"{row.session}@{row.time}", row.time, row.model, row.reported, recorded=row, base=base(row.base_digest)
    )
    turn.compacted, turn.prefix_break = row.compacted, row.prefix_break
    turn.thread, turn.ceiling, turn.base_tokens = row.thread, row.ceiling, row.base_tokens
    return turn


def _mark_side_turns(recorded: list[Turn]) -> None:
    """A subagent is started by a tool call, so the first conversation that has tools is the main one.

    Refused requests count here too. Otherwise a session that overflowed at once would pass for its request for a title.
    """
    ordered = sorted(recorded, key=lambda turn: turn.time)
    with_tools = (turn for turn in ordered if any(i.category in ("builtin_tools", "mcp_tools") for i in turn.base))
    main = (next(with_tools, None) or max(recorded, key=lambda turn: turn.input_tokens)).thread
    for turn in recorded:
        turn.subagent = turn.thread != main


def _merged_turns(transcript: list[Turn], recorded: list[Turn]) -> list[Turn]:
    """A session may be recorded for only a part of its life. A turn that both sources have is known by its size."""
    copies: dict[int, deque[Turn]] = defaultdict(deque)
    for turn in recorded:
        copies[turn.usage.input if turn.usage else 0].append(turn)
    unrecorded = []
    for turn in sorted(transcript, key=lambda turn: turn.time):
        if copies[turn.input_tokens]:
            copy = copies[turn.input_tokens].popleft()
            copy.calls, copy.prompt_bytes, copy.reply_bytes = turn.calls, turn.prompt_bytes, turn.reply_bytes
            copy.ceiling = min(filter(None, (copy.ceiling, turn.ceiling)), default=None)
        elif turn.input_tokens:
            unrecorded.append(turn)
    return [*recorded, *unrecorded]


def _add_offers(session: Session) -> None:
    for item in session.base:
        if item.category in ("mcp_tools", "deferred_listing") and item.source != session.client:
            session.offer("server", [item.source])
            session.offer("tool", [f"{item.source}.{item.name}"])
        for category, kind in _OFFERS.items():
            if item.category == category and item.name != LISTING:
                session.offer(kind, [item.name])


def _add_calls(session: Session, made: list[turns.TurnCall]) -> None:
    """A call has the time of its turn, and its result comes with the next turn."""
    times = [turn.time for turn in session.turns]
    for call in made:
        after = bisect.bisect_right(times, call.time)
        new = ToolCall(f"{call.id}@{call.time}", call.time, call.server, call.tool, max(after - 1, 0), recorded=call)
        new.seconds = times[after] - call.time if after < len(times) else REPLY_SECONDS
        new.outcome, new.kind, new.detail = call.outcome, kind_of(call.server, call.tool), call.program
        if new.kind != "mcp" and call.kind:
            new.kind = cast(ContentKind, call.kind)
        new.result_bytes = call.result_tokens * BYTES_PER_TOKEN
        new.subagent = session.turns[new.turn].subagent
        if call.subject and "call_tool_" in call.tool:
            new.subject = ("tool", call.subject)
        elif call.subject:
            new.subject = ("agent" if call.subject in session.offered.get("agent", ()) else "skill", call.subject)
        session.calls.append(new)
        session.turns[new.turn].calls.append(new)


def _same_turns(transcript: Session, recording: Session) -> bool:
    """For a client that sends no session id: the provider reported the same usage to both at the same time."""
    if recording.client != transcript.client or recording.project not in ("", transcript.project):
        return False
    return any(
        -SLACK_SECONDS <= turn.time - first.time <= REPLY_SECONDS and turn.input_tokens == first.input_tokens
        for first in recording.main_turns[:1]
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
            call.outcome = recorded.outcome if recorded.failed or not call.outcome else call.outcome
