"""Literal secrets that are kept beside `tooltare.toml`, when that file could end up in Git.

`tooltare.toml` then holds a reference such as `${TOOLTARE_SECRET_GITHUB_TOKEN}`, and the value is in an owner-only file
in the state folder. On a machine that lacks the value, the reference is an ordinary environment variable.
"""

import re
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tooltare import paths
from tooltare.documents import read_if_present
from tooltare.jsondata import JsonObject, as_string
from tooltare.redact import hidden
from tooltare.settings import Server, Settings

PREFIX = "TOOLTARE_SECRET_"
_REFERENCE = re.compile(rf"\$\{{({PREFIX}\w+)\}}")
_FIELDS = ("command", "args", "env", "url", "headers", "proxy", "oauth")


def secrets_file() -> Path:
    return paths.state_dir() / "secrets.json"


def stored_secrets() -> dict[str, str]:
    return {name: as_string(value) for name, value in read_if_present(secrets_file()).items()}


def with_secrets(settings: Settings, secrets: Mapping[str, str] | None = None) -> Settings:
    """The settings with the stored value in place of each reference to one."""
    if PREFIX not in repr(settings.servers):
        return settings
    values = stored_secrets() if secrets is None else secrets

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [filled(item) for item in value]
        return (
            values.get(match[1], value) if isinstance(value, str) and (match := _REFERENCE.fullmatch(value)) else value
        )

    return replace(settings, servers=msgspec.convert(filled(msgspec.to_builtins(settings.servers)), dict[str, Server]))


def without_secrets(name: str, table: JsonObject, secrets: dict[str, str]) -> JsonObject:
    """A server's table with a reference in place of each value that may be a secret. The values go into `secrets`."""

    def reference(label: str, value: str) -> str:
        stem = PREFIX + re.sub(r"[^A-Z0-9]+", "_", f"{name}_{label}".upper())
        variables = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return f"${{{next(variable for variable in variables if secrets.setdefault(variable, value) == value)}}}"

    shown = hidden(table)
    return {
        key: _swapped(value, shown[key], key, reference) if key in _FIELDS else value for key, value in table.items()
    }


def _swapped(value: Any, shown: Any, label: str, reference: Callable[[str, str], str]) -> Any:
    """`value` with a reference wherever its printable form, `shown`, hides something."""
    if isinstance(value, dict):
        return {key: _swapped(item, shown[key], key, reference) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_swapped(item, its_shown, label, reference) for item, its_shown in zip(value, shown, strict=True)]
    return reference(label, value) if isinstance(value, str) and value != shown else value
