"""Applying the chosen fixes, and keeping those that make the real request smaller.

A client's fixes are applied together and measured with one dry run. Only if that saves much less than was predicted, or
fails, are they taken back and tried in halves. Each fix is a step of the journal, so it can be undone alone.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tooltare.clients.base import Client
from tooltare.doctor.finding import Finding, Fix, count_fixes, total_saving
from tooltare.doctor.prices import BaseRequest
from tooltare.doctor.run import DoctorRun
from tooltare.edits import journal
from tooltare.edits.steps import FixRecord, JournalStep
from tooltare.errors import TooltareError
from tooltare.launch.dry_run import dry_run
from tooltare.launch.launcher import model_of
from tooltare.measure.bill import BASE_CATEGORIES, Bill
from tooltare.measure.choose import CountOptions, RequestSelection, choose
from tooltare.models.saved import SavedRequest
from tooltare.paths import find_program
from tooltare.text import did_you_mean

LABEL = "doctor --fix"
LEFT_TO_THE_USER = "Run without --yes to decide."
# These describe the working tree, so they note an edited file until it is committed.
WORKING_TREE_ITEMS = ("git status", "directory tree")
# A batch that saves less than this share of its prediction has fallen short.
EXPECTED_SHARE = 0.75

type State = Literal["kept", "unmeasured", "rolled back", "declined", "skipped", "failed"]


@dataclass(frozen=True)
class FixOutcome:
    """What became of one fix."""

    check: str
    subject: str
    state: State
    predicted: int  # for this fix alone
    measured: int | None = None  # only of a fix that was measured alone
    reason: str = ""

    @property
    def applied(self) -> bool:
        return self.state in ("kept", "unmeasured")

    @property
    def needs_telling(self) -> bool:
        """Whether the user chose it, and it was not made."""
        return not self.applied and self.reason not in ("", LEFT_TO_THE_USER)


@dataclass
class FixReport:
    """All that was done for one client. The bases are None where it could not be measured."""

    client: str
    before: int | None = None
    after: int | None = None
    predicted: int = 0  # what the applied fixes should save together, which is less than their sum if they overlap
    basis: str = ""
    notes: list[str] = field(default_factory=list)
    fixes: list[FixOutcome] = field(default_factory=list)

    def add(self, finding: Finding, state: State, reason: str = "", measured: int | None = None) -> None:
        self.fixes.append(FixOutcome(finding.check, finding.subject, state, finding.tokens, measured, reason))


def _named(offers: Sequence[Finding], names: Sequence[str]) -> list[Finding]:
    """The offers with one of these subjects or checks. A check's name leaves out what is only optional."""

    def has(finding: Finding, name: str) -> bool:
        return name == finding.subject or (name == finding.check and not finding.optional)

    for name in names:
        if not any(has(finding, name) for finding in offers):
            known = {*(one.subject for one in offers), *(one.check for one in offers if not one.optional)}
            hint = did_you_mean(name, known) or " `tooltare doctor --all` lists the checks and subjects."
            raise TooltareError(f"There is no fix for {name!r}.{hint}")
    return [finding for finding in offers if any(has(finding, name) for name in names)]


class Fixer:
    """One `doctor --fix`: call `offers`, then `apply`. `reports` is right at every moment, so also after Ctrl-C."""

    def __init__(self, run: DoctorRun, say: Callable[[str], None]) -> None:
        self.reports: dict[str, FixReport] = {}
        self.requests: dict[str, RequestSelection] = {}  # of each measured client, with the fixes that were kept
        self._run, self._say = run, say
        self._id = secrets.token_hex(6)
        self._clients = {client.name: client for client in run.clients}
        self._applied: dict[str, list[Finding]] = defaultdict(list)
        self._rewritten: set[Path] = set()
        self._stale: set[str] = set()  # the clients that read a file which changed since their last dry run

    def offers(self, findings: Sequence[Finding], *, unattended: bool, only: Sequence[str] = ()) -> list[Finding]:
        """Measure each client, and give each distinct fix once, priced from that real request."""
        broken = set()
        for name, client in self._clients.items():
            # A dry run also shows built-in tools and skills that the client's transcripts leave out.
            has_work = self._run.use[client].evidence.enough or any(
                f.mechanical and name in f.clients for f in findings
            )
            if self._is_installed(client) and (has_work or not unattended):
                self._say(f"Starting {client.title} to measure it. Your hooks and servers will run.")
                report = self._report(name)
                try:
                    self._keep(report, request := self._measure(client))
                    report.before, bill = report.after, request.bill
                    self._run.measured[client] = BaseRequest(bill.model, bill.items, time.time())
                except TooltareError as error:
                    report.notes.append(f"The dry run failed, so nothing of {client.title} was changed. {error}")
                    broken.add(name)
        distinct: dict[tuple[str, str], Finding] = {}
        fixable = [finding for finding in self._run.findings(with_optional=not unattended) if finding.fix]
        for finding in sorted(_named(fixable, only) if only else fixable, key=lambda one: not one.safe):
            if broken.isdisjoint(finding.clients):
                distinct.setdefault((finding.subject, finding.advice), finding)
        return sorted(distinct.values(), key=lambda finding: -finding.tokens)

    def apply(self, offers: Sequence[Finding], chosen: Sequence[Finding], *, unattended: bool) -> None:
        for finding in offers:
            if finding not in chosen and not finding.optional:
                state: State = "skipped" if unattended else "declined"
                self._report(finding.clients[0]).add(finding, state, LEFT_TO_THE_USER if unattended else "")
        chosen = self._without_needed(offers, chosen)
        for name in dict.fromkeys(finding.clients[0] for finding in chosen):
            # A split comes last, since it moves the text that the other fixes of its file cut.
            own = sorted((one for one in chosen if one.clients[0] == name), key=lambda one: bool(_fix(one).preview))
            report = self._report(name)
            if report.before is None:
                report.notes.append(f"There is no dry run of {self._run.title(name)} here, so nothing was measured.")
            self._refresh(report)
            self._try(report, [finding for finding in own if _fix(finding).measurable], measurable=True)
            self._try(report, [finding for finding in own if not _fix(finding).measurable], measurable=False)
        for report in self.reports.values():
            self._refresh(report)

    def _without_needed(self, offers: Sequence[Finding], chosen: Sequence[Finding]) -> list[Finding]:
        """A skill or an agent that the user chose to keep also keeps whatever it names."""
        rest = list(chosen)
        kept = [offer for offer in offers if offer not in chosen]
        for keeper in kept:  # it grows
            for finding in [
                one for one in rest if one.clients == keeper.clients and keeper.subject in _fix(one).needed_by
            ]:
                self._report(finding.clients[0]).add(finding, "skipped", f"{keeper.subject} stays, and names it.")
                rest.remove(finding)
                kept.append(finding)
        return rest

    def _try(self, report: FixReport, findings: Sequence[Finding], *, measurable: bool) -> None:
        """Keep all of these fixes, or else try each half of them."""
        steps: list[tuple[Finding, JournalStep]] = []
        kept = False
        try:
            steps.extend(filter(None, (self._make(report, finding) for finding in findings)))
            made = [finding for finding, _ in steps]
            kept = not made or self._verify(report, made, measurable=measurable)
        finally:  # Ctrl-C leaves nothing in place that was not verified
            if not kept and steps:
                report.notes += journal.revert(*(step for _, step in steps))
        if kept:
            self._stale.update(name for finding in made for name in finding.clients[1:])
        elif len(made) > 1:
            for half in (made[: len(made) // 2], made[len(made) // 2 :]):
                self._try(report, half, measurable=measurable)

    def _make(self, report: FixReport, finding: Finding) -> tuple[Finding, JournalStep] | None:
        planned: Finding | None = finding
        if (file := _fix(finding).rewrites) and file.resolve() in self._rewritten:
            # An earlier fix changed the text that this one was planned on.
            again = self._run.check(self._clients[report.client])
            planned = next((one for one in again if _same_fix(one, finding)), None)
        try:
            if planned:
                record = FixRecord(self._id, report.client, finding.check, finding.subject, _fix(planned).removes)
                if (step := journal.apply(LABEL, _fix(planned).changes(), fix=record)).files:
                    self._rewritten.update(Path(path).resolve() for path in step.files)
                    return finding, step
            report.add(finding, "skipped", "Another fix has dealt with it.")
        except TooltareError as error:
            report.add(finding, "failed", str(error))
        return None

    def _verify(self, report: FixReport, made: list[Finding], *, measurable: bool) -> bool:
        """Whether to keep the fixes. Their outcomes are reported, unless they are to be tried again in halves."""
        saved, problem = None, ""
        predicted = total_saving([*self._applied[report.client], *made])
        if report.after is not None:
            client = self._clients[report.client]
            self._say(f"Measuring {client.title} with {count_fixes(len(made))}.")
            try:
                saved = report.after - _base((request := self._measure(client)).bill)
                expected = EXPECTED_SHARE * (predicted - report.predicted) if len(made) > 1 else 0
                problem = "The request did not shrink." if measurable and (saved <= 0 or saved < expected) else ""
                if not problem:
                    self._keep(report, request)
            except TooltareError as error:
                problem = str(error)
        alone = saved if len(made) == 1 and measurable else None
        if not problem:
            self._applied[report.client] += made
            report.predicted = predicted
            for finding in made:
                report.add(finding, "kept" if saved is not None and measurable else "unmeasured", measured=alone)
        elif len(made) == 1:
            report.add(made[0], "rolled back", problem, alone)
        return not problem

    def _refresh(self, report: FixReport) -> None:
        """Measure a client again if a fix that was made for another changed a file that it reads too."""
        if report.client in self._stale and report.after is not None:
            self._stale.remove(report.client)
            try:
                self._keep(report, self._measure(self._clients[report.client]))
            except TooltareError as error:
                report.notes.append(str(error))

    def _measure(self, client: Client) -> RequestSelection:
        sources, report = self._run.sources(client), self._report(client.name)
        run = dry_run(command := [sources.command, *sources.flags])
        options = CountOptions(ceiling=model_of(command).ceiling, servers=run.servers)
        request = choose([SavedRequest(run.body, run.path)], options)
        report.basis = request.bill.basis
        report.notes += [note for note in run.notes if note not in report.notes]
        return request

    def _keep(self, report: FixReport, request: RequestSelection) -> None:
        report.after, self.requests[report.client] = _base(request.bill), request

    def _is_installed(self, client: Client) -> bool:
        command = self._run.sources(client).command
        return bool(command and find_program(command))

    def _report(self, name: str) -> FixReport:
        return self.reports.setdefault(name, FixReport(name))


def _base(bill: Bill) -> int:
    items = (item for item in bill.items if not (item.category == "scaffolding" and item.name in WORKING_TREE_ITEMS))
    return sum(item.tokens for item in items if item.category in BASE_CATEGORIES)


def _fix(finding: Finding) -> Fix:
    assert finding.fix
    return finding.fix


def _same_fix(one: Finding, other: Finding) -> bool:
    return bool(one.fix) and (one.check, one.subject, one.advice) == (other.check, other.subject, other.advice)
