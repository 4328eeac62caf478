"""Each past session with all that any source knows of it: its recording, its transcript and its gateway."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from tooltare.clients.registry import NAMES_BY_MCP_NAME
from tooltare.clients.transcripts import Session, ToolCall
from tooltare.history.sessions import read_sessions
from tooltare.store import calls, turns
from tooltare.store.calls import GatewaySession
from tooltare.store.database import open_store, store_path
from tooltare.store.turns import Entry, PrefixBreak, RecordedSession, Reported

type Bases = Mapping[str, tuple[Entry, ...]]

# A gateway starts with its client, and the first turn follows once the user has typed a prompt.
FIRST_TURN_SECONDS = 300
# A client need not wait for its servers.
LATE_START_SECONDS = 5


class Step(msgspec.Struct, frozen=True, gc=False):
    """One turn that the provider accepted."""

    time: float
    model: str
    tokens: int  # of the whole prompt
    reported: Reported | None
    main: bool  # not a subagent's turn, nor a request for a title
    compacted: bool = False
    prefix_break: PrefixBreak | None = None
    recorded: turns.Turn | None = None


@dataclass
class Run:
    id: str
    client: str
    project: str
    origin: str
    steps: list[Step] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    failures: list[float] = field(default_factory=list)  # the times of requests that the provider did not accept
    lane: str | None = None
    gateway: GatewaySession | None = None
    transcript: Path | None = None

    @property
    def main(self) -> list[Step]:
        return [step for step in self.steps if step.main]

    @property
    def started(self) -> float:
        if first := self.steps or self.calls:
            return first[0].time
        return self.failures[0] if self.failures else self.gateway.started if self.gateway else 0


@dataclass(frozen=True)
class History:
    runs: list[Run]  # oldest first
    bases: Bases


def read_past(since: float) -> History:
    recordings: dict[str, RecordedSession] = {}
    gateways: dict[str, GatewaySession] = {}
    recorded: dict[str, list[turns.Turn]] = defaultdict(list)
    bases: Bases = {}
    if store_path().exists():
        with open_store() as store:
            recordings = {session.id: session for session in turns.read_sessions(store)}
            gateways = {session.id: session for session in calls.read_sessions(store)}
            for turn in turns.read_turns(store, since=since):
                recorded[turn.session].append(turn)
            digests = {turn.base_digest for own in recorded.values() for turn in own}
            bases = {digest: turns.read_base(store, digest) for digest in digests}
    runs = []
    for session in read_sessions(since=since):
        own = [turn for name in (session.recording, *session.threads) for turn in recorded.pop(name, ())]
        runs.append(_run(session, recordings.get(session.recording), own, bases))
    for name, own in recorded.items():  # those in which no turn was answered
        session = Session(name, recordings[name].client, recordings[name].project or "", "recording")
        runs.append(_run(session, recordings[name], own, bases))
    runs.sort(key=lambda run: run.started)
    idle = list(_attach_gateways(runs, gateways))
    return History(sorted(runs + idle, key=lambda run: run.started), bases)


def _run(session: Session, recording: RecordedSession | None, recorded: list[turns.Turn], bases: Bases) -> Run:
    accepted = [turn for turn in recorded if turn.accepted]
    steps = list(_recorded_steps(accepted, bases))
    if session.origin == "transcript":
        # A session may be recorded for only a part of its life. A turn that both sources have is known by its size.
        copies = Counter(step.reported.input if step.reported else 0 for step in steps)
        for step in _transcript_steps(session):
            copies[step.tokens] -= 1
            if copies[step.tokens] < 0 and step.tokens:
                steps.append(step)
    return Run(
        session.id,
        session.client,
        session.project,
        "recording" if recording else session.origin,
        _with_compactions(sorted(steps, key=lambda step: step.time), session.compactions),
        sorted(session.calls, key=lambda call: call.time),
        [turn.time for turn in recorded if not turn.accepted],
        lane=recording.lane if recording else None,
        transcript=session.path,
    )


def _recorded_steps(recorded: Sequence[turns.Turn], bases: Bases) -> Iterator[Step]:
    def has_tools(turn: turns.Turn) -> bool:
        return any(entry.category in ("builtin_tools", "mcp_tools") for entry in bases[turn.base_digest])

    # A subagent is started by a tool call, so the first conversation with tools is the main one.
    main = next(filter(has_tools, recorded), None) or max(recorded, key=lambda turn: turn.total_tokens, default=None)
    for turn in recorded:
        is_main = main is not None and turn.thread == main.thread
        yield Step(
            turn.time, turn.model, turn.total_tokens, turn.reported, is_main, turn.compacted, turn.prefix_break, turn
        )


def _transcript_steps(session: Session) -> Iterator[Step]:
    prefix, earlier = "", 0
    for turn in sorted(session.turns, key=lambda turn: turn.time):
        usage = Reported(turn.input_tokens, turn.output_tokens, turn.cache_read, turn.cache_write, turn.cache_write_1h)
        broken = None
        if not turn.subagent and turn.input_tokens:
            if prefix and turn.prefix and prefix != turn.prefix:
                broken = PrefixBreak("system", session.client, "system text or tools", "changed", earlier)
            prefix, earlier = turn.prefix or prefix, turn.input_tokens
        yield Step(turn.time, turn.model, turn.input_tokens, usage, not turn.subagent, prefix_break=broken)


def _with_compactions(steps: list[Step], times: Sequence[float]) -> list[Step]:
    """Mark the first turn of the main conversation after each of these times."""
    main = [at for at, step in enumerate(steps) if step.main]
    for time in times:
        after = bisect.bisect_left(main, time, key=lambda at: steps[at].time)
        if 0 < after < len(main):
            steps[main[after]] = msgspec.structs.replace(steps[main[after]], compacted=True)
    return steps


def _attach_gateways(runs: list[Run], gateways: Mapping[str, GatewaySession]) -> Iterator[Run]:
    """Give each run its gateway, and make a run of each gateway that served a client which left no other trace."""
    idle = dict(gateways)
    for run in runs:
        if name := next((call.logged.session for call in run.calls if call.logged), None):
            run.gateway = gateways.get(name)
            idle.pop(name, None)
    starts = [run.started for run in runs]
    for gateway in idle.values():
        client = NAMES_BY_MCP_NAME.get(gateway.client, "other")
        first = bisect.bisect_left(starts, gateway.started - LATE_START_SECONDS)
        near = runs[first : bisect.bisect_right(starts, gateway.started + FIRST_TURN_SECONDS)]
        if match := next((run for run in near if not run.gateway and _same_place(run, client, gateway)), None):
            match.gateway = gateway
        elif gateway.listed_digest:
            name = NAMES_BY_MCP_NAME.get(gateway.client, gateway.client)
            yield Run(gateway.id, name, gateway.project, "log", lane=gateway.lane, gateway=gateway)
    for run in runs:
        if run.gateway:
            run.lane = run.gateway.lane or run.lane


def _same_place(run: Run, client: str, gateway: GatewaySession) -> bool:
    return run.client == client and run.project in ("", gateway.project)
