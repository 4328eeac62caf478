"""One server's entry in a client's file, as a `ServerEntry`. Clients differ mostly in the names of their keys."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from tooltare.clients.config.model import ConfigFormat, ConfigSource, ServerEntry, places, rewritten
from tooltare.command_line import with_command_split
from tooltare.documents import Keys
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at, strings_at, value_at
from tooltare.settings import Server
from tooltare.tools.names import RESERVED_SERVER

_OUR_COMMAND = re.compile(r"""(?:^|[\s/\\"'])tooltare(?:\.exe|[@=]\S*)?["']?\s+serve\b""", re.IGNORECASE)
_CLIENT_ONLY = {
    "envFile": "the client loads its `envFile`",
    "headersHelper": "the client runs its `headersHelper`",
    "http_headers_helper": "the client runs its `http_headers_helper`",
    "targetServiceAccount": "the client signs in to it with a service account",
    "auth_broker": "the client exchanges tokens for it",
    "sandboxEnabled": "the client runs it in a sandbox",
    "experimental_environment": "the client starts it in another environment",
}
_TRANSPORTS = {"", "auto", "stdio", "local", "remote", "sse", "http", "streamable-http", "streamablehttp"}


def read_entry(
    name: str,
    raw: JsonObject,
    keys: Keys,
    source: ConfigSource,
    format: ConfigFormat,
    folder: Path,
    known: Mapping[str, str],
) -> ServerEntry:
    entry = ServerEntry(
        name,
        source.file,
        source.scope,
        keys,
        raw,
        None,
        enabled=raw.get("enabled") is not False and not raw.get("disabled") and not raw.get("quarantined"),
        approved=source.approved,
        only=_tool_names(raw, "includeTools", "enabled_tools"),
        without=_tool_names(raw, "excludeTools", "disabled_tools", "disabledTools") or (),
        pinned=raw.get("alwaysLoad") is True or raw.get("defer_loading") is False,
        is_gateway=name == RESERVED_SERVER,
    )
    names = places(source.project or folder) | dict(known)
    try:
        common = format.reshape(raw)
        server = _server(common, lambda text, literal: rewritten(text, format.syntax, literal | names))
    except TooltareError as error:
        return replace(entry, obstacle=str(error))
    return replace(
        entry,
        server=_with_start_timeout(
            with_command_split(_with_cwd(server, source, folder)), raw.get("startup_timeout_sec")
        ),
        obstacle=_obstacle(raw, server, source),
        is_gateway=entry.is_gateway or bool(_OUR_COMMAND.search(" ".join((server.command or "", *server.args)))),
    )


def _first(raw: JsonObject, *keys: str) -> Any:
    return next((raw[key] for key in keys if raw.get(key) not in (None, "")), None)


def _tool_names(raw: JsonObject, *keys: str) -> tuple[str, ...] | None:
    key = next((key for key in keys if raw.get(key) is not None), None)
    return None if key is None else tuple(name.partition("(")[0] for name in strings_at(raw, key))


def _server(raw: JsonObject, rewrite: Callable[[str, dict[str, str]], str]) -> Server:
    def text(value: Any, literal: dict[str, str] | None = None) -> Any:
        """Numbers are often left unquoted. A value of any other wrong type is left for msgspec to name."""
        if isinstance(value, dict):
            return {key: text(item) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [text(item, literal) for item in value]
        if isinstance(value, int | float):
            return str(value).lower()
        return rewrite(value, literal or {}) if isinstance(value, str) else value

    if reason := next((reason for key, reason in _CLIENT_ONLY.items() if raw.get(key)), None):
        raise TooltareError(reason)
    transport = str(_first(raw, "type", "protocol", "transport") or "").lower().replace("_", "-")
    if transport not in _TRANSPORTS:
        raise TooltareError(f"tooltare has no {transport!r} transport")
    url = _first(raw, "httpUrl", "url", "serverUrl")
    fields: JsonObject
    if raw.get("command") and not (url and transport not in ("", "auto", "stdio", "local")):
        env = text(raw.get("env") or {})
        # An argument that refers to a variable of the entry's own `env` is for the server to expand.
        own = {name: f"${{{name}}}" for name, value in object_at(env).items() if f"${{{name}" not in str(value)}
        fields = {"command": text(raw["command"]), "args": text(raw.get("args") or [], own), "env": env}
        fields["cwd"] = text(_first(raw, "cwd", "working_dir"))
    elif url:
        fields = {"url": text(url), "headers": text(raw.get("headers") or {}), "oauth": _oauth(raw, text)}
        fields["transport"] = "sse" if transport == "sse" else None
    else:
        raise TooltareError("it has neither a command nor a URL")
    for key, references in object_at(raw, "references").items():
        if isinstance(fields.get(key), dict):
            fields[key] = references | fields[key]
    try:
        return msgspec.json.decode(msgspec.json.encode(fields), type=Server)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise TooltareError(f"its entry is malformed: {str(error).replace('$.', '')}") from error


def _oauth(raw: JsonObject, text: Callable[[Any], Any]) -> JsonObject | None:
    written = object_at(raw, "oauth") or object_at(raw, "auth")
    scopes = strings_at(written, "scopes") or strings_at(written, "scope") or strings_at(raw, "scopes")
    fields = {
        "client_id": text(_first(written, "clientId", "client_id", "CLIENT_ID")),
        "client_secret": text(_first(written, "clientSecret", "client_secret", "CLIENT_SECRET")),
        "scope": text(" ".join(scopes)),
        "callback_port": value_at(written, "callbackPort"),
    }
    return {key: value for key, value in fields.items() if value} or None


def _is_relative(path: str | None) -> bool:
    return path is not None and not (Path(path).anchor or path.startswith(("$", "~")))


def _with_cwd(server: Server, source: ConfigSource, folder: Path) -> Server:
    """A project's server starts in the project, wherever the gateway does."""
    cwd = server.cwd
    if server.command and source.project and (cwd is None or _is_relative(cwd)):
        cwd = str(source.project / (cwd or ""))
    elif cwd and _is_relative(cwd):
        cwd = str(folder / cwd) if Path(cwd).parts else None
    elif cwd and cwd.startswith("~/"):
        cwd = str(Path.home() / cwd[2:])
    return msgspec.structs.replace(server, cwd=cwd, project=str(source.project) if source.project else None)


def _with_start_timeout(server: Server, seconds: object) -> Server:
    """A server that the user gave longer to start than we would keeps that time."""
    longer = isinstance(seconds, int | float) and seconds > server.start_timeout
    return msgspec.structs.replace(server, start_timeout=seconds) if longer else server


def _obstacle(raw: JsonObject, server: Server, source: ConfigSource) -> str:
    """Why a server that tooltare can start here would not mean the same in `tooltare.toml`."""
    if source.scope in ("plugin", "managed"):
        return "it belongs to a plugin" if source.scope == "plugin" else "an administrator manages it"
    if source.project is None:
        moves = "${workspaceFolder" in str(raw) or (_is_relative(server.cwd) and Path(server.cwd or "").parts)
        return "its paths depend on the folder that the client has open" if moves else ""
    return "it is set for the home folder alone" if source.project == Path.home().resolve() else ""
