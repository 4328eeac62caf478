"""The end of a server's stderr. It is quoted to the model and in logs, so the server's credentials are taken out."""

import re

from tooltare.upstream.command import Command

QUOTED_CHARS = 1500
QUOTED_LINES = 12
# More than is quoted, so that a credential is whole when it is looked for.
KEPT_BYTES = 8192
# A shorter value, such as `true`, would hide ordinary words.
SHORTEST_SECRET = 8
_SECRET_NAME = r"[\w-]*(?:key|token|secret|passw|credential|authorization)[\w-]*"
_SECRET_ARGUMENT = re.compile(rf"(?:^|[\0?&])-*{_SECRET_NAME}(?:[=\0]|:\s*)(?:bearer )?([^\0&]+)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]+@")
_HIDDEN = "<hidden>"


class Stderr:
    def __init__(self, command: Command) -> None:
        self._command = command
        self._end = b""

    def feed(self, data: bytes) -> None:
        self._end = (self._end + data[-KEPT_BYTES:])[-KEPT_BYTES:]

    @property
    def last_words(self) -> str:
        """A sentence to follow a fault, or nothing."""
        text = _URL_PASSWORD.sub(rf"\1{_HIDDEN}@", self._end.decode(errors="replace"))
        for secret in sorted(_secrets(self._command), key=len, reverse=True):
            text = text.replace(secret, _HIDDEN)
        lines = text[-QUOTED_CHARS:].strip().splitlines()[-QUOTED_LINES:]
        return ". Its stderr ends:\n" + "\n".join(f"  {line}" for line in lines) if lines else ""


def _secrets(command: Command) -> set[str]:
    named = (value for name, value in command.environment.items() if re.fullmatch(_SECRET_NAME, name, re.IGNORECASE))
    values = (*named, *_SECRET_ARGUMENT.findall("\0".join(command.words[1:])))
    return {value.strip() for value in values if len(value.strip()) >= SHORTEST_SECRET}
