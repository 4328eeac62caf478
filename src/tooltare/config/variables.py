"""`${VAR}` and `${VAR:-default}`. `$${` stands for a literal `${`."""

import re
from collections.abc import Mapping

import msgspec

from tooltare.errors import TooltareError
from tooltare.settings import Section, Server

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def expand(text: str, environ: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        if default is not None:
            return environ.get(name) or default
        if name not in environ:
            raise TooltareError(f"${{{name}}} is not set. Set it, or give a default as ${{{name}:-value}}.")
        return environ[name]

    return _REFERENCE.sub(value, text)


def expand_server(server: Server, environ: Mapping[str, str]) -> Server:
    def walk(value: object) -> object:
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [walk(item) for item in value]
        return expand(value, environ) if isinstance(value, str) else value

    try:
        return msgspec.convert(walk(msgspec.to_builtins(server)), Server)
    except msgspec.ValidationError as error:
        raise TooltareError(f"{error}, and its variables leave it with neither.") from error


def referenced(section: Section) -> frozenset[str]:
    """The names of the variables that a section, such as a server's entry, refers to."""
    return frozenset(match[1] for match in _REFERENCE.finditer(repr(section)) if match[1])
