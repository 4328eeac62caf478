"""Replacing private values with placeholders. JSON stays valid, and all else in it stays as it was written."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from msgspec import Raw

from tooltare import redact
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.results import personal
from tooltare.gateway.results.personal import TextRange
from tooltare.gateway.results.scan import scan
from tooltare.gateway.results.vault import PLACEHOLDER, SHORTEST_VALUE, Vault
from tooltare.jsondata import JSON_STRING
from tooltare.settings import MaskKind
from tooltare.tools.outline import as_json

SHORTEST_CARD = 13  # no shorter JSON number is private, unless its key says so
_BINARY_FIELDS = frozenset({"data", "blob"})
# Somewhere in enough base64 there is always a run that looks like a key, and replacing it would break the image.
_ENCODED_FILE = re.compile(r"(?:data:[\w/+.-]{1,100};base64,)?[A-Za-z0-9+/]{4096,}+=*")
_JSON_TOKEN = re.compile(rf"({JSON_STRING.pattern})(\s*:)?|-?\d[\d.eE+-]*")
_ESCAPED_SPACE = re.compile(r"\\(?<!\\\\)\\*+[nrt]")
_ESCAPED_LETTER = re.compile(r"\\u([0-9a-fA-F]{4})")


class Masker:
    """Masks what one server sent, or with `server=None` what came from no one server."""

    def __init__(
        self, kinds: Collection[MaskKind], vault: Vault, server: str | None, *, is_error: bool = False
    ) -> None:
        self._kinds = kinds
        self._vault = vault
        self._server = server
        self._echo = is_error or not server  # a script's output and an error repeat what came from elsewhere

    def result(self, result: ToolResult) -> ToolResult:
        fields = {key: bytes(value).decode() for key, value in result.fields.items() if key != "content"}
        changes: dict[str, object] = {
            key: Raw(self._settled(self._json, text).encode()) for key, text in fields.items()
        }
        if result.content:
            changes["content"] = [self._block(block) for block in result.content]
        return result.replace(**changes)

    def text(self, text: str) -> str:
        return self._settled(self._any, text)

    def _settled(self, mask: Callable[[str], str], text: str) -> str:
        """A secret that only its name gives away may also stand earlier in the text, without the name."""
        if not self._echo:
            self._vault.note_quoted(text)
        masked = mask(text)
        return mask(masked) if masked != text and any(self._vault.known_in(masked, echo=self._echo)) else masked

    def _block(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key in _BINARY_FIELDS else self._block(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._block(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _any(self, text: str) -> str:
        return self._plain(text) if as_json(text) is None else self._json(text)

    def _json(self, text: str) -> str:
        key = last = ""
        done: dict[tuple[str, str], str] = {}
        pieces, position = [], 0
        for match in _JSON_TOKEN.finditer(text):
            token, colon = match[1] or match[0], match[2]
            if colon:
                # In `{"name": "DB_PASSWORD", "value": ...}` the name comes as a value.
                key = last if token.lower() == '"value"' and " " not in last else token
            elif len(token) < 100:
                last = token
            field = ("" if colon else key, token)
            if field not in done:
                done[field] = self._token(*field)
            if done[field] != token:
                pieces += [text[position : match.start()], done[field]]
                position = match.start() + len(token)
        return "".join([*pieces, text[position:]])

    def _token(self, key: str, token: str) -> str:
        value = json.loads(token) if "\\" in token else token.strip('"')
        if len(value) < SHORTEST_VALUE or _ENCODED_FILE.fullmatch(value):
            return token
        name = key.strip('"')
        if "secret" in self._kinds and redact.is_secret_field(name, value) and not PLACEHOLDER.search(value):
            masked = self._vault.hide("secret", value, self._server)
        elif "phone" in self._kinds and personal.is_phone_field(name, value):
            masked = self._vault.hide("phone", value, self._server)
        elif not token.startswith('"') and len(token) < SHORTEST_CARD:
            return token
        else:
            masked = self._any(value)
        if masked == value:
            return token
        if not self._echo:
            (self._vault.numbers.discard if token.startswith('"') else self._vault.numbers.add)(masked)
        return json.dumps(masked, ensure_ascii=token.isascii() or "\\ud" in token.lower())

    def _plain(self, text: str) -> str:
        # In printed data a line break is `\n`, and that `n` is no part of the address that follows it.
        spaced = _ESCAPED_SPACE.sub(lambda match: "\n" * len(match[0]), text) if "\\" in text else text
        known = {(start, end): value for start, end, value in self._vault.known_in(text, echo=self._echo)}
        found = list(self._find(spaced, known))
        if not found:
            return text
        taken = bytearray(len(text))
        chosen = []
        for kind, (start, end) in found:
            if taken.find(1, start, end) < 0:
                taken[start:end] = b"\1" * (end - start)
                chosen.append((start, end, kind))
        pieces, position = [], 0
        for start, end, kind in sorted(chosen):
            value = text[start:end]
            if self._echo:  # it may have been printed with escapes
                value = known.get((start, end), value)
                if kind == "email":
                    value = _ESCAPED_LETTER.sub(lambda match: chr(int(match[1], 16)), value)
            pieces += [text[position:start], self._vault.hide(kind, value, self._server)]
            position = end
        return "".join([*pieces, text[position:]])

    def _find(self, text: str, known: Iterable[TextRange]) -> Iterator[tuple[MaskKind, TextRange]]:
        """Where two finds overlap, the first wins: so secrets lead, the longest first. A known value keeps its kind."""
        secrets = [*(_secrets(text) if "secret" in self._kinds else ()), *known]
        yield from (("secret", span) for span in sorted(secrets, key=lambda span: span[0] - span[1]))
        finders: dict[MaskKind, Callable[[str], Iterable[TextRange]]] = {
            "email": personal.emails,
            "iban": personal.ibans,
            "card": personal.cards,
            "phone": lambda text: personal.phones(text, self._vault.knows),
        }
        for kind, find in finders.items():
            if kind in self._kinds:
                yield from ((kind, span) for span in find(text))


def _secrets(text: str) -> Iterator[TextRange]:
    """A value that holds a placeholder has been masked already."""
    yield from redact.find_known_formats(text, scan)
    yield from (span for span in redact.find_named_secrets(text, scan) if not PLACEHOLDER.search(text, *span))
