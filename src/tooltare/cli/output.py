"""Printing and asking. Data goes to stdout, progress and questions to stderr, and none of it can steer a terminal."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import msgspec

from tooltare.errors import TooltareError
from tooltare.text import plural, printable

if TYPE_CHECKING:
    from tooltare.edits.change import Change
    from tooltare.gateway.upstream.probe import ProbeResult
    from tooltare.settings import Server

_STYLES = {"---": "bold", "+++": "bold", "-": "red", "+": "green"}


def show(text: str) -> None:
    print(printable(text))


def show_json(value: object) -> None:
    """Print dicts, dataclasses and structs."""
    print(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=2))


def progress(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def confirm(question: str) -> bool:
    print(printable(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        progress("")
        raise TooltareError("There is nobody to ask. Run this in a terminal, or pass --yes.")
    return answer.strip().lower() in ("y", "yes")


def show_changes(changes: Iterable["Change"]) -> None:
    from tooltare.edits.change import diff_lines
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


def probed(
    servers: Mapping[str, "Server"], *, cached: bool = False, remember: bool = False, timeout: int | None = None
) -> list["ProbeResult"]:
    """List the servers' tools, and show the progress."""
    import asyncio

    from tooltare.gateway.upstream.probe import probe

    waiting = dict.fromkeys(servers)

    def done(found: "ProbeResult") -> None:
        del waiting[found.name]
        outcome = f"{plural(len(found.listing.tools), 'tool')} in {found.seconds:.1f} s" if found.listing else "failed"
        last = f"; waiting for {', '.join(waiting)}" if waiting else ""
        if len(waiting) <= 1:  # a line for each server would push the result off the screen
            progress(f"[{len(servers) - len(waiting)}/{len(servers)}] {found.name}: {outcome}{last}")

    if servers:
        progress(f"Listing the tools of {plural(len(servers), 'server')}...")
    timed = {name: msgspec.structs.replace(s, start_timeout=timeout or s.start_timeout) for name, s in servers.items()}
    return asyncio.run(probe(timed, cached=cached, remember=remember, on_done=done))
