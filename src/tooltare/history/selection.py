"""Which sessions, and which part of their time, a report covers."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from tooltare.clients.registry import all_clients
from tooltare.errors import TooltareError
from tooltare.history.runs import Run

NO_LANE = "none"
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Selection:
    client: str | None = None
    lane: str | None = None
    project: Path | None = None  # with the folders below it
    session: str | None = None  # the start of an id
    since: float = 0
    until: float = math.inf

    def of(self, runs: Iterable[Run]) -> list[Run]:
        return [part for run in runs if self._takes(run) and (part := self._part(run))]

    def side(self, words: str) -> "Selection":
        """One side of a comparison: a lane, or a period written `FROM..TO`, of which either end may be left out."""
        since, dots, until = words.partition("..")
        if not dots:
            return replace(self, lane=words)
        return replace(
            self, since=moment(since) if since else self.since, until=moment(until, end=True) if until else self.until
        )

    @cached_property
    def _client(self) -> str:
        """Any name will do, since the gateway's log holds whatever a client calls itself."""
        word = (self.client or "").lower()
        return next((client.name for client in all_clients() if word == client.title.lower().replace(" ", "-")), word)

    def _takes(self, run: Run) -> bool:
        return (
            (self.client is None or self._client == run.client.lower())
            and self.lane in (None, run.lane or NO_LANE)
            and (self.project is None or Path(run.project).is_relative_to(self.project))
            and run.id.startswith(self.session or "")
        )

    def _part(self, run: Run) -> Run | None:
        part = replace(
            run,
            steps=[step for step in run.steps if self.since <= step.time < self.until],
            calls=[call for call in run.calls if self.since <= call.time < self.until],
            failures=[time for time in run.failures if self.since <= time < self.until],
        )
        return part if part.steps or part.calls or part.failures or self.since <= run.started < self.until else None


def moment(text: str, *, end: bool = False) -> float:
    """A local date or time, or an age such as `7d`. A period includes the whole of the date that it ends on."""
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text):
            return (datetime.now() - timedelta(**{_UNITS[age[2]]: int(age[1])})).timestamp()
        whole_day = end and len(text) <= len("2027-01-31")
        return (datetime.fromisoformat(text) + timedelta(days=whole_day)).timestamp()
    except (ValueError, OverflowError, OSError):
        raise TooltareError(f"Can't read the time {text!r}. Write 2027-01-31, 2027-01-31T14:00, 12h or 7d.") from None
