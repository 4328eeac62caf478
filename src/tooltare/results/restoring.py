"""Putting the real values back into a call's arguments."""

import json
import re
from typing import Any

from tooltare.catalog.outline import as_json
from tooltare.results.vault import PLACEHOLDER, Vault

JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_MAY_HOLD_ONE = re.compile(r"_[0-9a-f]{10}")  # also after an escape such as `\n`, where no word starts


def restored(value: Any, vault: Vault, server: str) -> Any:
    if isinstance(value, str):
        vault.check_secrets(value, server)
        return _text(value, vault, server)
    if isinstance(value, list):
        return [restored(item, vault, server) for item in value]
    if isinstance(value, dict):
        return {restored(key, vault, server): restored(item, vault, server) for key, item in value.items()}
    return value


def _text(text: str, vault: Vault, server: str) -> str:
    """A text that is JSON, such as a file to write back, stays JSON: a value is escaped, or is a number again."""

    def in_json(match: re.Match[str]) -> str:
        inner = json.loads(match[0])
        real = _text(inner, vault, server)
        if inner in vault.numbers and not text[match.end() : match.end() + 16].lstrip().startswith(":"):
            return real
        return match[0] if real == inner else json.dumps(real, ensure_ascii=not real.isprintable())

    if not _MAY_HOLD_ONE.search(text):
        return text
    if as_json(text) is not None:
        return JSON_STRING.sub(in_json, text)
    return PLACEHOLDER.sub(lambda match: vault.value(match, server), text)
