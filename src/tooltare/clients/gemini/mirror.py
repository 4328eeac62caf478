"""A temporary home for Gemini CLI, which has no flag for settings: links to the user's files, and a few of our own."""

import logging
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from tooltare import paths
from tooltare.documents import read_document
from tooltare.errors import TooltareError
from tooltare.files import write_atomic
from tooltare.jsondata import strings_at

logger = logging.getLogger(__name__)

_SESSIONS = ("tmp", "history", "projects.json")


def mirror(real: Path, copy: Path, *, own: Collection[str], project: Path | None) -> None:
    """Fill the `.gemini` folder `copy`, apart from the names in `own`. A dry run's `project` gets no sessions."""
    try:
        copy.mkdir(parents=True, exist_ok=True)
        link = partial(_link, may_copy=project is not None)
        link(real.parent, copy.parent, [".agents", ".env"])
        with suppress(OSError):
            _link(real.parent, copy.parent, [".cache"], may_copy=False)
        if project is None:
            for name in _SESSIONS[:2]:
                (real / name).mkdir(parents=True, exist_ok=True)
        skipped = (*own, *(_SESSIONS if project else ()))
        link(real, copy, [path.name for path in real.glob("*") if path.name not in skipped])
        if project:
            _mirror_memory(real, copy, project)
    except OSError as error:
        hint = " On Windows, links need Developer Mode." if os.name == "nt" else ""
        raise TooltareError(f"Can't link to Gemini CLI's files in {real}: {error.strerror or error}.{hint}") from error


def carry_back(real: Path, copy: Path, *, own: Mapping[str, bytes]) -> None:
    """Move home what the client made or replaced there, such as a login, as if it had been there all along.

    Our `own` files differ from the user's, so a change to one of those is kept aside.
    """
    for path in copy.glob("*"):
        if path.is_symlink() or path.suffix == ".lock":
            continue
        if path.is_dir():
            shutil.copytree(path, real / path.name, symlinks=True, dirs_exist_ok=True)
        elif path.name not in own:
            write_atomic(real / path.name, path.read_bytes())
        elif (content := path.read_bytes()) != own[path.name]:
            kept = paths.state_dir() / "gemini" / f"{copy.parents[1].name}-{path.name}"
            write_atomic(kept, content)
            logger.warning("Gemini CLI changed its temporary %s, not yours. That copy is kept as %s.", path.name, kept)


def _mirror_memory(real: Path, copy: Path, project: Path) -> None:
    """A project's private memory is part of the prompt, and lies among its sessions."""
    if (real / "projects.json").is_file():
        shutil.copyfile(real / "projects.json", copy / "projects.json")
        for slug in strings_at(read_document(copy / "projects.json"), "projects", os.path.normcase(project)):
            _link(real / "tmp" / slug, copy / "tmp" / Path(slug).name, [".project_root", "memory"], may_copy=True)
    _link(real / "tmp", copy / "tmp", ["bin"], may_copy=True)


def _link(source: Path, target: Path, names: list[str], *, may_copy: bool) -> None:
    """Windows makes links only in Developer Mode. A dry run brings nothing back, so copies serve it as well."""
    for path in filter(Path.exists, (source / name for name in names)):
        target.mkdir(parents=True, exist_ok=True)
        try:
            (target / path.name).symlink_to(path, target_is_directory=path.is_dir())
        except OSError:
            if not may_copy:
                raise
            (shutil.copytree if path.is_dir() else shutil.copy)(path, target / path.name)
