"""Findings and fixes in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.text import Text

from tooltare.doctor.finding import Finding
from tooltare.doctor.run import DoctorRun
from tooltare.doctor.servers import GATEWAY
from tooltare.history.tally import ENOUGH_DAYS, ENOUGH_SESSIONS, Evidence
from tooltare.report.terminal import console, plain, table
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.doctor.fixing import FixReport


def print_findings(visit: DoctorRun, findings: Sequence[Finding]) -> None:
    out = console()
    for client in visit.clients:
        use = visit.use[client]
        evidence = Evidence.of(use.sessions) if client == GATEWAY else use.evidence
        thin = f", too few to call anything unused (that takes {ENOUGH_SESSIONS} over {ENOUGH_DAYS} days)"
        history = f"{evidence}{'' if evidence.enough else thin}" if evidence.sessions else "no sessions to judge use by"
        out.print(plain(f"{client.title[0].upper()}{client.title[1:]}: {history}."))
    if not findings:
        out.print("No findings." if visit.clients else "No agent client is set up here, so there is nothing to check.")
        return
    for finding in findings:
        clients = f"  ({', '.join(finding.clients)})" if len(visit.clients) > 1 else ""
        title = plain(f"\n{_price(finding):>7}  {finding.subject}", "bold") + plain(
            f"  {finding.check}{clients}", "cyan"
        )
        per = "" if finding.per == "request" else f" The figure is per {finding.per}."
        advice, _, snippet = finding.fix.partition("\n")
        fix = plain(f"Fix: {advice}", "green" if finding.remedy else "")
        out.print(title, soft_wrap=True)
        out.print(Padding(Text("\n").join([plain(finding.evidence + per), fix]), (0, 0, 0, 9), expand=False))
        for line in snippet.splitlines():  # unwrapped, so that it can be pasted
            out.print(plain(f"{'':11}{line}"), soft_wrap=True)
    out.print()
    fixable = {(finding.subject, finding.fix): finding.remedy for finding in findings if finding.remedy}.values()
    summary = (
        f"{plural(len(findings), 'finding')}. Figures are tokens per request, counted (~: estimated), and may overlap."
    )
    if fixable:
        summary += f" `tooltare doctor --fix` offers {len(fixable)}; with --yes it takes the"
        summary += f" {sum(remedy.mechanical for remedy in fixable)} that need no judgement."
    out.print(summary)


def print_treatments(treatments: Sequence["FixReport"]) -> None:
    out = console()
    for treatment in treatments:
        grid = table("Check", "Subject", ">Predicted", ">Measured", "Result")
        for fix in treatment.fixes:
            cells = (fix.check, fix.subject, fix.predicted, "" if fix.measured is None else fix.measured)
            grid.add_row(*map(plain, (*cells, f"{fix.state}. {fix.reason}" if fix.reason else fix.state)))
        out.print(*(["", grid, ""] if treatment.fixes else []), *map(plain, treatment.notes), sep="\n")
        out.print(plain(_verdict(treatment), "bold"))
    if any(fix.applied for treatment in treatments for fix in treatment.fixes):
        out.print("`tooltare undo` takes all of it back.")
    elif not treatments:
        out.print("There is nothing that the doctor can fix by itself.")


def _price(finding: Finding) -> str:
    return f"{'~' if finding.estimated else ''}{finding.tokens:,}" if finding.tokens else "-"


def _verdict(treatment: "FixReport") -> str:
    applied = [fix for fix in treatment.fixes if fix.applied]
    predicted = sum(fix.predicted for fix in applied)
    if not applied:
        return f"{treatment.client}: nothing was changed."
    if not treatment.before or treatment.after is None:
        return f"{treatment.client}: a saving of {predicted:,} tokens is predicted. It was not measured."
    saved = treatment.before - treatment.after
    return (
        f"{treatment.client}: the base went from {treatment.before:,} to {treatment.after:,} tokens ({treatment.basis},"
        f" headless). Measured saving {saved:,} ({saved / treatment.before:.0%}); predicted {predicted:,}."
    )
