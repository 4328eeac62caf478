"""Where saved scripts are kept: a folder of the user's, and one in each project, whose files need trust."""

from pathlib import Path

from tooltare import paths
from tooltare.git import project_folders

SERVER = "saved"  # the server that their tools belong to
PROJECT_FOLDER = Path(".tooltare", "scripts")


def user_folder() -> Path:
    return paths.config_file().parent / "scripts"


def user_scripts() -> list[Path]:
    return _files_in(user_folder())


def project_scripts(folder: Path) -> list[Path]:
    """Those of the project around `folder`, outermost first."""
    folders = (parent / PROJECT_FOLDER for parent in reversed(project_folders(folder)))
    return [
        file for one in folders if one.is_dir() and one.resolve() != user_folder().resolve() for file in _files_in(one)
    ]


def _files_in(folder: Path) -> list[Path]:
    """A name that starts with a dot is an editor's or a file manager's own."""
    return sorted(file for file in folder.glob("*.py") if file.is_file() and not file.name.startswith("."))
