"""Applying fixes one at a time, and keeping only those that made the real request smaller.

The client is checked again after each fix, since one fix changes the price of the others. All that a run keeps is one
step of the journal, so one `undo` takes it back.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from tooltare.clients.base import Client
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
from tooltare.tools.names import RESERVED_SERVER

LABEL = "doctor --fix"
# These describe the working tree, so they note an edited file until it is committed.
WORKING_TREE_ITEMS = ("git status", "directory tree")

type State = Literal["kept", "unmeasured", "rolled back", "declined", "skipped", "failed"]
type Decide = Callable[[Finding, list[Change]], bool]


@dataclass(frozen=True)
class FixOutcome:
    """What became of one fix."""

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
    """Offers each fix to `decide`, applies those that it accepts, and measures them with dry runs."""

    def __init__(self, run: DoctorRun, decide: Decide, say: Callable[[str], None], *, unattended: bool) -> None:
        self._run, self._decide, self._say, self._unattended = run, decide, say, unattended
        self._kept: JournalStep | None = None
        self._offered: set[tuple[str, str, bool]] = set()

    def run(self) -> Iterator[FixReport]:
        for client in self._run.clients:
            # A dry run can show built-in tools and skills that the client's transcripts leave out.
            worth_a_dry_run = self._is_installed(client) and self._run.use[client].evidence.enough
            if worth_a_dry_run or self._next(self._run.check(client)):
                yield self._fix_client(client)
        if self._next(self._run.check_gateway()):
            report = FixReport(RESERVED_SERVER)
            report.notes.append("There is no dry run of the gateway here, so its fixes are not measured.")
            yield self._offer_all(self._run.check_gateway, None, report)

    def _is_installed(self, client: Client) -> bool:
        command = self._run.sources(client).command
        return bool(command and find_program(command))

    def _next(self, findings: list[Finding]) -> Finding | None:
        found = (f for f in findings if f.fix and _key(f) not in self._offered)
        return max(found, key=lambda finding: finding.tokens, default=None)

    def _fix_client(self, client: Client) -> FixReport:
        report = FixReport(client.name)
        if not self._is_installed(client):
            report.notes.append(f"There is no dry run of {client.title} here, so its fixes are not measured.")
        else:
            self._say(f"Measuring {client.title} with dry runs. Each is a real start: your hooks and servers will run.")
            try:
                self._run.measured[client] = self._measure(client, report)
                report.before = report.after = _base(self._run.measured[client])
            except TooltareError as error:
                report.notes.append(f"The dry run failed, so nothing of {client.title} was changed. {error}")
                return report
        return self._offer_all(partial(self._run.check, client), client, report)

    def _offer_all(self, check: Callable[[], list[Finding]], client: Client | None, report: FixReport) -> FixReport:
        while finding := self._next(check()):
            self._offered.add(_key(finding))
            report.fixes.append(self._attempt(client, finding, report))
        return report

    def _attempt(self, client: Client | None, finding: Finding, report: FixReport) -> FixOutcome:
        if self._unattended and not finding.mechanical:
            return _outcome(finding, "skipped", reason="Run without --yes to decide.")
        assert finding.fix
        try:
            changes = finding.fix.changes()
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
            outcome = self._verify(client, finding, report)
            kept = outcome.applied
            return outcome
        finally:
            if kept:
                self._join(step)
            else:
                report.notes += journal.revert(step)

    def _verify(self, client: Client | None, finding: Finding, report: FixReport) -> FixOutcome:
        if not client or report.after is None:
            return _outcome(finding, "unmeasured")
        try:
            request = self._measure(client, report)
        except TooltareError as error:
            return _outcome(finding, "rolled back", reason=str(error))
        saved = report.after - _base(request)
        if saved <= 0:
            return _outcome(finding, "rolled back", saved, "The request did not shrink.")
        self._say(f"Saved {saved:,} tokens; {finding.tokens:,} were predicted.")
        self._run.measured[client], report.after = request, _base(request)
        return _outcome(finding, "kept", saved)

    def _measure(self, client: Client, report: FixReport) -> BaseRequest:
        sources = self._run.sources(client)
        run = dry_run([sources.command, *sources.flags])
        bill = itemise(run.body, path=run.path, servers=run.servers)
        report.basis = bill.basis
        report.notes += [note for note in run.notes if note not in report.notes]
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
    return finding.subject, finding.advice, finding.mechanical


def _base(request: BaseRequest) -> int:
    items = (one for one in request.items if not (one.category == "scaffolding" and one.name in WORKING_TREE_ITEMS))
    return sum(item.tokens for item in items if item.category in BASE_CATEGORIES)


def _outcome(finding: Finding, state: State, measured: int | None = None, reason: str = "") -> FixOutcome:
    return FixOutcome(finding.check, finding.subject, state, finding.tokens, measured, reason)
