"""Placeholders, the values that they stand for, and where each secret may go."""

import contextlib
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec

from tooltare import files, paths
from tooltare.errors import TooltareError
from tooltare.gateway.results.scan import scan
from tooltare.jsondata import JSON_STRING
from tooltare.settings import MaskKind
from tooltare.tools.outline import as_json

DIGITS = 10
KEY_BYTES = 32
SHORTEST_VALUE = 4
# Models sometimes take the brackets for punctuation and leave them out.
PLACEHOLDER = re.compile(
    r"(?=[\[EPCIS])(\[)?\b(?P<name>(?:EMAIL|PHONE|CARD|IBAN|SECRET)_[0-9a-f]{10,})\b(?(1)\])", re.ASCII
)


class Hidden(msgspec.Struct, frozen=True, array_like=True):
    kind: MaskKind
    value: str
    servers: frozenset[str]  # those that sent it


def _stands_alone(text: str, start: int, end: int) -> bool:
    after_escape = text[max(0, start - 2) : start] in ("\\n", "\\t")
    return not text[end : end + 1].isalnum() and (after_escape or not text[max(0, start - 1) : start].isalnum())


class Vault:
    """Maps placeholders to values, in memory. A value gets the same placeholder after a restart."""

    def __init__(self, owner: str) -> None:
        self.numbers: set[str] = set()  # the placeholders whose value a server last sent as a JSON number
        self._owner = owner
        self._hidden: dict[str, Hidden] = {}
        self._secrets: dict[str, Hidden] = {}
        self._names: dict[str, str] = {}
        self._spellings: dict[str, dict[str, str]] = {}  # of values that no pattern finds, by their last characters
        self._quoted: set[str] = set()
        self._lock = threading.Lock()

    def hide(self, kind: MaskKind, value: str, server: str | None) -> str:
        with self._lock:
            name = self._names.get(value) or self._new_name(kind, value)
            self._keep(name, Hidden(kind, value, frozenset([server] if server else [])))
        return f"[{name}]"

    def knows(self, value: str) -> bool:
        return value in self._names

    def known_in(self, text: str, *, echo: bool) -> Iterator[tuple[int, int, str]]:
        """The start, end and value of each distinctive secret, also where it is escaped as Python or JSON prints it.

        An `echo` repeats data without its keys. There any other secret counts as a whole word, and so does a phone
        number whose escapes hide it from the patterns.
        """
        for end in range(SHORTEST_VALUE, len(text) + 1 if self._spellings else 0):
            if candidates := self._spellings.get(text[end - SHORTEST_VALUE : end]):
                for spelling, value in candidates.copy().items():
                    start = end - len(spelling)
                    if text.endswith(spelling, 0, end) and (
                        self._is_distinctive_secret(value) or (echo and _stands_alone(text, start, end))
                    ):
                        yield start, end, value

    def note_quoted(self, text: str) -> None:
        """A server's own text may look like a placeholder, and must be able to go back as it came."""
        self._quoted.update(match["name"] for match in scan(PLACEHOLDER, text))

    def is_quoted(self, name: str) -> bool:
        return name in self._quoted

    def secrets(self) -> dict[str, Hidden]:
        with self._lock:
            return dict(self._secrets)

    def hidden_in(self, text: str) -> dict[str, Hidden]:
        names = (match["name"] for match in scan(PLACEHOLDER, text))
        return {name: self._hidden[name] for name in names if name in self._hidden}

    def learn(self, hidden: Mapping[str, Hidden]) -> None:
        with self._lock:
            for name, entry in hidden.items():
                self._keep(name, entry)

    def literals(self, text: str) -> Iterator[tuple[str, str]]:
        """Each placeholder in `text`, as written, with its value. Secrets are left out."""
        for match in scan(PLACEHOLDER, text):
            if (entry := self._hidden.get(match["name"])) and entry.kind != "secret":
                yield match[0], entry.value

    def check_secrets(self, text: str, server: str) -> None:
        """Raises TooltareError if `text` holds the real value of another server's secret."""
        for _, _, secret in self.known_in(text, echo=False):
            if self._hidden[name := self._names[secret]].servers:
                self._check_destination(name, server)

    def value(self, match: re.Match[str], server: str) -> str:
        """What a match of `PLACEHOLDER` stands for. Raises TooltareError if it is unknown or may not go there."""
        name = match["name"]
        if name in self._hidden:
            self._check_destination(name, server)
            return self._hidden[name].value
        if name in self._quoted:
            return match[0]
        raise TooltareError(
            f"The placeholder [{name}] is mistyped or from before a restart, so the call was not sent."
            " Read the data that held it again, then repeat the call."
        )

    def _check_destination(self, name: str, server: str) -> None:
        entry = self._hidden[name]
        if entry.kind == "secret" and server not in entry.servers:
            origin = " or ".join(sorted(entry.servers)) or "no server"
            raise TooltareError(
                f"The secret [{name}] came from {origin} and may not go to {server}, so the call was not sent."
                " Leave it out of the arguments."
            )

    def _keep(self, name: str, entry: Hidden) -> None:
        if known := self._hidden.get(name):
            entry = Hidden(known.kind, known.value, known.servers | entry.servers)
        self._hidden[name] = entry
        self._names[entry.value] = name
        if entry.kind == "secret":
            self._secrets[name] = entry
        value = entry.value
        if not known and (entry.kind == "secret" or (entry.kind == "phone" and not value.isascii())):
            quoted = (repr(value), json.dumps(value), json.dumps(value, ensure_ascii=False))
            for spelling in (value, *(text[1:-1] for text in quoted)):
                self._spellings.setdefault(spelling[-SHORTEST_VALUE:], {})[spelling] = value

    def _is_distinctive_secret(self, value: str) -> bool:
        """Whether it can be recognised wherever it turns up. The password `postgres` can't."""
        return self._hidden[self._names[value]].kind == "secret" and len(value) >= (12 if value.isalpha() else 6)

    def _new_name(self, kind: MaskKind, value: str) -> str:
        digest = hashlib.blake2b(ascii((self._owner, value)).encode(), key=self.key).hexdigest()
        names = (f"{kind.upper()}_{digest[:length]}" for length in range(DIGITS, len(digest)))
        return next(name for name in names if name not in self._hidden)

    @cached_property
    def key(self) -> bytes:
        """Without a key, whoever sees a placeholder could find the phone number by trying them all."""
        path = paths.state_dir() / "placeholders.key"
        with contextlib.suppress(OSError):
            if not path.exists():
                files.write_atomic(path, os.urandom(KEY_BYTES))
            return path.read_bytes()[:KEY_BYTES]
        return os.urandom(KEY_BYTES)


_MAY_HOLD_ONE = re.compile(r"_[0-9a-f]{10}")  # also after an escape such as `\n`, where no word starts


def restored(value: Any, vault: Vault, server: str) -> Any:
    """A call's arguments with each placeholder replaced by its real value."""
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
