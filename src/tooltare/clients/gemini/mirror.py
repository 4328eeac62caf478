"""A temporary home for Gemini CLI, which has no flag for settings: links to the user's files, and a few of our own."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from tooltare.clients.documents import read_document, strings_at
from tooltare.errors import TooltareError

_SESSIONS = ("tmp", "history", "projects.json")


def mirror(real: Path, copy: Path, *, own: Collection[str], project: Path | None) -> None:
    """Fill the `.gemini` folder `copy`, apart from the names in `own`. A dry run's `project` gets no sessions."""
    try:
        copy.mkdir(parents=True, exist_ok=True)
        _link(real.parent, copy.parent, [".agents", ".env", ".cache"])
        if project is None:
            for name in _SESSIONS[:2]:
                (real / name).mkdir(parents=True, exist_ok=True)
        skipped = (*own, *(_SESSIONS if project else ()))
        _link(real, copy, [path.name for path in real.glob("*") if path.name not in skipped])
        if project:
            _mirror_memory(real, copy, project)
    except OSError as error:
        hint = " On Windows, links need Developer Mode." if os.name == "nt" else ""
        raise TooltareError(f"Can't link to Gemini CLI's files in {real}: {error.strerror}.{hint}") from error


def carry_back(real: Path, copy: Path, *, own: Collection[str]) -> None:
    """Move home what the client made or replaced there, such as a login, as if it had been there all along."""
    for path in copy.glob("*"):
        if path.name in own or path.is_symlink():
            continue
        if path.is_dir():
            shutil.copytree(path, real / path.name, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(path, real / path.name)


def _mirror_memory(real: Path, copy: Path, project: Path) -> None:
    """A project's private memory is part of the prompt, and lies among its sessions."""
    if (real / "projects.json").is_file():
        shutil.copyfile(real / "projects.json", copy / "projects.json")
        for slug in strings_at(read_document(copy / "projects.json"), "projects", os.path.normcase(project)):
            _link(real / "tmp" / slug, copy / "tmp" / Path(slug).name, [".project_root", "memory"])
    _link(real / "tmp", copy / "tmp", ["bin"])


def _link(source: Path, target: Path, names: list[str]) -> None:
    for name in names:
        if (source / name).exists():
            target.mkdir(parents=True, exist_ok=True)
            (target / name).symlink_to(source / name, target_is_directory=(source / name).is_dir())
