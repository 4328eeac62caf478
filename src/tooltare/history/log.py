"""Joins the gateway's log to the sessions that made its calls.

A client sees `call_tool_read`; the log knows which tool that was, and what a script went on to call. The two share no
id, so a logged call is recognised by its tool and by starting while the client was waiting for it.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tooltare.clients.registry import NAMES_BY_MCP_NAME
from tooltare.clients.transcripts import Session, ToolCall
from tooltare.store.calls import RUN_MODE, Call, GatewaySession, saved_run
from tooltare.tools.names import RESERVED_SERVER, identifier, splits

# A client may stamp a call a moment after it has sent it.
SLACK_SECONDS = 2
# A gateway starts with its client, and the first turn follows once the user has typed a prompt.
FIRST_TURN_SECONDS = 300
# A client need not wait for its servers.
LATE_START_SECONDS = 5


class Log:
    """The gateway's log. Sessions claim its calls one by one, so that each call counts once."""

    def __init__(self, sessions: Iterable[GatewaySession], calls: Iterable[Call]) -> None:
        self._sessions = {session.id: session for session in sessions}
        self._made_by_script: dict[str | None, list[Call]] = defaultdict(list)
        self._calls: list[Call] = []
        for call in calls:
            (self._made_by_script[call.script] if call.script and call.kind == "call" else self._calls).append(call)
        self._calls.sort(key=lambda call: call.time)
        self._times = [call.time for call in self._calls]
        self._claimed: set[int] = set()

    def resolve(self, session: Session) -> None:
        """Give each call that went through the gateway its real server and tool, and add what scripts called."""
        for call in [call for call in session.calls if call.server]:
            if logged := self._claim(call, session.client):
                if logged.kind == "call" and logged.server:
                    call.server, call.tool, call.subject = logged.server, logged.tool, None
                call.gateway, call.logged, call.outcome = True, logged, logged.outcome
                for inner in self._inner(logged):
                    inner.turn, inner.subagent = call.turn, call.subagent
                    session.calls.append(inner)
            else:
                _resolve_by_name(call)

    def unclaimed(self) -> Iterator[Session]:
        """The calls of clients that left no other trace, as sessions without turns."""
        groups: dict[str, list[ToolCall]] = defaultdict(list)
        for position, call in enumerate(self._calls):
            if position not in self._claimed:
                groups[call.session] += [_tool_call(call), *self._inner(call)]
        for calls in self._made_by_script.values():  # of scripts that never ended
            for call in calls:
                groups[call.session].append(_tool_call(call))
        for name, made in groups.items():
            known = self._sessions.get(name)
            yield Session(name, self._client(name), known.project if known else "", "log", calls=made)

    def attach_gateways(self, sessions: list[Session]) -> list[Session]:
        """Give each session its gateway. Return a session for each gateway whose client left no other trace."""
        idle = dict(self._sessions)
        for session in sessions:
            if name := next((call.logged.session for call in session.calls if call.logged), None):
                session.gateway = self._sessions.get(name)
                idle.pop(name, None)
        ordered = sorted(sessions, key=lambda session: session.started)
        starts, alone = [session.started for session in ordered], []
        for gateway in idle.values():
            first = bisect.bisect_left(starts, gateway.started - LATE_START_SECONDS)
            near = ordered[first : bisect.bisect_right(starts, gateway.started + FIRST_TURN_SECONDS)]
            if gateway.mode == RUN_MODE:
                launched = (
                    s for s in near if not s.lane and (s.client, s.project) == (gateway.client, gateway.project)
                )
                if match := next(launched, None):
                    match.lane = gateway.lane
            elif match := next((session for session in near if _could_have_used(session, gateway)), None):
                match.gateway = gateway
            elif gateway.listed_digest:
                alone.append(Session(gateway.id, self._client(gateway.id), gateway.project, "log", gateway=gateway))
        for session in (*sessions, *alone):
            session.lane = (session.gateway and session.gateway.lane) or session.lane
        return alone

    def _inner(self, logged: Call) -> list[ToolCall]:
        script = logged.script or saved_run(logged.session, logged.time)
        return [_tool_call(call) for call in self._made_by_script.pop(script, ())]

    def _client(self, session: str) -> str:
        said = self._sessions[session].client if session in self._sessions else ""
        return NAMES_BY_MCP_NAME.get(said, said)

    def _claim(self, call: ToolCall, client: str) -> Call | None:
        first = bisect.bisect_left(self._times, call.time - SLACK_SECONDS)
        last = bisect.bisect_right(self._times, call.time + call.seconds + SLACK_SECONDS)
        for position in range(first, last):
            logged = self._calls[position]
            if position not in self._claimed and _same_tool(call, logged):
                other = self._client(logged.session)
                if other == client or not {other, client} <= set(NAMES_BY_MCP_NAME.values()):
                    self._claimed.add(position)
                    return logged
        return None


def _could_have_used(session: Session, gateway: GatewaySession) -> bool:
    same_client = session.client == NAMES_BY_MCP_NAME.get(gateway.client, "other")
    return same_client and not session.gateway and session.project in ("", gateway.project)


def _same_tool(call: ToolCall, logged: Call) -> bool:
    if logged.kind != "call":
        return call.tool.endswith(logged.tool) and not call.subject
    asked = call.subject[1] if call.subject else call.name
    return identifier(asked).endswith(identifier(logged.tool)) if logged.tool else bool(call.subject)


def _resolve_by_name(call: ToolCall) -> None:
    """Without the log, the name that the model wrote is the best there is."""
    if call.server == RESERVED_SERVER:
        call.gateway = True
        if named := next(filter(all, splits(call.subject[1] if call.subject else call.tool)), None):
            (call.server, call.tool), call.subject = named, None


def _tool_call(call: Call) -> ToolCall:
    return ToolCall(
        f"{call.session}@{call.time}",
        call.time,
        call.server or RESERVED_SERVER,
        call.tool or "unknown",
        seconds=call.seconds,
        outcome=call.outcome,
        result_bytes=call.shown_bytes,
        gateway=True,
        logged=call,
        kind="mcp",
    )
