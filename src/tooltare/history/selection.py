"""Choosing the sessions and the period that a report covers."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from tooltare.clients.registry import title_of
from tooltare.clients.transcripts import Session
from tooltare.errors import TooltareError

NO_LANE = "none"
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Selection:
    """The filters of `tooltare report`."""

    client: str | None = None
    lane: str | None = None
    project: Path | None = None  # with the folders below it
    session: str | None = None  # the start of an id
    since: float = 0
    until: float = math.inf

    def of(self, sessions: Iterable[Session]) -> list[Session]:
        return [part for session in sessions if self._takes(session) and (part := self._part(session))]

    def side(self, words: str) -> "Selection":
        """One side of a comparison: a lane, or a period written `FROM..TO`, of which either end may be left out."""
        since, dots, until = words.partition("..")
        if not dots:
            return replace(self, lane=words)
        start = moment(since) if since else self.since
        return replace(self, since=start, until=moment(until, end=True) if until else self.until)

    def _takes(self, session: Session) -> bool:
        """Any client's name will do, since the gateway's log holds whatever a client calls itself."""
        names = (session.client.lower(), title_of(session.client).lower().replace(" ", "-"))
        return (
            (self.client is None or self.client.lower() in names)
            and self.lane in (None, session.lane or NO_LANE)
            and (self.project is None or Path(session.project).is_relative_to(self.project))
            and session.id.startswith(self.session or "")
        )

    def _part(self, session: Session) -> Session | None:
        part = msgspec.structs.replace(
            session,
            turns=[turn for turn in session.turns if turn.input_tokens and self.since <= turn.time < self.until],
            calls=[call for call in session.calls if self.since <= call.time < self.until],
            failed_requests=[turn for turn in session.failed_requests if self.since <= turn.time < self.until],
        )
        began = self.since <= session.started < self.until
        return part if began or part.turns or part.calls or part.failed_requests or session.is_unreadable else None


def moment(text: str, *, end: bool = False) -> float:
    """A local date or time, or an age such as `7d`. A period includes the whole of the date that it ends on."""
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text):
            return (datetime.now() - timedelta(**{_UNITS[age[2]]: int(age[1])})).timestamp()
        whole_day = end and len(text) <= len("2027-01-31")
        return (datetime.fromisoformat(text) + timedelta(days=whole_day)).timestamp()
    except (ValueError, OverflowError, OSError):
        raise TooltareError(f"Can't read the time {text!r}. Write 2027-01-31, 2027-01-31T14:00, 12h or 7d.") from None
