"""What the commands that edit files share: show the diff, ask, and list the servers concerned."""

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tooltare.cli.output import confirm, progress
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.edits.change import Change
    from tooltare.gateway.upstream.probe import ProbeResult
    from tooltare.settings import Server

_STYLES = {"---": "bold", "+++": "bold", "-": "red", "+": "green"}


def show_changes(changes: Iterable["Change"]) -> None:
    from tooltare.edits.diff import diff_lines
    from tooltare.report.terminal import console, plain

    out = console()
    for change in changes:
        for line in diff_lines(change):
            style = next((style for start, style in _STYLES.items() if line.startswith(start)), "")
            out.print(plain(line, style), soft_wrap=True)
        out.print()


def agreed(changes: Iterable["Change"], question: str, yes: bool) -> bool:
    show_changes(changes)
    return confirmed(question, yes)


def confirmed(question: str, yes: bool) -> bool:
    sys.stdout.flush()
    if yes or confirm(question):
        return True
    progress("Nothing was changed.")
    return False


def surveyed(servers: Mapping[str, "Server"], *, cached: bool) -> list["ProbeResult"]:
    import asyncio

    from tooltare.gateway.upstream.probe import survey

    if servers:
        progress(f"Listing the tools of {plural(len(servers), 'server')}...")
    return asyncio.run(survey(servers, cached=cached))
