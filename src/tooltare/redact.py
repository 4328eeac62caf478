"""Hiding what may be a credential in a config's values. References to variables stay readable."""

import re
from typing import Any

HIDDEN = "<hidden>"

_TABLES = {"env", "environment", "headers", "http_headers"}
_WORD = r"(?:key|token|secret|passw(?:or)?d|pwd|credential|auth|bearer|cookie|header|dsn|\bpat\b)"
_SECRET_NAME = re.compile(_WORD, re.IGNORECASE)
_PUBLIC_NAME = re.compile(r"TOOLTARE_HOME|XDG_\w+|(?:CODEX|GEMINI_CLI)_HOME|CLAUDE_CONFIG_DIR|\w+_env_var|env_vars")
_REFERENCE = re.compile(r"(?:Bearer )?(?:\$\{(?:env:|input:)?\w+(?::-)?\}|\$[A-Z_]+|\{env:\w+\})?")
_PARTS = re.compile(
    r"(?<=://)[^/\s]{1,999}(?=@)"  # a URL's user and password
    r"|(?<=[?&;])(?P<query>[\w.-]{1,99}=)[^&;\s]+"
    rf"|(?P<label>{_WORD}[\w-]{{0,99}}[\"']?(?:\s*[=:]\s*|\s+)|\b(?-i:[A-Z][A-Z0-9_]{{1,99}})=).+"
    r"|(?<![\w+=-])(?=[\w+=-]*\d)(?=[\w+=-]*[a-z])(?![\w+=-]{0,19}(?![\w+=-]))[\w+=-]+",  # a long word with digits
    re.IGNORECASE,
)


def names_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def hidden(value: Any, name: str = "", *, secret: bool = False) -> Any:
    """`value`, found under the key `name`, as it may be printed."""
    secret = (secret or name in _TABLES or names_secret(name)) and not _PUBLIC_NAME.fullmatch(name)
    if isinstance(value, dict):
        # A server may be called `auth0`: a table's name alone says nothing of what is in it.
        return {key: hidden(item, key, secret=name in _TABLES) for key, item in value.items()}
    if isinstance(value, list | tuple):
        flags = ["", *(item if isinstance(item, str) and re.fullmatch(r"-[\w-]+", item) else "" for item in value)]
        return [hidden(item, secret=secret or _takes_secret(flag)) for flag, item in zip(flags, value, strict=False)]
    if isinstance(value, bool) or value is None or _REFERENCE.fullmatch(str(value)) or _PUBLIC_NAME.fullmatch(name):
        return value
    if secret:
        return HIDDEN
    return _PARTS.sub(_hide, value) if isinstance(value, str) else value


def _takes_secret(flag: str) -> bool:
    return flag in ("-H", "-p", "-k", "-t") or names_secret(flag)


def _hide(match: re.Match[str]) -> str:
    label = match["query"] or match["label"] or ""
    return match[0] if _REFERENCE.fullmatch(match[0][len(label) :]) else label + HIDDEN
