"""Findings and fixes in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.text import Text

from tooltare.doctor.finding import Finding
from tooltare.doctor.run import DoctorRun
from tooltare.history.tally import ENOUGH_DAYS, ENOUGH_SESSIONS, Evidence
from tooltare.report.terminal import console, plain, table
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.doctor.fixing import FixReport


def print_findings(run: DoctorRun, findings: Sequence[Finding]) -> None:
    out = console()
    histories = {client.title: run.use[client].evidence for client in run.clients}
    if run.gateway_use:
        histories["The gateway"] = Evidence.of(run.gateway_use.sessions)
    for title, evidence in histories.items():
        thin = f", too few to call anything unused (that takes {ENOUGH_SESSIONS} over {ENOUGH_DAYS} days)"
        history = f"{evidence}{'' if evidence.enough else thin}" if evidence.sessions else "no sessions to judge use by"
        out.print(plain(f"{title}: {history}."))
    if not findings:
        out.print("No findings." if histories else "No agent client is set up here, so there is nothing to check.")
        return
    for finding in findings:
        clients = f"  ({', '.join(finding.clients)})" if len(histories) > 1 else ""
        heading = plain(f"\n{_price(finding):>7}  {finding.subject}", "bold") + plain(
            f"  {finding.check}{clients}", "cyan"
        )
        per = "" if finding.per == "request" else f" The figure is per {finding.per}."
        advice, _, snippet = finding.advice.partition("\n")
        fix = plain(f"Fix: {advice}", "green" if finding.fix else "")
        out.print(heading, soft_wrap=True)
        out.print(Padding(Text("\n").join([plain(finding.evidence + per), fix]), (0, 0, 0, 9), expand=False))
        for line in snippet.splitlines():  # unwrapped, so that it can be pasted
            out.print(plain(f"{'':11}{line}"), soft_wrap=True)
    out.print()
    fixable = {(finding.subject, finding.advice): finding.fix for finding in findings if finding.fix}.values()
    summary = (
        f"{plural(len(findings), 'finding')}. Figures are tokens per request, counted (~: estimated), and may overlap."
    )
    if fixable:
        summary += f" `tooltare doctor --fix` offers {len(fixable)}; with --yes it takes the"
        summary += f" {sum(fix.mechanical for fix in fixable)} that need no judgement."
    out.print(summary)


def print_fix_reports(reports: Sequence["FixReport"]) -> None:
    out = console()
    for report in reports:
        grid = table("Check", "Subject", ">Predicted", ">Measured", "Result")
        for fix in report.fixes:
            cells = (fix.check, fix.subject, fix.predicted, "" if fix.measured is None else fix.measured)
            grid.add_row(*map(plain, (*cells, f"{fix.state}. {fix.reason}" if fix.reason else fix.state)))
        out.print(*(["", grid, ""] if report.fixes else []), *map(plain, report.notes), sep="\n")
        out.print(plain(_verdict(report), "bold"))
    if any(fix.applied for report in reports for fix in report.fixes):
        out.print("`tooltare undo` takes all of it back.")
    elif not reports:
        out.print("There is nothing that the doctor can fix by itself.")


def _price(finding: Finding) -> str:
    return f"{'~' if finding.estimated else ''}{finding.tokens:,}" if finding.tokens else "-"


def _verdict(report: "FixReport") -> str:
    applied = [fix for fix in report.fixes if fix.applied]
    predicted = sum(fix.predicted for fix in applied)
    if not applied:
        return f"{report.client}: nothing was changed."
    if not report.before or report.after is None:
        return f"{report.client}: a saving of {predicted:,} tokens is predicted. It was not measured."
    saved = report.before - report.after
    return (
        f"{report.client}: the base went from {report.before:,} to {report.after:,} tokens ({report.basis},"
        f" headless). Measured saving {saved:,} ({saved / report.before:.0%}); predicted {predicted:,}."
    )
