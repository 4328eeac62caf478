"""Codex's servers, approval modes and hooks."""

import os
import re
from pathlib import Path

from tooltare.clients.config.model import ConfigFormat, ConfigSource
from tooltare.clients.config.reader import ConfigReader, add_hooks
from tooltare.clients.folders import from_variable
from tooltare.git import repository_roots
from tooltare.jsondata import JsonObject, object_at, objects_at, strings_at, value_at

_NETWORK = re.compile("(?:HTTPS?|ALL|NO)_PROXY|SSL_CERT_(?:FILE|DIR)", re.IGNORECASE)
_BASICS = "HOME|PATH|LANG|SHELL|USER|TMPDIR|TE?MP|USERPROFILE|(?:LOCAL)?APPDATA|SYSTEMROOT"  # every server gets these


def _reshape(raw: JsonObject) -> JsonObject:
    """Codex expands nothing in its strings. It has keys that name variables instead."""
    passed = strings_at(raw, "env_vars") + [
        name for item in objects_at(raw, "env_vars") for name in strings_at(item, "name")
    ]
    headers = {header: f"${{{name}:-}}" for header, name in object_at(raw, "env_http_headers").items()}
    if token := raw.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    references = {"env": {name: f"${{{name}:-}}" for name in passed}, "headers": headers}
    return raw | {"headers": raw.get("http_headers"), "references": references}


def _write(entry: JsonObject, variables: list[str]) -> JsonObject:
    """Codex gives a server hardly any variable that its entry doesn't name."""
    network = [name for name in sorted(os.environ) if _NETWORK.fullmatch(name)]
    return entry | {"env_vars": list(dict.fromkeys((*variables, "TOOLTARE", "TOOLTARE_LANE", *network)))}


FORMAT = ConfigFormat(
    table=("mcp_servers",),
    forbidden=r"[^A-Za-z0-9_]",
    merges=True,
    gated=True,
    starts_in_project=True,
    defers=True,
    output_cut=12_000,  # on a model that it doesn't know; its own get more
    withholds=f"(?i)(?!(?:{_BASICS}|{_NETWORK.pattern})$)",
    gateway_keys={"required": True, "startup_timeout_sec": 120},
    always_load={"omit_tools_from": ["deferred"]},
    timeout_keys=("startup_timeout_sec", "tool_timeout_sec"),
    reshape=_reshape,
    write=_write,
)
# The approval modes that leave the question to the tool's annotations, or never ask.
_NOT_ASKING = (None, "auto", "approve")


def home() -> Path:
    return from_variable("CODEX_HOME", Path.home() / ".codex")


def user_file() -> Path:
    return home() / "config.toml"


def read_files(reader: ConfigReader) -> None:
    user = reader.source(user_file())
    levels = {Path(key): value_at(item, "trust_level") for key, item in object_at(user.document, "projects").items()}
    reader.projects = list(levels)

    roots = repository_roots(reader.folder)[::-1]

    def trusted(folder: Path) -> bool:
        return next((levels[place] for place in (folder, *roots) if place in levels), None) == "trusted"

    reader.accepted = trusted(reader.folder)
    read_source(reader, reader.source(Path("/etc/codex/config.toml"), "managed"))
    read_source(reader, user)
    read_source(reader, reader.source(home() / "hooks.json"))
    for source in reader.in_project(".codex/config.toml", ".codex/hooks.json", approved=trusted):
        if source.file.parent != home():
            read_source(reader, source)
    # Codex refuses to start when a profile amends a server that is no longer there.
    for file in sorted(home().glob("*.config.toml")):
        for name in object_at(reader.document(file), "mcp_servers"):
            reader.add_rule("conditional", f"mcp_servers.{name}", file, reader.every_tool(name))


def read_source(reader: ConfigReader, source: ConfigSource) -> None:
    reader.add_settings(source)
    reader.add_servers(source)
    add_hooks(reader, source, object_at(source.document, "hooks"))
    for name, raw in object_at(source.document, "mcp_servers").items():
        if (mode := value_at(raw, "default_tools_approval_mode")) not in _NOT_ASKING:
            reader.add_rule("ask", f"{name}.default_tools_approval_mode = {mode}", source.file, reader.every_tool(name))
        for tool, table in object_at(raw, "tools").items():
            if (mode := value_at(table, "approval_mode")) not in _NOT_ASKING:
                written = f"{name}.tools.{tool}.approval_mode = {mode}"
                reader.add_rule("ask", written, source.file, FORMAT.spell(name, tool))
