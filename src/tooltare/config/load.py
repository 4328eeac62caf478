"""The settings that apply in a folder. This is on the gateway's start path, so clients' modules load on use."""

import logging
from pathlib import Path

from msgspec.structs import replace

from tooltare import paths
from tooltare.config.overlay import laid_over, tightened
from tooltare.config.parse import parse_settings
from tooltare.documents import is_toml, parse_document, parse_toml
from tooltare.files import decode, read_bytes, read_text
from tooltare.git import project_folders
from tooltare.settings import Server, Settings
from tooltare.store.trust import is_trusted

logger = logging.getLogger(__name__)


def load_settings(config: Path | None = None, *, folder: Path | None = None) -> Settings:
    """The user's settings under those of the project in `folder`, or else those of `config` alone."""
    folder = (folder or Path.cwd()).resolve()
    settings = _named(config.expanduser(), folder) if config else _layered(folder)
    servers = {name: server for name, server in settings.servers.items() if applies(server, folder)}
    return replace(settings, servers=servers)


def user_settings() -> Settings:
    """The user's own file as it stands, with its disabled servers and those of every project."""
    path = paths.config_file()
    return parse_settings(read_text(path), path) if path.exists() else Settings()


def project_configs(folder: Path) -> list[Path]:
    """The `tooltare.toml` files of the project around `folder`, outermost first."""
    candidates = (parent / paths.CONFIG_NAME for parent in reversed(project_folders(folder)))
    return [path for path in candidates if path.is_file() and path.resolve() != paths.config_file().resolve()]


def applies(server: Server, folder: Path) -> bool:
    return server.enabled and (server.project is None or folder.is_relative_to(Path(server.project).resolve()))


def _layered(folder: Path) -> Settings:
    settings = user_settings()
    for path in project_configs(folder):
        content = read_bytes(path)
        text = decode(content, path)
        project = parse_settings(text, path)
        if is_trusted(path, content):
            settings = laid_over(settings, project, parse_toml(text, path))
            continue
        if tightened(Settings(), project) != project:
            logger.warning("%s is not trusted, so it can only tighten permissions. See `tooltare trust`.", path)
        settings = tightened(settings, project)
    return settings


def _named(path: Path, folder: Path) -> Settings:
    text = read_text(path)
    # Anything that is not JSON is read as TOML, whatever its name.
    toml = is_toml(path) or not (path.suffix.lower().startswith(".json") or text.lstrip().startswith(("{", "/")))
    document = parse_toml(text, path) if toml else parse_document(text, path)
    if toml and "mcp_servers" not in document:
        return parse_settings(text, path)
    from tooltare.config.convert import settings_of_file

    return settings_of_file(path, document, folder)
