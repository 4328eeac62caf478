"""Applying fixes one at a time, and keeping only those that made the real request smaller.

The client is examined again after each fix, since one fix changes the price of the others. All that a run keeps is one
step of the journal, so one `undo` takes it back.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from tooltare.clients.registry import Client
from tooltare.doctor.finding import Finding
from tooltare.doctor.prices import BaseRequest
from tooltare.doctor.run import DoctorRun
from tooltare.edits import journal
from tooltare.edits.change import Change
from tooltare.edits.steps import JournalStep
from tooltare.errors import TooltareError
from tooltare.launch.dry_run import dry_run
from tooltare.measure.bill import BASE_CATEGORIES
from tooltare.measure.itemise import itemise
from tooltare.paths import find_program

LABEL = "doctor --fix"
# These describe the working tree, so they note an edited file until it is committed.
PASSING = ("git status", "directory tree")

type State = Literal["kept", "unmeasured", "rolled back", "declined", "skipped", "failed"]
type Decide = Callable[[Finding, list[Change]], bool]


@dataclass(frozen=True)
class FixOutcome:
    check: str
    subject: str
    state: State
    predicted: int
    measured: int | None = None
    reason: str = ""

    @property
    def applied(self) -> bool:
        return self.state in ("kept", "unmeasured")


@dataclass
class FixReport:
    """All that was done for one client. The bases are None where it could not be measured."""

    client: str
    before: int | None = None
    after: int | None = None
    basis: str = ""
    notes: list[str] = field(default_factory=list)
    fixes: list[FixOutcome] = field(default_factory=list)


class Fixer:
    def __init__(self, visit: DoctorRun, decide: Decide, say: Callable[[str], None], *, unattended: bool) -> None:
        self._visit, self._decide, self._say, self._unattended = visit, decide, say, unattended
        self._kept: JournalStep | None = None
        self._offered: set[tuple[str, str, bool]] = set()

    def run(self) -> Iterator[FixReport]:
        for client in self._visit.clients:
            # A dry run can show built-in tools and skills that the client's transcripts leave out.
            if self._next(client) or (self._installed(client) and self._visit.use[client].evidence.enough):
                yield self._treat(client)

    def _installed(self, client: Client) -> bool:
        command = self._visit.context(client).command
        return bool(command and find_program(command))

    def _next(self, client: Client) -> Finding | None:
        found = (f for f in self._visit.examine(client) if f.remedy and _key(f) not in self._offered)
        return max(found, key=lambda finding: finding.tokens, default=None)

    def _treat(self, client: Client) -> FixReport:
        treatment = FixReport(client.name)
        if not self._installed(client):
            treatment.notes.append(f"There is no dry run of {client.title} here, so its fixes are not measured.")
        else:
            self._say(f"Measuring {client.title} with dry runs. Each is a real start: your hooks and servers will run.")
            try:
                self._visit.measured[client] = self._measure(client, treatment)
                treatment.before = treatment.after = _base(self._visit.measured[client])
            except TooltareError as error:
                treatment.notes.append(f"The dry run failed, so nothing of {client.title} was changed. {error}")
                return treatment
        while finding := self._next(client):
            self._offered.add(_key(finding))
            treatment.fixes.append(self._attempt(client, finding, treatment))
        return treatment

    def _attempt(self, client: Client, finding: Finding, treatment: FixReport) -> FixOutcome:
        if self._unattended and not finding.mechanical:
            return _outcome(finding, "skipped", reason="Run without --yes to decide.")
        assert finding.remedy
        try:
            changes = finding.remedy.changes()
        except TooltareError as error:
            return _outcome(finding, "failed", reason=str(error))
        if not self._decide(finding, changes):
            return _outcome(finding, "declined")
        try:
            step = journal.apply(LABEL, changes)
        except TooltareError as error:
            return _outcome(finding, "failed", reason=str(error))
        kept = False
        try:
            outcome = self._verify(client, finding, treatment)
            kept = outcome.applied
            return outcome
        finally:
            if kept:
                self._join(step)
            else:
                treatment.notes += journal.revert(step)

    def _verify(self, client: Client, finding: Finding, treatment: FixReport) -> FixOutcome:
        if treatment.after is None:
            return _outcome(finding, "unmeasured")
        try:
            request = self._measure(client, treatment)
        except TooltareError as error:
            return _outcome(finding, "rolled back", reason=str(error))
        saved = treatment.after - _base(request)
        if saved <= 0:
            return _outcome(finding, "rolled back", saved, "The request did not shrink.")
        self._say(f"Saved {saved:,} tokens; {finding.tokens:,} were predicted.")
        self._visit.measured[client], treatment.after = request, _base(request)
        return _outcome(finding, "kept", saved)

    def _measure(self, client: Client, treatment: FixReport) -> BaseRequest:
        context = self._visit.context(client)
        run = dry_run([context.command, *context.flags])
        bill = itemise(run.body, path=run.path, servers=run.servers)
        treatment.basis = bill.basis
        treatment.notes += [note for note in run.notes if note not in treatment.notes]
        return BaseRequest(bill.model, bill.items, time.time())

    def _join(self, step: JournalStep) -> None:
        if self._kept and step.files:
            changes = [*journal.changes_of(self._kept), *journal.changes_of(step)]
            journal.revert(step)
            journal.revert(self._kept)
            step = journal.apply(LABEL, changes)
        self._kept = step if step.files else self._kept


def _key(finding: Finding) -> tuple[str, str, bool]:
    """Two checks can lead to the same edit, which is offered once."""
    return finding.subject, finding.fix, finding.mechanical


def _base(request: BaseRequest) -> int:
    items = (item for item in request.items if item.category in BASE_CATEGORIES)
    return sum(item.tokens for item in items if not (item.category == "scaffolding" and item.name in PASSING))


def _outcome(finding: Finding, state: State, measured: int | None = None, reason: str = "") -> FixOutcome:
    return FixOutcome(finding.check, finding.subject, state, finding.tokens, measured, reason)
