"""What of a project may be started: what its client has approved, and the files that `tooltare trust` has recorded."""

from pathlib import Path

from tooltare.adopt.trust.records import is_trusted
from tooltare.clients.setup.model import Entry, Hook, Setup, Source


def may_start(item: Entry | Hook | Source) -> bool:
    return item.approved or is_trusted(item.file)


def from_project(setup: Setup) -> list[Entry | Hook]:
    """The project's servers and hooks that the client could start."""
    items: list[Entry | Hook] = [*(entry for entry in setup.entries if entry.enabled), *setup.hooks]
    return [item for item in items if item.scope == "project"]


def untrusted_files(setup: Setup) -> list[Path]:
    return list(dict.fromkeys(item.file for item in from_project(setup) if not may_start(item)))
