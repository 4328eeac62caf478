"""Why `install` leaves a server on its own entry."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.config.load import applies
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.git import repository_roots
from tooltare.install.importing import Import, ImportOutcome
from tooltare.launch.eligibility import broken, protected
from tooltare.paths import find_program

GIT_SECONDS = 10  # it only reads the index


def reasons_to_stay(
    imported: Import, elsewhere: Sequence[ClientConfig], surveys: Mapping[str, ProbeResult], moved: Mapping[str, str]
) -> list[str]:
    """One for each outcome of the import. It is empty for a server that can move."""
    reasons = [
        outcome.reason
        or _protected(outcome, elsewhere, surveys)
        or _entangled(outcome, imported, elsewhere, moved)
        or _not_served(outcome, imported, surveys)
        for outcome in imported.outcomes
    ]
    held = {o.name: o.entry.name for o, reason in zip(imported.outcomes, reasons, strict=True) if reason and o.name}
    return [
        reason or (f"it is the same server as {held[outcome.name]}" if outcome.name in held else "")
        for outcome, reason in zip(imported.outcomes, reasons, strict=True)
    ]


def tool_names(survey: ProbeResult | None) -> list[str]:
    return [str(tool.get("name")) for tool in survey.listing.tools] if survey and survey.listing else []


def _protected(outcome: ImportOutcome, elsewhere: Sequence[ClientConfig], surveys: Mapping[str, ProbeResult]) -> str:
    tools = tool_names(surveys.get(outcome.name or ""))
    setups = (outcome.setup, *(elsewhere if outcome.entry.scope == "user" else ()))
    return next(filter(None, (protected(setup, outcome.entry.name, tools) for setup in setups)), "")


def _entangled(
    outcome: ImportOutcome, imported: Import, elsewhere: Sequence[ClientConfig], moved: Mapping[str, str]
) -> str:
    """Taking the entry out would change what another entry means, here or for someone else."""
    entry, setup = outcome.entry, outcome.setup

    def namesakes(within: ClientConfig) -> list[ServerEntry]:
        return [other for other in within.entries if other.name == entry.name]

    if other := next((other for other in namesakes(setup) if other is not entry), None):
        return f"{other.file} has another entry of this name"
    for there in elsewhere if entry.scope == "user" else ():
        for other in namesakes(there):
            own = (other.file, other.keys) == (entry.file, entry.keys)
            if (own and not other.enabled) or (setup.format.merges and not own):
                return f"the project {there.folder} switches it off or amends it"
    servers = {name for name, server in imported.settings.servers.items() if applies(server, setup.folder)}
    if any(own == entry.name and name in servers - {outcome.name} for name, own in moved.items()):
        return "it takes the place of a server of this name that is behind the gateway"
    if entry.scope == "local" and any((root / ".git/worktrees").is_dir() for root in repository_roots(setup.folder)):
        return "the repository's other worktrees use it too"
    if entry.scope == "project" and _committed(entry.file):
        return f"{entry.file} is in Git, so other people use it"
    return "" if entry.scope != "named" else f"it is set in {entry.file}, which is not a file"


def _not_served(outcome: ImportOutcome, imported: Import, surveys: Mapping[str, ProbeResult]) -> str:
    survey = surveys.get(outcome.name or "")
    return broken(survey) if survey else f"it is switched off in {imported.change.path}"


def _committed(file: Path) -> bool:
    """In doubt, yes."""
    if not repository_roots(file.parent):
        return False
    if not (git := find_program("git")):
        return True
    command = [git, "-c", "core.fsmonitor=false", "ls-files", "--error-unmatch", file.name]
    try:
        return subprocess.run(command, cwd=file.parent, capture_output=True, timeout=GIT_SECONDS).returncode != 1
    except (OSError, subprocess.TimeoutExpired):
        return True
