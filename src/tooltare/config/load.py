"""The settings that apply in a folder: the user's, the project's over them, and the command's options over both.

The gateway imports this module at its start, so the clients' modules are imported only when they are needed.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tooltare import paths
from tooltare.config.parse import parse_settings
from tooltare.config.secrets import with_secrets
from tooltare.documents import is_toml, parse_document, parse_toml
from tooltare.files import decode, read_bytes, read_text
from tooltare.git import project_folders
from tooltare.settings import ResultSettings, RiskRules, Section, Server, Settings
from tooltare.store.trust import is_trusted
from tooltare.text import did_you_mean
from tooltare.tools.rules import union


def load_settings(config: Path | None = None, *, folder: Path | None = None) -> Settings:
    """The user's settings under those of the project in `folder`, or else those of `config` alone."""
    folder = (folder or Path.cwd()).resolve()
    settings = _named(config.expanduser(), folder) if config else _layered(folder)
    servers = {name: server for name, server in settings.servers.items() if applies(server, folder)}
    return replace(settings, servers=servers)


def user_settings() -> Settings:
    """The user's own file as it stands, with its disabled servers and those of every project."""
    path = paths.config_file()
    return with_secrets(parse_settings(read_text(path), path)) if path.exists() else Settings()


def project_configs(folder: Path) -> list[Path]:
    """The `tooltare.toml` files of the project around `folder`, outermost first."""
    candidates = (parent / paths.CONFIG_NAME for parent in reversed(project_folders(folder)))
    return [path for path in candidates if path.is_file() and path.resolve() != paths.config_file().resolve()]


def applies(server: Server, folder: Path) -> bool:
    """Whether a server is enabled, and is set for every folder or for this one."""
    return server.enabled and (server.project is None or folder.is_relative_to(Path(server.project).resolve()))


def overridden(settings: Settings, deny: Sequence[str], max_chars: int | None) -> Settings:
    """The settings with `serve`'s options applied. The options can only tighten them."""

    def capped(results: ResultSettings) -> ResultSettings:
        return replace(results, max_chars=min(results.max_chars, max_chars)) if max_chars else results

    lanes = {
        name: replace(lane, results=lane.results and capped(lane.results)) for name, lane in settings.lanes.items()
    }
    rules = union(settings.deny, deny) if deny else settings.deny
    return replace(settings, deny=rules, results=capped(settings.results), lanes=lanes)


logger = logging.getLogger(__name__)


def switched_off(settings: Settings) -> bool:
    """Whether the user has turned every optimisation off. Permissions still apply."""
    return not settings.enabled or os.environ.get("TOOLTARE", "").strip().lower() in ("off", "0", "false")


def choose_lane(settings: Settings, requested: str | None) -> str | None:
    """The name of the lane to use. A lane is an optimisation, so an unknown one means none, with a warning."""
    name = requested or os.environ.get("TOOLTARE_LANE")
    if not name or switched_off(settings):
        return None
    if name not in settings.lanes:
        logger.warning("There is no lane %r, so every tool is kept.%s", name, did_you_mean(name, settings.lanes))
        return None
    return name


def _layered(folder: Path) -> Settings:
    settings = user_settings()
    for path in project_configs(folder):
        content = read_bytes(path)
        text = decode(content, path)
        project = parse_settings(text, path)
        if is_trusted(path, content):
            settings = _laid_over(settings, project, parse_toml(text, path))
            continue
        if _tightened(Settings(), project) != project:
            logger.warning("%s is not trusted, so it can only tighten permissions. See `tooltare trust`.", path)
        settings = _tightened(settings, project)
    return settings


def _named(path: Path, folder: Path) -> Settings:
    text = read_text(path)
    # Anything that is not JSON is read as TOML, whatever its name.
    toml = is_toml(path) or not (path.suffix.lower().startswith(".json") or text.lstrip().startswith(("{", "/")))
    document = parse_toml(text, path) if toml else parse_document(text, path)
    if toml and "mcp_servers" not in document:
        settings = parse_settings(text, path)
        return with_secrets(settings) if path.resolve() == paths.config_file().resolve() else settings
    from tooltare.config.convert import settings_of_file

    return settings_of_file(path, document, folder)


def _laid_over(base: Settings, project: Settings, written: Mapping[str, Any]) -> Settings:
    """Add a trusted project's settings. Only the keys `written` in its file count, so its defaults replace nothing."""
    changes: dict[str, Any] = {}
    for key, table in written.items():
        below, above = getattr(base, key), getattr(project, key)
        if isinstance(above, Section):
            changes[key] = replace(below, **{name: getattr(above, name) for name in table})
        else:
            changes[key] = below | above if isinstance(above, dict) else above
    risks = {name: union(getattr(base.risk, name), getattr(project.risk, name)) for name in RiskRules.__struct_fields__}
    return replace(base, **changes | {"deny": _deny(base, project), "risk": RiskRules(**risks)})


def _tightened(base: Settings, project: Settings) -> Settings:
    """Add an untrusted project's settings, but only those that take a permission away."""
    # `write` raises a read tool but lowers a destructive one. Counted as destructive, it can only raise.
    destructive = union(base.risk.destructive, project.risk.destructive, project.risk.write)
    return replace(
        base,
        deny=_deny(base, project),
        risk=replace(base.risk, destructive=destructive),
        scripts=replace(base.scripts, enabled=base.scripts.enabled and project.scripts.enabled),
        privacy=replace(base.privacy, mask=tuple(dict.fromkeys(base.privacy.mask + project.privacy.mask))),
    )


def _deny(base: Settings, project: Settings) -> tuple[str, ...]:
    """Both deny lists. A server named `a.b` is written as `a.b.*`, or the pattern would be read as one tool."""

    def spelled_out(patterns: tuple[str, ...]) -> list[str]:
        return [f"{p.strip()}.*" if "." in p and p.strip().lstrip("!") in base.servers else p for p in patterns]

    return union(spelled_out(base.deny), spelled_out(project.deny))
