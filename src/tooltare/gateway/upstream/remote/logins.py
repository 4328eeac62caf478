"""Where a login is kept, and what a gateway leaves there for `tooltare login`.

A login belongs to a name and a URL together: two entries for one URL are two accounts, and an entry whose URL has
changed is not sent the old one's token.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from tooltare.errors import TooltareError
from tooltare.files import private_dir, read_bytes, write_atomic
from tooltare.gateway.upstream.remote.address import Address
from tooltare.paths import state_dir
from tooltare.settings import Server

_NOTE = "note.json"
_STAMP = "stamp"


class LoginHint(msgspec.Struct, frozen=True):
    name: str
    # The gateway may have read another config than the terminal will. An entry that could hold a secret is left out.
    server: Server | None
    challenge: str  # the server's last `WWW-Authenticate`, which names the scopes that it wants


class Login:
    def __init__(self, name: str, server: Server) -> None:
        self.name, self.server = name, server
        self.url = Address.of(server).url
        self._folder = _root() / hashlib.sha256(f"{name}\n{self.url}".encode()).hexdigest()[:32]
        self._tokens = self._folder / "tokens"

    @property
    def started(self) -> bool:
        """False means that there are no tokens, which is then known without the SDK."""
        return self._tokens.is_dir()

    def token_folder(self) -> Path:
        return private_dir(self._tokens)

    @property
    def challenge(self) -> str:
        note = _read(self._folder / _NOTE)
        return note.challenge if note else ""

    def leave_note(self, challenge: str) -> None:
        server, oauth = self.server, self.server.oauth
        secret = self.url.query or "@" in (server.proxy or "") or (oauth and oauth.client_secret)
        entry = Server(url=str(self.url), proxy=server.proxy, ca_file=server.ca_file, oauth=oauth)
        with suppress(OSError):  # the login works without it
            note = LoginHint(self.name, None if secret else entry, challenge)
            write_atomic(self._folder / _NOTE, msgspec.json.encode(note), durable=False)

    @property
    def stamp(self) -> bytes:
        """Changes with each login, but not with a refresh."""
        try:
            return read_bytes(self._tokens / _STAMP)
        except TooltareError:
            return b""

    def finish(self) -> None:
        self.leave_note("")
        write_atomic(self._tokens / _STAMP, os.urandom(8), durable=False)

    def erase(self) -> None:
        shutil.rmtree(self._tokens, ignore_errors=True)


def noted_servers(name: str) -> list[Server]:
    """The entries of this name that a gateway has asked a login for."""
    notes = (_read(path) for path in sorted(_root().glob(f"*/{_NOTE}")))
    return [note.server for note in notes if note and note.name == name and note.server]


def _root() -> Path:
    return state_dir() / "logins"


def _read(path: Path) -> LoginHint | None:
    try:
        return msgspec.json.decode(read_bytes(path), type=LoginHint)
    except (TooltareError, ValueError):
        return None
