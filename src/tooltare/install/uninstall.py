"""Planning an uninstall, which gives a client its own entries back.

`tooltare.toml` and the secrets that it refers to stay as they are, since other clients may use them.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tooltare import paths
from tooltare.clients.base import Client
from tooltare.clients.config.reader import read_config
from tooltare.config.secrets import secrets_file
from tooltare.documents import REMOVE
from tooltare.edits.change import Change
from tooltare.edits.editing import edited
from tooltare.edits.journal import changes_of, kept_note, taken_back
from tooltare.edits.steps import installs, read_steps
from tooltare.tools.names import RESERVED_SERVER


def plan_uninstall(client: Client) -> tuple[list[Change], list[str]]:
    """The changes, and notes for the user."""
    steps = installs(client.name, read_steps())
    changes: dict[Path, Change] = {}
    notes = []

    def so_far(path: Path) -> Change:
        return changes.get(path) or Change.of(path, str)

    for step in reversed(steps):
        for index, made in reversed(list(enumerate(changes_of(step)))):
            if made.path.name == paths.CONFIG_NAME or made.path == secrets_file():
                continue
            change, copy = so_far(made.path), step.copy(index, "before")
            reverse, clashes = taken_back(made, change.after, copy)
            changes[made.path] = replace(change, after=reverse.after)
            # The gateway's entry is removed below, even if the user has changed it.
            if clashes := [place for place in clashes if RESERVED_SERVER not in place.split(".")]:
                notes.append(kept_note(made, clashes, copy))
    for entry in read_config(client).entries:
        ours = entry.file in changes or entry.scope in ("user", "local")
        if entry.is_gateway and ours and entry.keys[-1] == entry.name:
            remove = partial(edited, path=entry.file, changes={entry.keys: REMOVE})
            changes[entry.file] = so_far(entry.file).then(remove)
    needed = [change for change in changes.values() if change.before != change.after]
    if needed and not steps:
        notes.append(f"The journal has no install for {client.title}, so there are no entries to put back.")
    return needed, notes
