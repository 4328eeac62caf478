"""Saving servers' tool lists, one JSON file for each, for benchmarks to replay."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from tooltare.catalog.names import suffix
from tooltare.catalog.tool import Listing
from tooltare.errors import TooltareError
from tooltare.files import read_bytes, write_atomic
from tooltare.protocol.messages import table
from tooltare.version import VERSION


def save_catalogues(folder: Path, listings: Iterable[Listing]) -> list[Path]:
    """A server's command and address are left out, since they can hold secrets."""
    files: dict[Path, Listing] = {}
    for listing in listings:
        stem = re.sub(r"[^\w-]", "_", listing.server)
        # Some file systems can't tell names apart by case.
        taken = any(path.stem.lower() == stem.lower() for path in files)
        files[folder / f"{stem}{suffix(listing.server) if taken else ''}.json"] = listing
    for path in files:
        if path.exists() and not _is_catalogue(path):
            raise TooltareError(f"{path} exists and is not a catalogue. Save into another folder.")
    for path, listing in files.items():
        catalogue = {
            "server": listing.server,
            "source": f"tooltare {VERSION} audit",
            "license": None,
            "instructions": listing.instructions or None,
            "tools": listing.tools,
        }
        try:
            write_atomic(path, json.dumps(catalogue).encode() + b"\n")
        except OSError as error:
            raise TooltareError(f"Can't write {path}: {error.strerror}.") from error
    return list(files)


def _is_catalogue(path: Path) -> bool:
    try:
        return {"server", "source", "tools"} <= table(json.loads(read_bytes(path))).keys()
    except ValueError:
        return False
