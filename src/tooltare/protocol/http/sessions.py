"""Legacy sessions: each has an id, and at most one stream for what belongs to no request."""

import os
from collections import OrderedDict

from tooltare.protocol.exchange import Suspended
from tooltare.protocol.http.outbox import Outbox
from tooltare.protocol.messages import OVERLOADED, Json, RpcError
from tooltare.protocol.session import Service, Session

# Few clients end their session. Past this many, the longest unused is forgotten, and its client opens a new one.
MAX_SESSIONS = 2048


class HttpSession:
    def __init__(self, service: Service, suspended: Suspended) -> None:
        self.id = os.urandom(16).hex()
        self.session = Session(service, self.send, suspended)
        self.stream: Outbox | None = None

    def send(self, message: Json) -> None:
        if self.stream:
            self.stream.send(message)

    def close(self) -> None:
        self.session.close()
        if self.stream:
            self.stream.end()


class Sessions:
    def __init__(self) -> None:
        self.by_id: OrderedDict[str, HttpSession] = OrderedDict()

    def add(self, session: HttpSession) -> None:
        if len(self.by_id) >= MAX_SESSIONS:
            idle = next((old for old in self.by_id.values() if not old.session.in_flight and not old.stream), None)
            if idle is None:
                raise RpcError(OVERLOADED, f"{MAX_SESSIONS} sessions are active, which is the limit.")
            self.remove(idle)
        self.by_id[session.id] = session

    def find(self, session_id: str) -> HttpSession | None:
        if session_id in self.by_id:
            self.by_id.move_to_end(session_id)
        return self.by_id.get(session_id)

    def remove(self, session: HttpSession) -> None:
        self.by_id.pop(session.id, None)
        session.close()
