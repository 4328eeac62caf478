"""Each client's way of referring to a variable, rewritten as `${VAR}` or `${VAR:-default}` and never expanded."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject

# Regular expressions. One that has no group refers to something that only the client can look up.
type Syntax = tuple[str, ...]

BRACES = r"\$\{([A-Za-z_]\w*(?::-[^}]*)?)\}"
BARE = r"\$([A-Za-z_]\w*)"
PERCENT = r"%([A-Za-z_]\w+)%"
PREFIXED = r"\$\{env:([A-Za-z_]\w*)\}"
CLIENTS_OWN = r"\$\{(?:input|command|config|file|keyring|workspaceFolder):[^}]*\}"

LITERAL: Syntax = ()
EDITOR: Syntax = (PREFIXED, r"\$\{(userHome|workspaceFolder|workspaceFolderBasename|pathSeparator|/)\}", CLIENTS_OWN)
ANY: Syntax = (*EDITOR, BRACES)


def places(folder: Path) -> dict[str, str]:
    """The names that editors give to paths."""
    return {
        "userHome": str(Path.home()),
        "workspaceFolder": str(folder),
        "workspaceFolderBasename": folder.name,
        "pathSeparator": os.sep,
        "/": os.sep,
    }


def rewritten(text: str, syntax: Syntax, known: Mapping[str, str]) -> str:
    """`known` has the text for names that don't stand for a variable."""

    def reference(match: re.Match[str]) -> str:
        if match[0] == "${":
            return "$${"
        if match.lastindex is None:
            raise TooltareError(f"only the client can fill in {match[0]}")
        name = match[match.lastindex]
        return known[name].replace("${", "$${") if name in known else f"${{{name}}}"

    return re.sub("|".join((*syntax, r"\$\{")), reference, text)


def passing(reference: str) -> Callable[[JsonObject, list[str]], JsonObject]:
    """How a client hands variables to a server when each must be named in `env`, by a `reference` to fill in."""

    def write(entry: JsonObject, variables: list[str]) -> JsonObject:
        env = {name: reference.format(name) for name in variables} | entry.get("env", {})
        return entry | ({"env": env} if env else {})

    return write
